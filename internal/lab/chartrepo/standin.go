package chartrepo

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"errors"
)

//go:embed workload.yaml.tpl
var workloadTemplate []byte

type metadata struct {
	APIVersion  string `json:"apiVersion"`
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description"`
}

func describe(chart release) metadata {
	return metadata{"v2", chart.name, chart.version, "The lab's stand-in, not the real chart"}
}

// standIn packs a chart. The same name and version always give the same bytes.
func standIn(chart release) ([]byte, error) {
	description, err := json.Marshal(describe(chart))
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	add := func(name string, data []byte) error {
		if err := archive.WriteHeader(&tar.Header{Name: chart.name + "/" + name, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return err
		}
		_, err := archive.Write(data)
		return err
	}
	err = errors.Join(add("Chart.yaml", description), add("templates/workload.yaml", workloadTemplate), archive.Close(), compressor.Close())
	return packed.Bytes(), err
}
