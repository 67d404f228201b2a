package factory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	requestTimeout = time.Minute
	maxReply       = 4 << 20
	attempts       = 4
	retryPause     = 250 * time.Millisecond
)

// renamed maps old extension names, which a factory still accepts, to new ones.
var renamed = map[string]string{
	"siderolabs/i915-ucode":         "siderolabs/i915",
	"siderolabs/amdgpu-firmware":    "siderolabs/amdgpu",
	"siderolabs/xe-guest-utilities": "siderolabs/xen-guest-agent",
}

// Client talks to an Image Factory.
type Client struct {
	url  string
	http *http.Client
}

// New returns a client of the factory at url, or of the public one.
func New(url string, client *http.Client) *Client {
	return &Client{url: url, http: cmp.Or(client, http.DefaultClient)}
}

// Register makes the schematic's images available. It checks the extensions
// too, since a factory takes any name and only fails the download.
func (c *Client) Register(ctx context.Context, schematic Schematic, talosVersion string) error {
	if err := c.checkExtensions(ctx, schematic.extensions, talosVersion); err != nil {
		return err
	}
	var reply struct{ ID string }
	if err := c.call(ctx, http.MethodPost, "schematics", schematic.canonical, &reply); err != nil {
		return fmt.Errorf("registering the image's schematic: %w", err)
	}
	if reply.ID != schematic.ID() {
		return fmt.Errorf("the Image Factory gave the schematic the id %q, not %s; set image.schematic to the schematic as that factory prints it", reply.ID, schematic.ID())
	}
	return nil
}

func (c *Client) checkExtensions(ctx context.Context, wanted []string, talosVersion string) error {
	if len(wanted) == 0 {
		return nil
	}
	var listed []struct{ Name string }
	if err := c.call(ctx, http.MethodGet, path.Join("version", talosVersion, "extensions/official"), nil, &listed); err != nil {
		return fmt.Errorf("listing the extensions of Talos %s: %w", talosVersion, err)
	}
	var names []string
	for _, extension := range listed {
		names = append(names, extension.Name)
	}
	var problems []error
	for _, name := range wanted {
		if slices.Contains(names, name) || slices.Contains(names, renamed[name]) {
			continue
		}
		advice := "check image.extensions"
		if i := slices.IndexFunc(names, func(n string) bool { return strings.Contains(n, path.Base(name)) }); i >= 0 {
			advice = "did you mean " + names[i] + "?"
		}
		problems = append(problems, fmt.Errorf("the Image Factory has no extension %q for Talos %s; %s", name, talosVersion, advice))
	}
	return errors.Join(problems...)
}

// call repeats a request that failed on the way; both calls are idempotent.
func (c *Client) call(ctx context.Context, method, route string, body []byte, reply any) error {
	base, err := parseURL(c.url)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		status, text, err := c.send(ctx, method, base.JoinPath(route).String(), body)
		switch {
		case err != nil:
			err = fmt.Errorf("cannot reach the Image Factory at %s: %w", base.Redacted(), err)
		case status >= http.StatusMultipleChoices:
			line, _, _ := strings.Cut(strings.TrimSpace(string(text)), "\n")
			err = fmt.Errorf("the Image Factory at %s answered %d: %.200s", base.Redacted(), status, line)
			if status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
				return err
			}
		case json.Unmarshal(text, reply) != nil:
			return fmt.Errorf("%s does not answer like an Image Factory", base.Redacted())
		default:
			return nil
		}
		if attempt == attempts {
			return err
		}
		select {
		case <-time.After(time.Duration(attempt) * retryPause):
		case <-ctx.Done():
			return err
		}
	}
}

func (c *Client) send(ctx context.Context, method, url string, body []byte) (status int, reply []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/yaml")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return 0, nil, cmp.Or(errors.Unwrap(err), err)
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(io.LimitReader(response.Body, maxReply))
	return response.StatusCode, reply, err
}
