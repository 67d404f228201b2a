// Package pveschema judges requests by a real Proxmox API schema: the API
// viewer's data as JSON, keyed by path and method. It is for tests.
package pveschema

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talosve/talosve/internal/lab/pve/param"
)

// Schema is one Proxmox version's API.
type Schema struct {
	Endpoints param.Schema
}

var files = map[string]string{"9.2": "pve-api-schema.json", "8.4": "pve-api-schema-8.4.json"}

// ForTest loads the schema of version 9.2 or 8.4 from the folder that
// TALOSVE_PVE_SCHEMAS names, and skips the test when that is not set.
func ForTest(t testing.TB, version string) *Schema {
	t.Helper()
	dir := os.Getenv("TALOSVE_PVE_SCHEMAS")
	if dir == "" {
		t.Skip("TALOSVE_PVE_SCHEMAS does not name a folder with the Proxmox API schemas")
	}
	schema, err := Load(filepath.Join(dir, files[version]))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// Load reads a schema file.
func Load(path string) (*Schema, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var paths map[string]map[string]struct {
		Parameters struct{ Properties map[string]property }
	}
	if err := json.Unmarshal(data, &paths); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	endpoints := param.Schema{}
	for template, methods := range paths {
		endpoints[template] = map[string]param.Set{}
		for method, endpoint := range methods {
			endpoints[template][method] = setOf(endpoint.Parameters.Properties)
		}
	}
	return &Schema{Endpoints: endpoints}, nil
}

// Check judges one request. The path is unescaped, with or without /api2/json,
// and booleans are 0 or 1.
func (s *Schema) Check(method, path string, params url.Values) error {
	template, vars, _ := s.Endpoints.Match(strings.TrimPrefix(path, "/api2/json"))
	set, ok := s.Endpoints[template][method]
	if !ok {
		return fmt.Errorf("%s %s: no such endpoint", method, path)
	}
	all := url.Values{}
	maps.Copy(all, params)
	for name, value := range vars {
		if all.Has(name) && all.Get(name) != value {
			return fmt.Errorf("%s %s: %s differs between the path and the parameters", method, path, name)
		}
		all.Set(name, value)
	}
	if errs := set.Check(all); errs != nil {
		return fmt.Errorf("%s %s: %w", method, path, errs)
	}
	return nil
}

// CheckRequest judges an HTTP request, and leaves its body readable.
func (s *Schema) CheckRequest(r *http.Request) error {
	params, err := param.Read(r)
	if err != nil {
		return fmt.Errorf("%s %s: %w", r.Method, r.URL.Path, err)
	}
	return s.Check(r.Method, r.URL.Path, params)
}

type property struct {
	Type, Pattern, Requires, Alias, KeyAlias string

	Optional                               json.Number
	DefaultKey                             json.Number `json:"default_key"`
	Minimum, Maximum, MinLength, MaxLength json.Number
	Enum                                   []string
	Format                                 json.RawMessage
	Items                                  *property
}

func setOf(properties map[string]property) param.Set {
	set := param.Set{}
	for name, p := range properties {
		set[name] = p.rule()
	}
	return set
}

func (p property) rule() *param.Rule {
	if p.Alias != "" {
		return &param.Rule{Type: "string", Alias: p.Alias, KeyAlias: p.KeyAlias}
	}
	rule := &param.Rule{
		Type: p.Type, Required: p.Optional != "1", Requires: p.Requires, Enum: p.Enum, Pattern: p.Pattern,
		Minimum: bound(p.Minimum), Maximum: bound(p.Maximum), MinLength: bound(p.MinLength), MaxLength: bound(p.MaxLength),
		DefaultKey: p.DefaultKey == "1",
	}
	var keys map[string]property
	if json.Unmarshal(p.Format, &rule.Format) != nil && json.Unmarshal(p.Format, &keys) == nil {
		rule.Keys = setOf(keys)
	}
	if p.Items != nil {
		rule.Items = p.Items.rule()
	}
	return rule
}

func bound(n json.Number) *float64 {
	value, err := n.Float64()
	if err != nil {
		return nil
	}
	return &value
}
