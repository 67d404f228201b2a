package lab

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/components/spec"
)

func TestChartRepositoriesAnswerUnderTheirOwnNames(t *testing.T) {
	id, err := newIdentity()
	require.NoError(t, err)
	trust, err := id.tlsConfig()
	require.NoError(t, err)
	repositories := serveCharts(id)
	defer repositories.close()

	sources := chartSources([]spec.Addon{
		{Chart: "web", Repository: "https://user:password@192.0.2.7:8443", Version: "1.0.0", Values: "token: secret"},
		{Chart: "db", Repository: "http://charts.example.test", Version: "2.0.0"},
	})
	assert.Equal(t, spec.Addon{Chart: "web", Repository: "https://192.0.2.7:8443", Version: "1.0.0"}, sources[0])
	repositories.Offer(sources)

	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: trust,
		DialContext:     func(_ context.Context, _, address string) (net.Conn, error) { return repositories.dial(address) },
	}}
	for repository, want := range map[string]string{
		"https://helm.cilium.io": "cilium-1.18.5", "https://192.0.2.7:8443": "web-1.0.0", "http://charts.example.test": "db-2.0.0",
	} {
		response, err := client.Get(repository + "/index.yaml")
		require.NoError(t, err)
		index, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Contains(t, string(index), want)
	}
}
