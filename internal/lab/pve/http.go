package pve

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/talosve/talosve/internal/lab/pve/param"
	"github.com/talosve/talosve/internal/lab/sim"
)

// object is a JSON object in a reply.
type object = map[string]any

// call is one request.
type call struct {
	method, path string
	// params has the path's variables too.
	params url.Values
	user   string
	effect sim.Effect
	// byHand marks an administrator's action that a test stages. The referee
	// does not judge it.
	byHand bool
	host   *host

	// envelope has what goes beside "data", and task what the call started.
	envelope object
	task     *task
}

func (c *call) get(name string) string { return c.params.Get(name) }
func (c *call) flag(name string) bool  { return c.params.Get(name) == "1" }
func (c *call) number(name string) int { return number(c.params.Get(name)) }
func (c *call) container() bool        { return strings.HasPrefix(c.path, "/nodes/"+c.get("node")+"/lxc") }

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// refusal is a failure with a status other than 500.
type refusal struct {
	status  int
	message string
	errors  param.Errors
}

func (r *refusal) Error() string {
	if r.errors == nil {
		return r.message
	}
	return r.message + " " + r.errors.Error()
}

// fail words an error as Proxmox does, capitals and full stops included.
func fail(format string, args ...any) error {
	return &refusal{status: http.StatusInternalServerError, message: fmt.Sprintf(format, args...)}
}

func invalid(errs param.Errors) error {
	return &refusal{http.StatusBadRequest, "Parameter verification failed.", errs}
}

func badParam(name, format string, args ...any) error {
	return invalid(param.Errors{name: fmt.Sprintf(format, args...)})
}

func forbidden(format string, args ...any) error {
	return &refusal{status: http.StatusForbidden, message: "Permission check failed (" + fmt.Sprintf(format, args...) + ")"}
}

var (
	errNoRoute = &refusal{status: 595, message: "No route to host"}
	errBroken  = &refusal{status: 596, message: "Connection timed out"}
)

// ServeHTTP implements http.Handler, for HTTP/1.1.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, isAPI := strings.CutPrefix(r.URL.Path, "/api2/json")
	params, err := param.Read(r)
	switch {
	case !isAPI:
		err = fail("no such file '%s'", r.URL.Path)
	case slices.Contains(r.TransferEncoding, "chunked"):
		err = &refusal{status: http.StatusNotImplemented, message: "chunked transfer encoding not supported"}
	case err != nil:
		err = &refusal{status: http.StatusNotImplemented, message: err.Error()}
	}
	if err != nil {
		writeError(w, err)
		return
	}
	if s.config.Observe != nil {
		s.config.Observe(r.Method, path, maps.Clone(params))
	}

	c := &call{method: r.Method, path: strings.TrimSuffix(path, "/"), params: params, envelope: object{}}
	c.effect = s.config.World.Faults.Enter(sim.Call{
		API: sim.Proxmox, Target: hostIn(path), Name: c.method + " " + c.path, Write: c.method != http.MethodGet,
	})
	body, err := s.answer(c, r)
	switch {
	case c.effect == sim.LostReply:
		panic(http.ErrAbortHandler)
	case c.effect == sim.BrokenReply:
		writeError(w, errBroken)
	case err != nil:
		writeError(w, err)
	default:
		w.Header().Set("Content-Type", "application/json;charset=UTF-8")
		_, _ = w.Write(body)
	}
}

func hostIn(path string) string {
	rest, ok := strings.CutPrefix(path, "/nodes/")
	if !ok {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func (s *Server) answer(c *call, r *http.Request) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.effect == sim.Unreachable {
		return nil, errNoRoute
	}
	if err := s.authenticate(c, r); err != nil {
		return nil, err
	}
	data, err := s.dispatch(c)
	if err != nil {
		return nil, err
	}
	c.envelope["data"] = data
	return json.Marshal(c.envelope)
}

func (s *Server) dispatch(c *call) (any, error) {
	template, vars, _ := s.schema.Match(c.path)
	route, known := s.routes[c.method+" "+template]
	if !known {
		return nil, &refusal{status: http.StatusNotImplemented, message: fmt.Sprintf("Method '%s %s' not implemented", c.method, c.path)}
	}
	for name, value := range vars {
		if c.params.Has(name) && c.get(name) != value {
			return nil, badParam(name, "duplicate parameter (already defined in URI) with conflicting values!")
		}
		c.params.Set(name, value)
	}
	if err := s.authorize(c, route); err != nil {
		return nil, err
	}
	if err := s.forward(c, vars["node"]); err != nil {
		return nil, err
	}
	if errs := s.schema[template][c.method].Check(c.params); errs != nil {
		return nil, invalid(errs)
	}
	if c.method != http.MethodGet && c.path != ticketPath {
		if !s.quorate() {
			return nil, fail("cluster not ready - no quorum?")
		}
		defer s.config.World.Changed()
	}
	return route.handle(c)
}

// forward finds the host that a call is for.
func (s *Server) forward(c *call, name string) error {
	c.host = s.state.Hosts[name]
	switch {
	case s.hurry.Err() != nil:
		return errNoRoute
	case name == "":
		return nil
	case c.host == nil:
		return fail("hostname lookup '%s' failed - failed to get address info for: %[1]s: Name or service not known", name)
	case c.host.Down:
		return errNoRoute
	}
	return nil
}

// writeError puts the message in the status line, which net/http cannot do.
func writeError(w http.ResponseWriter, err error) {
	r := &refusal{status: http.StatusInternalServerError, message: err.Error()}
	errors.As(err, &r)

	var body []byte
	if r.status != http.StatusUnauthorized && r.status < errNoRoute.status {
		reply := object{"data": nil, "message": r.message + "\n"}
		if r.errors != nil {
			reply["errors"] = r.errors
		}
		body, _ = json.Marshal(reply) // strings always marshal
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer func() { _ = conn.Close() }()
	line, _, _ := strings.Cut(strings.ReplaceAll(r.message, "\r", "\n"), "\n")
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: application/json;charset=UTF-8\r\nContent-Length: %d\r\n\r\n%s",
		r.status, line, len(body), body)
}
