package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/talosve/talosve/components/spec"
	"github.com/talosve/talosve/internal/kube"
	"github.com/talosve/talosve/internal/proxmox"
	"github.com/talosve/talosve/internal/talos"
)

// Tags that carry an intention from one run to the next, on the VM itself.
const (
	// ParkedTag keeps a node stopped while its host is in maintenance.
	ParkedTag = "talosve-maintenance"
	// CondemnedTag makes the next run finish a replacement that was cut short.
	CondemnedTag = "talosve-replacing"
)

// World is what one look at the live cluster found. What could not be seen is
// unknown, never absent.
type World struct {
	Inventory proxmox.Inventory
	Machines  map[string]Sight
	// Members is etcd's own member list; nil when no member could give one.
	Members []talos.Member
	// Nodes is nil when no API server answered.
	Nodes map[string]kube.Node
	// ManifestsRevision is the Kubernetes version that the bootstrap manifests
	// were last brought to by an upgrade, if any was.
	ManifestsRevision string
	// VIPHolder is the control plane that was seen to hold the VIP, if any was.
	VIPHolder string

	// Established is set when the stack knows that etcd was once bootstrapped.
	Established bool
	// NeedsReady is false while the cluster has no CNI, as no node can be Ready.
	NeedsReady bool
	// RouterErr is set when the nodes are out of sight behind a dead router.
	RouterErr error
	// Strays are guests that carry our tag and belong to no node.
	Strays []proxmox.Guest
}

// Presence says whether a node's machine exists.
type Presence int

// A machine is Unknown when its Proxmox host does not answer.
const (
	Absent Presence = iota
	Present
	Unknown
)

// Sight is one machine as it was seen.
type Sight struct {
	Presence Presence
	// Guest and VM are unset for an existing machine; VM also when Unknown.
	Guest proxmox.Guest
	VM    *proxmox.VM
	// Unfinished is set for an Absent machine whose id is held by a clone that an
	// interrupted run began.
	Unfinished bool
	// Fresh is set for a machine that this run has made or wiped.
	Fresh bool

	Address netip.Addr
	Talos   talos.State
	// Etcd is set when the machine's own etcd answered.
	Etcd *talos.EtcdStatus
}

// Configured reports whether the machine answers with the cluster's PKI.
func (s Sight) Configured() bool { return s.Talos.Mode == talos.Configured }

// Stopped reports whether the machine is a VM that is powered off.
func (s Sight) Stopped() bool { return s.VM != nil && !s.Guest.Running }

// Blank reports whether the machine is known to hold nothing of the cluster.
func (s Sight) Blank() bool { return s.Presence == Absent || s.Talos.Mode == talos.InMaintenance }

// FellSilent reports whether a running machine's Talos or etcd gave no answer,
// although the look before, if there was one, found no such fault.
func (s Sight) FellSilent(before Sight) bool {
	return s.unanswered() && !before.unanswered() && !before.Blank()
}

func (s Sight) unanswered() bool {
	return s.Talos.Mode == talos.Silent && s.Talos.Err != nil || s.Talos.Etcd.Healthy && s.Etcd == nil
}

// Tagged reports whether the machine's VM carries tag.
func (s Sight) Tagged(tag string) bool { return slices.Contains(s.Guest.Tags, tag) }

// Member finds a node in etcd's member list. A member that has not started yet
// has no name, so its address counts too.
func (w *World) Member(name string) (talos.Member, bool) {
	address := w.Machines[name].Address
	for _, member := range w.Members {
		if member.Name == name || member.Name == "" && slices.Contains(member.Addresses, address) {
			return member, true
		}
	}
	return talos.Member{}, false
}

// Registered reports whether a node's kubelet has introduced itself.
func (w *World) Registered(name string) bool { return w.Nodes[name].KubeletVersion != "" }

// InService reports whether a machine is, or may be, part of the cluster.
func (w *World) InService(name string) bool {
	sight := w.Machines[name]
	if sight.Blank() {
		return false
	}
	_, member := w.Member(name)
	return sight.Configured() || member || w.Registered(name) || w.Established && w.Nodes == nil
}

// HasEtcd reports whether any machine was seen to hold etcd data.
func (w *World) HasEtcd() bool {
	for _, sight := range w.Machines {
		if sight.Configured() && sight.Talos.Etcd.HasData {
			return true
		}
	}
	return w.Members != nil
}

