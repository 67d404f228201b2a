// Package chartrepo plays chart repositories and OCI registries, so that values
// with add-ons can be rehearsed offline. Its charts are stand-ins: they have the
// real chart's name and version, and one workload. They say nothing about
// whether the real chart exists or would take the values.
package chartrepo

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/talosve/talosve/components/spec"
)

const ciliumHost = "helm.cilium.io"

var (
	versionPattern = regexp.MustCompile(`v?\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?`)
	archivePath    = regexp.MustCompile(`/([a-z0-9][a-z0-9.-]*?)-(` + versionPattern.String() + `)\.tgz$`)
	registryPath   = regexp.MustCompile(`^/v2/(?:.+/)?([a-z0-9][a-z0-9.-]*)/(manifests|blobs)/([^/]+)$`)
)

type release struct{ name, version string }

// Repository answers for any host. It is safe for concurrent use.
type Repository struct {
	mu sync.Mutex
	// offered holds the charts that each host's index lists.
	offered map[string]map[release]bool
	// schemes says how each "host:port" is spoken to.
	schemes map[string]string
	// blobs holds what OCI manifests have referred to, by digest.
	blobs map[string][]byte
}

// New returns a Repository that offers the recent versions of Cilium.
func New() *Repository {
	r := &Repository{
		offered: map[string]map[release]bool{ciliumHost: {}},
		schemes: map[string]string{ciliumHost + ":443": "https"},
		blobs:   map[string][]byte{},
	}
	for minor := 16; minor <= 21; minor++ {
		for patch := range 20 {
			r.offered[ciliumHost][release{"cilium", fmt.Sprintf("1.%d.%d", minor, patch)}] = true
		}
	}
	return r
}

// Offer adds the charts that these add-ons would download.
func (r *Repository) Offer(addons []spec.Addon) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, addon := range addons {
		from, name := addon.Repository, addon.Chart
		if strings.Contains(name, "://") {
			from = name
		} else if name == "" {
			name = addon.Name
		}
		host := ciliumHost
		if parsed, err := url.Parse(from); err == nil && parsed.Host != "" {
			host = parsed.Hostname()
			port := "443"
			if parsed.Scheme == "http" {
				port = "80"
			}
			r.schemes[net.JoinHostPort(host, cmp.Or(parsed.Port(), port))] = parsed.Scheme
		} else if name != "cilium" {
			continue
		}
		if r.offered[host] == nil {
			r.offered[host] = map[release]bool{}
		}
		// The least version of a range such as ^1.2.0 or 1.2.x stands for it.
		version := versionPattern.FindString(strings.NewReplacer(".x", ".0", ".*", ".0").Replace(addon.Version))
		if version != "" && name != from {
			r.offered[host][release{name, version}] = true
		} else if name == "cilium" {
			for offered := range r.offered[ciliumHost] {
				r.offered[host][offered] = true
			}
		}
	}
}

// Scheme returns the URL scheme of a "host:port" that an offered chart comes from.
func (r *Repository) Scheme(address string) (scheme string, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	scheme, ok = r.schemes[address]
	return scheme, ok
}

func (r *Repository) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	body, contentType, err := r.answer((&url.URL{Host: request.Host}).Hostname(), request.URL.Path)
	r.mu.Unlock()
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	case body == nil:
		http.NotFound(w, request)
	default:
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		w.Header().Set("Docker-Content-Digest", digest(body))
		_, _ = w.Write(body)
	}
}

func (r *Repository) answer(host, at string) (body []byte, contentType string, err error) {
	if path.Base(at) == "index.yaml" {
		body, err = r.index(host)
		return body, "application/json", err
	}
	if match := archivePath.FindStringSubmatch(at); match != nil {
		body, err = standIn(release{match[1], match[2]})
		return body, "application/gzip", err
	}
	match := registryPath.FindStringSubmatch(at)
	switch {
	case match == nil:
		return nil, "", nil
	case match[2] == "blobs":
		return r.blobs[match[3]], "application/octet-stream", nil
	case strings.HasPrefix(match[3], "sha256:"):
		return r.blobs[match[3]], manifestType, nil
	}
	body, err = r.manifest(release{match[1], strings.ReplaceAll(match[3], "_", "+")})
	return body, manifestType, err
}

func (r *Repository) index(host string) ([]byte, error) {
	type entry struct {
		metadata
		URLs []string `json:"urls"`
	}
	entries := map[string][]entry{}
	for chart := range r.offered[host] {
		entries[chart.name] = append(entries[chart.name], entry{describe(chart), []string{chart.name + "-" + chart.version + ".tgz"}})
	}
	return json.Marshal(map[string]any{"apiVersion": "v1", "entries": entries})
}

const manifestType = "application/vnd.oci.image.manifest.v1+json"

func (r *Repository) manifest(chart release) ([]byte, error) {
	type descriptor struct {
		MediaType string `json:"mediaType"`
		Digest    string `json:"digest"`
		Size      int    `json:"size"`
	}
	keep := func(mediaType string, blob []byte) descriptor {
		r.blobs[digest(blob)] = blob
		return descriptor{mediaType, digest(blob), len(blob)}
	}
	archive, err := standIn(chart)
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(describe(chart))
	if err != nil {
		return nil, err
	}
	manifest, err := json.Marshal(map[string]any{
		"schemaVersion": 2,
		"mediaType":     manifestType,
		"config":        keep("application/vnd.cncf.helm.config.v1+json", config),
		"layers":        []descriptor{keep("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)},
	})
	keep(manifestType, manifest)
	return manifest, err
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
