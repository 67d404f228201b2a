package pve

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talosve/talosve/internal/lab/sim"
)

const (
	lockPatience = 10 * time.Second
	maxTasks     = 10_000
)

type task struct {
	Host    string   `json:"host"`
	PID     int      `json:"pid"`
	Type    string   `json:"type"`
	ID      string   `json:"id"`
	User    string   `json:"user"`
	Started int64    `json:"started"`
	Ended   int64    `json:"ended,omitempty"`
	Exit    string   `json:"exit,omitempty"`
	Log     []string `json:"log,omitempty"`

	done chan struct{}
}

func (t *task) upid() string {
	return fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%s:%s:", t.Host, t.PID, t.PID, t.Started, t.Type, t.ID, t.User)
}

func (t *task) succeeded() bool { return t.Exit == "OK" || strings.HasPrefix(t.Exit, "WARNINGS") }

func (t *task) end(exit string) {
	t.Exit, t.Ended = exit, time.Now().Unix()
	if t.succeeded() {
		t.Log = append(t.Log, "TASK "+exit)
	} else {
		t.Log = append(t.Log, "TASK ERROR: "+exit)
	}
}

// spawn runs work as a task on the call's host, and returns its UPID.
func (s *Server) spawn(c *call, kind string, id any, work func(*task) error) (any, error) {
	t := &task{
		Host: c.host.Name, PID: s.serial(), Type: kind, ID: fmt.Sprint(id), User: c.user,
		Started: time.Now().Unix(), done: make(chan struct{}),
	}
	c.task = t
	s.state.Tasks = append(s.state.Tasks[max(0, len(s.state.Tasks)-maxTasks):], t)
	s.background(func() {
		defer close(t.done)
		switch err := work(t); {
		case err != nil:
			t.end(err.Error())
		case c.effect == sim.TaskWarnings:
			t.Log = append(t.Log, "WARN: the lab was asked for a warning")
			t.end("WARNINGS: 1")
		default:
			t.end("OK")
		}
	})
	return t.upid(), nil
}

func (s *Server) background(work func()) {
	s.working.Go(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		defer s.config.World.Changed()
		work()
	})
}

// unlocked lets other requests in while wait runs.
func (s *Server) unlocked(wait func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	wait()
}

func (s *Server) sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		s.unlocked(func() { _ = sim.Sleep(ctx, d) })
	}
}

// pause lets d pass on the call's host, which may die meanwhile.
func (s *Server) pause(c *call, d time.Duration) error {
	s.sleep(s.hurry, d)
	if c.host.Down {
		return fail("unexpected status")
	}
	return nil
}

// withLock runs work under one of Proxmox's own locks.
func (s *Server) withLock(c *call, key string, timeout error, work func() error) error {
	if c.effect == sim.LockTimeout {
		return timeout
	}
	lock := s.locks[key]
	if lock == nil {
		lock = make(chan struct{}, 1)
		s.locks[key] = lock
	}
	held := true
	select {
	case lock <- struct{}{}:
	default:
		s.unlocked(func() {
			select {
			case lock <- struct{}{}:
			case <-time.After(lockPatience):
				held = false
			}
		})
	}
	if !held {
		return timeout
	}
	defer func() { <-lock }()
	if err := s.pause(c, 0); err != nil {
		return err
	}
	return work()
}

func lockTimeout(file string) error { return fail("can't lock file '%s' - got timeout", file) }

func (t *task) describe() object {
	return object{
		"upid": t.upid(), "node": t.Host, "pid": t.PID, "pstart": t.PID, "starttime": t.Started,
		"type": t.Type, "id": t.ID, "user": t.User,
	}
}

func (s *Server) findTask(c *call) (*task, error) {
	var pid int
	if fields := strings.Split(c.get("upid"), ":"); len(fields) < 9 {
		return nil, badParam("upid", "unable to parse worker upid")
	} else if _, err := fmt.Sscanf(fields[2], "%X", &pid); err != nil {
		return nil, badParam("upid", "unable to parse worker upid")
	}
	i, found := slices.BinarySearchFunc(s.state.Tasks, pid, func(t *task, pid int) int { return t.PID - pid })
	if !found || s.state.Tasks[i].upid() != c.get("upid") || s.state.Tasks[i].Host != c.host.Name {
		return nil, badParam("upid", "no such task")
	}
	t := s.state.Tasks[i]
	if t.User == c.user {
		return t, nil
	}
	return t, s.need(c, "/nodes/"+t.Host, "Sys.Audit")
}

func (s *Server) taskStatus(c *call) (any, error) {
	t, err := s.findTask(c)
	if err != nil {
		return nil, err
	}
	status := t.describe()
	status["status"] = "running"
	if t.Exit != "" {
		status["status"], status["exitstatus"] = "stopped", t.Exit
	}
	return status, nil
}

func (s *Server) taskLog(c *call) (any, error) {
	t, err := s.findTask(c)
	if err != nil {
		return nil, err
	}
	lines := []object{}
	for i, line := range t.Log {
		lines = append(lines, object{"n": i + 1, "t": line})
	}
	if len(lines) == 0 {
		lines = append(lines, object{"n": 1, "t": "no content"})
	}
	return page(c, lines), nil
}

func (s *Server) listTasks(c *call) (any, error) {
	list := []object{}
	for _, t := range slices.Backward(s.state.Tasks) {
		if !t.selected(c) || (t.User != c.user && !s.may(c, "/nodes/"+t.Host, "Sys.Audit")) {
			continue
		}
		entry := t.describe()
		if t.Exit != "" {
			entry["status"], entry["endtime"] = t.Exit, t.Ended
		} else if c.host != nil {
			entry["status"] = "RUNNING"
		}
		list = append(list, entry)
	}
	return page(c, list), nil
}

func (t *task) selected(c *call) bool {
	if c.host == nil {
		return true
	}
	source := "archive"
	if t.Exit == "" {
		source = "active"
	}
	return t.Host == c.host.Name &&
		(oneOf(c.get("source"), source, "all") || c.get("source") == "" && source == "archive") &&
		oneOf(c.get("vmid"), "", t.ID) && oneOf(c.get("typefilter"), "", t.Type) &&
		strings.Contains(t.User, c.get("userfilter")) && (!c.flag("errors") || !t.succeeded()) &&
		t.Started >= int64(c.number("since")) && (!c.params.Has("until") || t.Started <= int64(c.number("until")))
}

// page applies start and limit, where a limit of 0 means all.
func page(c *call, list []object) []object {
	c.envelope["total"] = len(list)
	list = list[min(c.number("start"), len(list)):]
	limit := 50
	if c.params.Has("limit") {
		limit = c.number("limit")
	}
	if limit > 0 && limit < len(list) {
		return list[:limit]
	}
	return list
}