// Trouble says what keeps a node from being healthy: the first check that it
// fails, and what was seen instead. It is nil for a healthy node.
func (w *World) Trouble(name string, role spec.Role) error {
	if err := w.TalosTrouble(name); err != nil {
		return err
	}
	if role == spec.ControlPlane {
		if err := w.EtcdTrouble(name); err != nil {
			return err
		}
	}
	state := w.Machines[name].Talos
	if state.Stage != talos.StageRunning {
		return fmt.Errorf("its Talos is in stage %q, not running", state.Stage)
	}
	// Kubernetes is asked about readiness itself, below.
	if unmet := slices.DeleteFunc(slices.Clone(state.Unmet), func(c string) bool { return strings.HasPrefix(c, "nodeReady") }); len(unmet) > 0 {
		return fmt.Errorf("its Talos is waiting for %s", strings.Join(unmet, ", "))
	}
	return w.KubeTrouble(name)
}

// TalosTrouble is nil when a node answers with the cluster's PKI.
func (w *World) TalosTrouble(name string) error {
	sight := w.Machines[name]
	if w.RouterErr != nil && sight.Presence == Present && !sight.Stopped() {
		return w.RouterErr
	}
	return sight.Silence()
}

// Silence says why a machine does not answer with the cluster's PKI, if it does not.
func (s Sight) Silence() error {
	switch {
	case s.Configured():
		return nil
	case s.Presence == Absent:
		return errors.New("its VM does not exist")
	case s.Presence == Unknown:
		return fmt.Errorf("its host %s does not answer", s.Guest.Host)
	case s.Stopped():
		return errors.New("its VM is stopped")
	case s.Talos.Mode == talos.InMaintenance:
		return errors.New("it is in Talos maintenance mode, with no config")
	case s.Talos.Mode == talos.Foreign:
		return fmt.Errorf("its address %s is held by another machine", s.Address)
	case !s.Address.IsValid():
		return fmt.Errorf("its guest agent has reported no address: %w", s.Talos.Err)
	}
	return fmt.Errorf("the Talos API at %s does not answer: %w", s.Address, s.Talos.Err)
}

// EtcdTrouble is nil when a control plane is a voting member that follows a leader.
func (w *World) EtcdTrouble(name string) error {
	if err := w.TalosTrouble(name); err != nil {
		return err
	}
	sight := w.Machines[name]
	member, listed := w.Member(name)
	switch {
	case sight.Etcd == nil:
		return fmt.Errorf("its etcd does not answer (service state %q)", sight.Talos.Etcd.Service)
	case sight.Etcd.Leader == 0 || w.Members == nil:
		return errors.New("its etcd has no leader")
	case !listed || member.ID != sight.Etcd.MemberID:
		return errors.New("it is not a member of etcd")
	case member.Learner:
		return errors.New("its etcd is still a learner")
	case len(sight.Etcd.Errors) > 0:
		return fmt.Errorf("its etcd reports %s", strings.Join(sight.Etcd.Errors, ", "))
	case !sight.Talos.Etcd.Healthy:
		return errors.New("its etcd fails its health check")
	}
	return nil
}

// KubeTrouble is nil when Kubernetes knows the node, and finds it Ready if it can be.
func (w *World) KubeTrouble(name string) error {
	switch node := w.Nodes[name]; {
	case w.Nodes == nil:
		return errors.New("no Kubernetes API server answers")
	case !w.Registered(name):
		return errors.New("its kubelet has not registered with Kubernetes")
	case w.NeedsReady && !node.Ready:
		return fmt.Errorf("it is not Ready in Kubernetes: %s", node.NotReady)
	}
	return nil
}

// Down reports whether a node is known to be out of service already, so that
// restarting it costs nothing. A silent API server does not make a node down,
// and neither does silence on our side while Kubernetes finds it Ready.
func (w *World) Down(name string, role spec.Role) bool {
	sight := w.Machines[name]
	switch {
	case sight.Presence != Present || sight.Stopped() || sight.Blank():
		return true
	case w.RouterErr != nil || w.dark():
		return false
	case role == spec.ControlPlane && w.EtcdTrouble(name) != nil:
		return true
	case w.Nodes == nil:
		return !sight.Configured()
	}
	return w.KubeTrouble(name) != nil || !sight.Configured() && !w.Nodes[name].Ready
}

// dark reports whether nothing of a live cluster answers. That says more about
// the way to it, a VPN or a firewall, than about any node.
func (w *World) dark() bool {
	for _, sight := range w.Machines {
		if sight.Talos.Mode != talos.Silent {
			return false
		}
	}
	return w.Established && w.Nodes == nil
}
