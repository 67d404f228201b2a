package imagefactory

import (
	"crypto/sha256"
	"encoding/hex"
	"io"

	"go.yaml.in/yaml/v3"
)

// schematic's field order decides its id.
type schematic struct {
	Overlay struct {
		Image   string         `yaml:"image"`
		Name    string         `yaml:"name"`
		Options map[string]any `yaml:"options,omitempty"`
	} `yaml:"overlay,omitempty"`
	Customization struct {
		ExtraKernelArgs []string `yaml:"extraKernelArgs,omitempty"`
		Meta            []struct {
			Key   uint8  `yaml:"key"`
			Value string `yaml:"value"`
		} `yaml:"meta,omitempty"`
		SystemExtensions struct {
			OfficialExtensions []string `yaml:"officialExtensions,omitempty"`
		} `yaml:"systemExtensions,omitempty"`
		Bootloader string `yaml:"bootloader,omitempty"`
		SecureBoot struct {
			IncludeWellKnownCertificates bool `yaml:"includeWellKnownCertificates,omitempty"`
		} `yaml:"secureboot,omitempty"`
	} `yaml:"customization"`
}

func readSchematic(r io.Reader) (schematic, error) {
	decoder := yaml.NewDecoder(r)
	decoder.KnownFields(true)
	var s schematic
	err := decoder.Decode(&s)
	return s, err
}

func (f *Factory) register(s schematic) (id string, canonical []byte, err error) {
	if canonical, err = yaml.Marshal(s); err != nil {
		return "", nil, err
	}
	sum := sha256.Sum256(canonical)
	id = hex.EncodeToString(sum[:])

	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.schematics[id]; !known {
		f.schematics[id] = s.Customization.SystemExtensions.OfficialExtensions
		f.world.Changed()
	}
	return id, canonical, nil
}
