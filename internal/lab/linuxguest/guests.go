// Package linuxguest simulates the Debian in a Proxmox container: sshd, a file
// system, a few programs, and services that do what their config files say.
// What it does not know, it refuses.
package linuxguest

import (
	"encoding/json"
	"net/netip"
	"strings"
	"sync"

	"github.com/talosve/talosve/internal/lab/sim"
)

// Guests is every container of one world.
type Guests struct {
	world *sim.World

	// mu guards every guest, since one routes for another.
	mu   sync.Mutex
	byID map[string]*guest
}

var _ sim.Guests = (*Guests)(nil)

type guest struct {
	Files    files           `json:"files"`
	Packages map[string]bool `json:"packages"`
	// Indexed is set once apt has fetched its lists.
	Indexed bool            `json:"indexed,omitempty"`
	Enabled map[string]bool `json:"enabled"`
	// Live is nil while the container is stopped.
	Live *live `json:"live,omitempty"`

	all      *Guests
	hostname string
	links    []*link
	dns      []netip.Addr
}

// live is what a stop loses. A service that does not run is nil.
type live struct {
	SSH        *sshdConfig    `json:"ssh,omitempty"`
	Dnsmasq    *dnsmasqConfig `json:"dnsmasq,omitempty"`
	Tables     ruleset        `json:"tables,omitempty"`
	Forwarding bool           `json:"forwarding,omitempty"`
}

// New returns a world's guests, of which there are none yet.
func New(world *sim.World) *Guests { return &Guests{world: world, byID: map[string]*guest{}} }

// Start implements sim.Guests.
func (all *Guests) Start(c sim.Container) {
	all.mu.Lock()
	defer all.mu.Unlock()
	g := all.byID[c.ID]
	if g == nil {
		g = all.unpack(c)
		all.byID[c.ID] = g
	}
	if g.Live == nil {
		g.boot()
	}
	g.hostname, g.dns = c.Hostname, c.DNSServers
	g.plug(c)
	all.world.Changed()
}

// unpack does what Proxmox does with a template. Only Debian's has an sshd here.
func (all *Guests) unpack(c sim.Container) *guest {
	g := &guest{all: all, Files: files{}, Packages: map[string]bool{}, Enabled: map[string]bool{}}
	for _, folder := range []string{"/etc/sysctl.d", "/usr/local/bin", "/usr/local/share", "/var/lib/misc", "/tmp"} {
		g.Files.makeFolders(folder)
	}
	g.Files["/root"], g.Files["/root/.ssh"] = &file{Folder: true, Mode: 0o700}, &file{Folder: true, Mode: 0o700}
	g.Files[authorizedKeys] = &file{Mode: 0o600, Data: []byte(c.AuthorizedKeys)}
	if strings.HasPrefix(c.Template, "debian-") {
		for _, name := range []string{"openssh-server", "procps"} {
			g.unpackPackage(name)
		}
		g.Files[defaultHostKey] = &file{Mode: 0o600, Data: newHostKey()}
	}
	return g
}

// Replug implements sim.Guests.
func (all *Guests) Replug(c sim.Container) {
	all.with(c.ID, func(g *guest) { g.plug(c) })
}

// Stop implements sim.Guests.
func (all *Guests) Stop(id string) {
	all.with(id, func(g *guest) {
		g.unplug()
		g.Live = nil
	})
}

// Destroy implements sim.Guests.
func (all *Guests) Destroy(id string) {
	all.with(id, func(*guest) { delete(all.byID, id) })
}

func (all *Guests) with(id string, change func(*guest)) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if g := all.byID[id]; g != nil {
		change(g)
		all.world.Changed()
	}
}

// Save implements sim.Guests.
func (all *Guests) Save() ([]byte, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	return json.Marshal(all.byID)
}

// Load implements sim.Guests. A guest that was running carries on at its Start.
func (all *Guests) Load(saved []byte) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if err := json.Unmarshal(saved, &all.byID); err != nil {
		return err
	}
	for _, g := range all.byID {
		g.all = all
	}
	return nil
}

// Close implements sim.Guests. It changes no state, so Save may follow.
func (all *Guests) Close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, g := range all.byID {
		for _, l := range g.links {
			l.held.Release()
		}
	}
}
