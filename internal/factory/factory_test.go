package factory

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/components/spec"
)

// The public factory's ids for an empty schematic, and for the guest agent alone.
const (
	emptyID = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"
	agentID = "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515"
)

func schematicOf(t *testing.T, image spec.Image) Schematic {
	schematic, err := NewSchematic(spec.Node{Image: image})
	require.NoError(t, err)
	return schematic
}

func TestIDs(t *testing.T) {
	id := func(image spec.Image) string { return schematicOf(t, image).ID() }
	assert.Equal(t, emptyID, id(spec.Image{NoGuestAgent: true}))
	assert.Equal(t, agentID, id(spec.Image{}))
	assert.Equal(t, agentID, id(spec.Image{Extensions: []string{GuestAgent, GuestAgent}}))
	assert.Equal(t, agentID, id(spec.Image{Schematic: "# nothing yet\n"}))
	assert.Equal(t, id(spec.Image{Extensions: []string{"a", "z"}}), id(spec.Image{Extensions: []string{"z", GuestAgent, "a"}}))

	whole := "customization:\n    extraKernelArgs:\n        - quiet\n    systemExtensions:\n        officialExtensions:\n            - z\n            - " + GuestAgent + "\n"
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(whole))), id(spec.Image{Schematic: whole}))

	_, err := NewSchematic(spec.Node{Image: spec.Image{Schematic: "customisation: {}"}})
	assert.ErrorContains(t, err, "customisation")
}

func TestNames(t *testing.T) {
	vm := spec.Node{TalosVersion: "v1.13.9", VM: &spec.VM{Architecture: "arm64", SecureBoot: true}}
	installer, err := Installer("", vm)
	require.NoError(t, err)
	assert.Equal(t, "factory.talos.dev/nocloud-installer-secureboot/"+agentID+":v1.13.9", installer)

	image, err := ImageURL("https://example.org:8443/", vm)
	require.NoError(t, err)
	assert.Equal(t, "https://example.org:8443/image/"+agentID+"/v1.13.9/nocloud-arm64-secureboot.qcow2", image)

	installer, err = Installer(DefaultURL, spec.Node{TalosVersion: "v1.13.9", Existing: &spec.Existing{Platform: "aws"}})
	require.NoError(t, err)
	assert.Equal(t, "factory.talos.dev/aws-installer/"+emptyID+":v1.13.9", installer)
}

func TestRegister(t *testing.T) {
	posts := 0
	mux := http.NewServeMux()
	mux.HandleFunc("GET /version/v1.13.9/extensions/official", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `[{"name":%q},{"name":"siderolabs/i915"},{"name":"siderolabs/iscsi-tools"}]`, GuestAgent)
	})
	mux.HandleFunc("POST /schematics", func(w http.ResponseWriter, r *http.Request) {
		if posts++; posts == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusCreated)
		_, _ = fmt.Fprintf(w, `{"id":"%x"}`, sha256.Sum256(body))
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	register := func(extension, version string) error {
		return New(server.URL, server.Client()).Register(t.Context(), schematicOf(t, spec.Image{Extensions: []string{extension}}), version)
	}

	assert.NoError(t, register("siderolabs/i915-ucode", "v1.13.9"))
	assert.ErrorContains(t, register("iscsi", "v1.13.9"), "did you mean siderolabs/iscsi-tools?")
	assert.ErrorContains(t, register(GuestAgent, "v1.99.0"), "answered 404")
	assert.Equal(t, 2, posts)
}
