package pve

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// haDelay is how long the HA manager takes to act on a request. It is never
// zero, because a client must not count on it being done when the task is.
const haDelay = 100 * time.Millisecond

func (g *guest) managed() bool { return g.HA != "" && g.HA != "ignored" }

func (g *guest) describeHA() object {
	kind := "vm"
	if g.Container {
		kind = "ct"
	}
	return object{"sid": fmt.Sprintf("%s:%d", kind, g.ID), "type": kind, "state": g.HA, "digest": g.digest()}
}

func (s *Server) haGuest(c *call) *guest {
	sid := c.get("sid")
	return s.state.Guests[number(sid[strings.Index(sid, ":")+1:])]
}

func (s *Server) listHA(c *call) (any, error) {
	list := []object{}
	for _, g := range sorted(s.state.Guests) {
		if g.HA != "" && (c.get("type") == "" || (c.get("type") == "ct") == g.Container) {
			list = append(list, g.describeHA())
		}
	}
	return list, nil
}

func (s *Server) haResource(c *call) (*guest, error) {
	g := s.haGuest(c)
	if g == nil || g.HA == "" {
		return nil, fail("no such resource '%s'", c.get("sid"))
	}
	return g, nil
}

func (s *Server) readHA(c *call) (any, error) {
	g, err := s.haResource(c)
	if err != nil {
		return nil, err
	}
	return g.describeHA(), nil
}

func (s *Server) createHA(c *call) (any, error) {
	g := s.haGuest(c)
	if g == nil {
		return nil, fail("resource '%s' does not exist in cluster", c.get("sid"))
	} else if g.HA != "" {
		return nil, fail("create resource failed: resource ID '%s' already defined", g.describeHA()["sid"])
	}
	s.requestState(c, g, cmp.Or(c.get("state"), "started"), false)
	return nil, nil
}

func (s *Server) updateHA(c *call) (any, error) {
	g, err := s.haResource(c)
	if err == nil {
		s.requestState(c, g, cmp.Or(c.get("state"), g.HA), false)
	}
	return nil, err
}

func (s *Server) deleteHA(c *call) (any, error) {
	g, err := s.haResource(c)
	if err == nil {
		g.HA = ""
	}
	return nil, err
}

func (s *Server) requestState(c *call, g *guest, state string, abrupt bool) {
	if g.HA = state; state == "enabled" {
		g.HA = "started"
	}
	s.manageLater(g, func() {
		switch {
		case g.HA == "started" && !s.running(g):
			_ = s.powerOn(g) // the manager tells no caller
		case oneOf(g.HA, "stopped", "disabled") && (abrupt || !s.askToShutDown(c, g)):
			s.powerOff(g, c.byHand)
		}
	})
}

func (s *Server) manageLater(g *guest, act func()) {
	s.background(func() {
		s.sleep(s.hurry, haDelay)
		if s.state.Guests[g.ID] == g && !s.state.Hosts[g.Host].Down {
			act()
		}
	})
}

// fileRequest answers a power call for a guest that HA manages.
func (s *Server) fileRequest(c *call, g *guest, kind, state string, abrupt bool) (any, error) {
	return s.spawn(c, kind, g.ID, func(*task) error {
		s.requestState(c, g, state, abrupt)
		return nil
	})
}

// recoverElsewhere restarts a dead host's HA guest, if its disks are shared.
func (s *Server) recoverElsewhere(g *guest) {
	if g.HA != "started" || !s.quorate() || len(s.localDrives(g)) > 0 {
		return
	}
	for _, h := range sorted(s.state.Hosts) {
		if !h.Down {
			g.Host = h.Name
			_ = s.powerOn(g) // the manager tells no caller
			return
		}
	}
}
