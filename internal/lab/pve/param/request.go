package param

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
)

// MaxBody is the largest body that Proxmox reads, uploads apart.
const MaxBody = 512 << 10

// Read gathers a request's parameters from its query and its form or JSON
// body, which stays readable. JSON booleans become 0 and 1.
func Read(r *http.Request) (url.Values, error) {
	params, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil || r.Body == nil {
		return params, err
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, MaxBody+1))
	r.Body = io.NopCloser(bytes.NewReader(body))
	switch {
	case err != nil:
		return nil, err
	case len(body) == 0:
		return params, nil
	case r.Method == http.MethodGet || r.Method == http.MethodDelete:
		return nil, fmt.Errorf("unexpected content for method '%s'", r.Method)
	case len(body) > MaxBody:
		return nil, fmt.Errorf("body is over %d bytes", MaxBody)
	}

	decode := func(body []byte) (url.Values, error) { return url.ParseQuery(string(body)) }
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "application/json" {
		decode = decodeJSON
	}
	fromBody, err := decode(body)
	for name, values := range fromBody {
		params[name] = values
	}
	return params, err
}

func decodeJSON(body []byte) (url.Values, error) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
		return nil, err
	}
	params := url.Values{}
	for name, value := range object {
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			switch item {
			case nil:
			case true:
				params.Add(name, "1")
			case false:
				params.Add(name, "0")
			default:
				params.Add(name, fmt.Sprint(item))
			}
		}
	}
	return params, nil
}
