package chartrepo_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/talosve/talosve/components/spec"
	"github.com/talosve/talosve/internal/lab/chartrepo"
)

// The add-on package's tests install these charts with Helm.
func TestOffersWhatTheValuesName(t *testing.T) {
	repository := chartrepo.New()
	repository.Offer([]spec.Addon{
		{Name: "web", Chart: "nginx", Repository: "https://charts.example.test:8443/stable", Version: "^1.2.0"},
		{Name: "csi", Chart: "oci://registry.example.test/charts/csi", Version: "0.5.0"},
		{Name: "cilium", Version: "1.30.1"},
		{Name: "local", Chart: "/charts/local"},
	})
	index := func(url string) string {
		response := httptest.NewRecorder()
		repository.ServeHTTP(response, httptest.NewRequest(http.MethodGet, url+"/index.yaml", nil))
		return response.Body.String()
	}

	assert.Contains(t, index("https://charts.example.test:8443/stable"), "nginx-1.2.0.tgz")
	assert.Contains(t, index("https://helm.cilium.io"), "cilium-1.30.1.tgz")
	assert.NotContains(t, index("https://helm.cilium.io"), "nginx")
	for address, want := range map[string]string{
		"charts.example.test:8443": "https", "registry.example.test:443": "oci", "charts.example.test:6443": "",
	} {
		scheme, _ := repository.Scheme(address)
		assert.Equal(t, want, scheme, address)
	}
}
