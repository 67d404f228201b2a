// Package factory names Talos images, and registers them with an Image Factory.
package factory

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/talosve/talosve/components/spec"
)

// GuestAgent is the extension that lets Proxmox talk to a node.
const GuestAgent = "siderolabs/qemu-guest-agent"

// Schematic is the recipe of a Talos image.
type Schematic struct {
	canonical  []byte
	extensions []string
}

// document is the factory's schematic format. The factory hashes its own YAML
// rendering, so the order of these fields is part of every id.
type document struct {
	Owner   string `yaml:"owner,omitempty"`
	Overlay struct {
		Image   string         `yaml:"image"`
		Name    string         `yaml:"name"`
		Options map[string]any `yaml:"options,omitempty"`
	} `yaml:"overlay,omitempty"`
	Customization struct {
		MachineConfig string   `yaml:"embeddedMachineConfiguration,omitempty"`
		KernelArgs    []string `yaml:"extraKernelArgs,omitempty"`
		Meta          []struct {
			Key   uint8  `yaml:"key"`
			Value string `yaml:"value"`
		} `yaml:"meta,omitempty"`
		Extensions struct {
			Official []string `yaml:"officialExtensions,omitempty"`
		} `yaml:"systemExtensions,omitempty"`
		Bootloader string `yaml:"bootloader,omitempty"`
		SecureBoot struct {
			WellKnownCertificates bool `yaml:"includeWellKnownCertificates,omitempty"`
		} `yaml:"secureboot,omitempty"`
	} `yaml:"customization"`
}

// NewSchematic returns a node's schematic. A VM gets the guest agent unless
// that is switched off. Listed extensions are a set; a whole schematic keeps
// its order, and with it the id that the factory has already given it.
func NewSchematic(node spec.Node) (Schematic, error) {
	var doc document
	official := &doc.Customization.Extensions.Official
	whole := node.Image.Schematic != ""
	if whole {
		decoder := yaml.NewDecoder(strings.NewReader(node.Image.Schematic))
		decoder.KnownFields(true)
		if err := decoder.Decode(&doc); err != nil && !errors.Is(err, io.EOF) {
			return Schematic{}, fmt.Errorf("not an Image Factory schematic: %w", err)
		}
	} else {
		doc.Customization.KernelArgs = node.Image.KernelArgs
		*official = slices.Clone(node.Image.Extensions)
	}
	if node.Existing == nil && !node.Image.NoGuestAgent && !slices.Contains(*official, GuestAgent) {
		*official = append(*official, GuestAgent)
	}
	if !whole {
		slices.Sort(*official)
		*official = slices.Compact(*official)
	}

	canonical, err := yaml.Marshal(doc)
	if err != nil {
		return Schematic{}, fmt.Errorf("rendering the schematic: %w", err)
	}
	return Schematic{canonical: canonical, extensions: *official}, nil
}

// ID is the id that a factory gives this schematic.
func (s Schematic) ID() string {
	sum := sha256.Sum256(s.canonical)
	return hex.EncodeToString(sum[:])
}

// Extensions are the official extensions in the image.
func (s Schematic) Extensions() []string { return slices.Clone(s.extensions) }
