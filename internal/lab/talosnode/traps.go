package talosnode

import (
	"slices"
	"time"

	"github.com/talosve/talosve/internal/lab/sim"
)

// Symptom is what a trap does to a machine that boots.
type Symptom string

// The symptoms.
const (
	// NeverBoots leaves the machine powered and silent.
	NeverBoots Symptom = "never-boots"
	// NeverReady lets it boot and join, but its Node stays NotReady.
	NeverReady Symptom = "never-ready"
	// RollsBack makes the first boot after an upgrade fall back to the old image.
	RollsBack Symptom = "rolls-back"
)

// Trap springs at each boot that meets all of its conditions.
type Trap struct {
	Symptom Symptom `json:"symptom"`
	// Node is a machine's name or hostname.
	Node string `json:"node,omitempty"`
	// Version is a Talos version, such as v1.13.9.
	Version        string `json:"version,omitempty"`
	BelowMemoryMiB int    `json:"belowMemoryMiB,omitempty"`
}

// SetTrap adds a trap. Traps are saved with the fleet.
func (f *Fleet) SetTrap(trap Trap) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.traps = append(f.traps, trap)
	f.announce()
}

// ClearTraps removes the traps for one node, or all traps for "", and cures
// the machines that no other trap holds.
func (f *Fleet) ClearTraps(node string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.traps = slices.DeleteFunc(f.traps, func(t Trap) bool { return node == "" || t.Node == node })
	for _, m := range f.machines {
		if s := m.Session; s != nil {
			s.Hung = s.Hung && (m.unbootable() || m.trapped(NeverBoots, s.Image))
			s.Sick = s.Sick && m.trapped(NeverReady, s.Image)
		}
	}
	f.settleAll()
}

func (m *Machine) trapped(symptom Symptom, image sim.Image) bool {
	return slices.ContainsFunc(m.fleet.traps, func(t Trap) bool {
		return t.Symptom == symptom &&
			(t.Node == "" || t.Node == m.Name || t.Node == m.label()) &&
			(t.Version == "" || t.Version == image.Version) &&
			(t.BelowMemoryMiB == 0 || m.Hardware.MemoryMiB < t.BelowMemoryMiB)
	})
}

// RestartAPI drops the connections to the machine's Talos API, and refuses new
// ones for a moment.
func (m *Machine) RestartAPI() {
	defer m.lock()()
	if m.up() {
		m.Session.APIAt = time.Now().Add(leastRestart)
		m.settleAfter(injected)
	}
}
