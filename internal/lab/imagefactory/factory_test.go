package imagefactory_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/internal/lab/imagefactory"
	"github.com/talosve/talosve/internal/lab/sim"
)

const (
	vanilla   = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"
	withAgent = "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515"
)

func TestImages(t *testing.T) {
	factory := imagefactory.New(sim.NewWorld(sim.Profile{}, nil), "factory.test", nil)
	ask := func(method, path, body string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		factory.Handler().ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
		return w
	}
	image := "/image/" + withAgent + "/v1.13.9/nocloud-amd64"
	require.Equal(t, http.StatusNotFound, ask("GET", image+".qcow2", "").Code, "never posted")
	require.Equal(t, http.StatusBadRequest, ask("POST", "/schematics", "customisation: {}").Code)

	posted := ask("POST", "/schematics", `{"customization":{"systemExtensions":{"officialExtensions":["siderolabs/qemu-guest-agent"]}}}`)
	require.Equal(t, http.StatusCreated, posted.Code)
	require.Contains(t, posted.Body.String(), withAgent)
	require.Equal(t, http.StatusPaymentRequired, ask("GET", image+".qcow2.sha256", "").Code)

	disk, err := imagefactory.ReadDisk("a.qcow2", ask("GET", image+".qcow2", "").Body.Bytes())
	require.NoError(t, err)
	require.Equal(t, sim.Image{Version: "v1.13.9", Schematic: withAgent, Extensions: []string{"siderolabs/qemu-guest-agent"}, Platform: "nocloud"}, disk.Image)

	disk, err = imagefactory.ReadDisk("a.raw", ask("GET", image+".raw.xz", "").Body.Bytes())
	require.NoError(t, err)
	require.Nil(t, disk, "a compressed file passes, as a useless disk")

	misspelt := factory.Add([]string{"siderolabs/iscsi-tool"})
	require.Equal(t, http.StatusBadRequest, ask("GET", "/image/"+misspelt+"/v1.13.9/nocloud-amd64.qcow2", "").Code)
}

func TestInstallers(t *testing.T) {
	factory := imagefactory.New(sim.NewWorld(sim.Profile{}, nil), "factory.test", nil)
	for reference, platform := range map[string]string{
		"factory.test/nocloud-installer/" + vanilla + ":v1.13.9":            "nocloud",
		"factory.test/nocloud-installer-secureboot/" + vanilla + ":v1.13.9": "nocloud",
		"factory.test/installer/" + vanilla + ":v1.13.9":                    "metal",
		"ghcr.io/siderolabs/installer:v1.13.9":                              "metal",
		"ghcr.io/siderolabs/installer:v1.14.0":                              "",
		"factory.test/nocloud-installer/" + withAgent + ":v1.13.9":          "",
		"elsewhere.test/nocloud-installer/" + vanilla + ":v1.13.9":          "",
	} {
		image, err := factory.Installer(reference)
		require.Equal(t, platform == "", err != nil, reference)
		require.Equal(t, platform, image.Platform, reference)
	}
}
