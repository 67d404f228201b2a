package pve

import (
	"cmp"
	"strings"

	"github.com/talosve/talosve/internal/lab/pve/param"
)

// localDrives are the config keys whose volumes only the guest's host can see.
func (s *Server) localDrives(g *guest) (drives []string) {
	for _, key := range keys(g.Config) {
		st := s.state.Storages[storageOf(g.Config[key])]
		if (isDrive(key) || key == "rootfs" || stem(key) == "unused") && st != nil && !st.shared() {
			drives = append(drives, key)
		}
	}
	return drives
}

func (s *Server) migrate(c *call) (any, error) {
	g, err := s.guest(c)
	if err != nil {
		return nil, err
	}
	target := s.state.Hosts[c.get("target")]
	switch {
	case target == c.host:
		return nil, badParam("target", "target is local node.")
	case target == nil:
		return nil, fail("no such cluster node '%s'", c.get("target"))
	case g.Container && g.Powered && !c.flag("restart"):
		return nil, fail("can't migrate running container without --online or --restart")
	case !g.Container && s.running(g) && !c.flag("online"):
		return nil, fail("can't migrate running VM without --online")
	}
	if err := g.unlocked(c); err != nil {
		return nil, err
	}
	if g.managed() {
		return s.spawn(c, "hamigrate", g.ID, func(*task) error {
			c.params.Set("with-local-disks", "1")
			s.manageLater(g, func() { _ = s.withGuest(c, g, func() error { return s.move(c, g, target) }) })
			return nil
		})
	}
	return s.spawn(c, g.pick("qmigrate", "vzmigrate"), g.ID, func(t *task) error {
		return s.withGuest(c, g, func() error {
			if err := s.move(c, g, target); err != nil {
				t.Log = append(t.Log, "ERROR: "+err.Error())
				return fail("migration aborted")
			}
			return nil
		})
	})
}

func (s *Server) checkMove(c *call, g *guest, target *host) error {
	running := s.running(g) && !g.Container // a container is stopped for the move
	for _, key := range s.localDrives(g) {
		v := s.volume(g.Host, volumeIn(g.Config[key]))
		switch {
		case v == nil:
			return fail("volume '%s' does not exist", volumeIn(g.Config[key]))
		case v.Content == "iso":
			return fail("can't migrate local disk '%s': local cdrom image", v.ID)
		case v.Owner != g.ID:
			return fail("can't migrate local disk '%s': owned by other VM (owner = VM %d)", v.ID, v.Owner)
		case running && !isCloudInit(v.ID) && !c.flag("with-local-disks"):
			return fail("can't migrate local disk '%s': can't live migrate attached local disks without with-local-disks option", v.ID)
		}
		if _, err := s.diskStorage(c, targetStorage(c, v), v.Content); err != nil {
			return err
		}
	}
	if !running {
		return nil
	}
	if devices := numbered(g.Config, "hostpci"); len(devices) > 0 {
		return fail("can't migrate running VM which uses mapped devices: %s", strings.Join(devices, ", "))
	}
	return s.fits(g, target)
}

func targetStorage(c *call, v *volume) string {
	var fallback string
	for _, pair := range param.List(c.get("targetstorage") + c.get("target-storage")) {
		from, to, mapped := strings.Cut(pair, ":")
		if mapped && from == storageOf(v.ID) {
			return to
		} else if !mapped && pair != "1" {
			fallback = pair
		}
	}
	return cmp.Or(fallback, storageOf(v.ID))
}

func (s *Server) move(c *call, g *guest, target *host) error {
	if err := s.checkMove(c, g, target); err != nil {
		return err
	}
	if g.Container && g.Powered {
		s.powerOff(g, c.byHand)
		defer func() { _ = s.powerOn(g) }() // wherever it ends up, if it can
	}
	g.Config["lock"] = "migrate"
	err := s.pause(c, s.config.World.Profile.DiskImport)
	delete(g.Config, "lock")
	if err != nil {
		return err
	} else if target.Down {
		return fail("Can't connect to destination address using public key")
	}
	for _, key := range s.localDrives(g) {
		old := volumeIn(g.Config[key])
		v := s.volume(g.Host, old)
		if v == nil {
			continue
		}
		st := s.state.Storages[targetStorage(c, v)]
		delete(s.state.Storages[storageOf(old)].on(g.Host), old)
		if isCloudInit(old) {
			v.ID = st.volumeID(g.ID, "cloudinit")
		} else if st.Name != storageOf(old) || st.on(target.Name)[old] != nil {
			v.ID = st.freeVolumeID(target.Name, g.ID)
		}
		st.on(target.Name)[v.ID] = v
		g.Config[key] = v.ID + strings.TrimPrefix(g.Config[key], old)
	}
	g.Host = target.Name
	return nil
}
