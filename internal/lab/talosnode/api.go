// Package talosnode simulates Talos machines and the clusters that they form.
package talosnode

import (
	"github.com/talosve/talosve/internal/lab/kubeapi"
	"github.com/talosve/talosve/internal/lab/sim"
)

// Fleet is every machine of a lab. It and its machines are safe for concurrent
// use, and call back only into the world and the registry.
type Fleet struct{}

// NewFleet returns a fleet without machines.
func NewFleet(world *sim.World, registry sim.Registry) *Fleet { return &Fleet{} }

// Close stops all timers and servers. It changes no state, so Save may follow.
func (f *Fleet) Close() {}

// Save returns the whole fleet as JSON.
func (f *Fleet) Save() ([]byte, error) { return []byte("{}"), nil }

// Load fills a new fleet from Save's JSON and resumes what was under way. Load
// the DHCP scopes and the segments' reach first.
func (f *Fleet) Load(data []byte) error { return nil }

// Spec describes a new machine.
type Spec struct {
	// ID is the caller's handle, unique for as long as the machine exists.
	ID string `json:"id"`
	// Name is the VM's. Traps and faults match it as well as the hostname.
	Name string `json:"name"`
	// Bare is a machine outside Proxmox. Its Hardware.CloudInit, if any, stands
	// for its reservations on the site's DHCP server. On the metal platform it
	// boots Hardware.Image from the network, and installs at its first config.
	Bare bool `json:"bare,omitempty"`
}

// Create adds a machine that is off, or returns the one that has this ID.
func (f *Fleet) Create(spec Spec) *Machine { return &Machine{} }

// Machine returns nil for an unknown ID.
func (f *Fleet) Machine(id string) *Machine { return nil }

// Machines lists the machines, oldest first.
func (f *Fleet) Machines() []*Machine { return nil }

// Cluster sums up the cluster of that name. It is zero if there is none.
func (f *Fleet) Cluster(name string) ClusterFacts { return ClusterFacts{} }

// Kubernetes returns the objects of the named cluster, or nil before bootstrap.
func (f *Fleet) Kubernetes(cluster string) *kubeapi.Cluster { return nil }

// OpenViolations lists the violations that a teardown or a restore may yet
// explain. They go to the referee once the cluster is seen to live on. A report
// must show them beside the referee's.
func (f *Fleet) OpenViolations() []sim.Violation { return nil }

// AddBalancer puts a load balancer for the named cluster's API servers at an
// endpoint such as https://k8s.example.com:6443, and registers its name. It is
// saved with the fleet, and gives way to a machine that takes its address.
func (f *Fleet) AddBalancer(cluster, endpoint string) error { return nil }

// MoveVIP makes the holders of a cluster's virtual addresses give them up.
func (f *Fleet) MoveVIP(cluster string) {}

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
func (f *Fleet) SetTrap(trap Trap) {}

// ClearTraps removes the traps for one node, or all traps for "", and cures
// the machines that no other trap holds.
func (f *Fleet) ClearTraps(node string) {}

// Machine is one computer that runs Talos.
type Machine struct{}

// PowerOn boots a machine that is off. Its disks keep what they held.
func (m *Machine) PowerOn(hardware sim.Hardware) {}

// PowerOff pulls the plug at a client's request. The referee judges it.
func (m *Machine) PowerOff() {}

// PressPowerButton shuts Talos down without a drain, and reports whether the
// machine is off now: one that hangs ignores it. The referee judges it.
func (m *Machine) PressPowerButton() bool { return true }

// Crash is a loss of power by an injected fault, which the referee excuses.
func (m *Machine) Crash() {}

// SetFrozen cuts a machine off as an injected fault, or lets it go on.
func (m *Machine) SetFrozen(frozen bool) {}

// Hotplug gives a running machine these NICs and disks.
func (m *Machine) Hotplug(nics []sim.NIC, disks []sim.Disk) {}

// Destroy deletes the machine with its disks. The referee judges it: to delete
// one as an injected fault, call Crash first.
func (m *Machine) Destroy() {}

// Rename follows a change of the VM's name.
func (m *Machine) Rename(name string) {}

// Running reports whether the machine has power. Talos can switch it off, so
// a hypervisor must ask.
func (m *Machine) Running() bool { return false }

// GuestInterfaces is the guest agent's answer, or false when it does not run.
func (m *Machine) GuestInterfaces() ([]Interface, bool) { return nil, false }

// Facts sums up the machine.
func (m *Machine) Facts() Facts { return Facts{} }
