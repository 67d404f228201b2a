package chaos

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/talosve/talosve/internal/lab"
	"github.com/talosve/talosve/test/rig"
)

const (
	oldTalos, newTalos           = "v1.13.8", "v1.13.9"
	oldMemory, newMemory         = 4096, 6144
	oldKubernetes, newKubernetes = "v1.34.3", "v1.35.2"
	// snapshotFile is in the frozen running cluster's folder.
	snapshotFile = "snapshot"
)

// operation is a command with its starting point, and what must come of it.
type operation struct {
	name, command string
	// fresh starts with nothing deployed; the others start with everyNode running.
	fresh bool
	// edit is merged into the values, below the key cluster.
	edit string
	// dead nodes are failed first.
	dead []string

	nodes, members    []string
	talos, kubernetes string
	memory, restarts  int
	// disturbed nodes may be rebuilt, or restarted more than once.
	disturbed []string
}

// everyNode is the smallest cluster with a quorum to keep and a worker to drain.
var everyNode = []string{"t-cp-1", "t-cp-2", "t-cp-3", "t-worker-1"}

// everyCall are the operations that are disturbed at each of their writes.
var everyCall = []operation{
	{name: "create", command: "up", fresh: true, nodes: everyNode, members: everyNode[:3], talos: oldTalos, memory: oldMemory},
	{
		name: "upgrade", command: "up",
		edit:  "talos_version: " + newTalos + ", node_groups: {cp: {memory: 6144}, worker: {memory: 6144}}",
		nodes: everyNode, members: everyNode[:3], talos: newTalos, memory: newMemory, restarts: 1,
	},
	{
		// The first control plane was bootstrapped, leads etcd and holds the VIP.
		name: "remove", command: "up",
		edit:  `allow_even_control_planes: true, node_groups: {cp: {nodes: {"1": null}}, worker: null}`,
		nodes: everyNode[1:3], members: everyNode[1:3], talos: oldTalos, memory: oldMemory,
	},
	{name: "destroy", command: "destroy"},
}

// someCalls are the operations of which even the full campaign takes a sample.
var someCalls = []operation{
	{
		name: "reconfigure", command: "up", edit: "kubernetes_version: " + newKubernetes + ", dns_servers: [192.0.2.53]",
		nodes: everyNode, members: everyNode[:3], talos: oldTalos, kubernetes: newKubernetes, memory: oldMemory,
	},
	{
		name: "endpoint", command: "up", edit: "vip: 192.0.2.101",
		nodes: everyNode, members: everyNode[:3], talos: oldTalos, memory: oldMemory,
	},
	{
		name: "replace", command: "replace t-cp-1",
		nodes: everyNode, members: everyNode[:3], talos: oldTalos, memory: oldMemory, disturbed: everyNode[:1],
	},
	{
		name: "restore", command: "etcd restore " + snapshotFile, dead: everyNode[:2],
		nodes: everyNode, members: everyNode[:3], talos: oldTalos, memory: oldMemory, disturbed: everyNode[:3],
	},
}

// casesOfSome is the size of that sample, for each of them.
const casesOfSome = 30

func (op operation) args() []string { return strings.Fields(op.command) }

// patience keeps a busy machine from passing for a dead node.
var patience = []string{
	"TALOSVE_TIMEOUTS_PROBE=10s", "TALOSVE_TIMEOUTS_SETTLE=20s", "TALOSVE_TIMEOUTS_BOOT=1m",
	"TALOSVE_TIMEOUTS_READY=1m", "TALOSVE_TIMEOUTS_DRAIN=1m", "TALOSVE_TIMEOUTS_TASK=1m",
}

func freshSite(t *testing.T) *rig.Site {
	s := rig.New(t)
	s.Vars = patience
	s.EditCluster("talos_version: " + oldTalos)
	s.EditGroup("worker", `nodes: {"2": null}`)
	return s
}

// site is where the operation starts, given a frozen running cluster.
func (op operation) site(t *testing.T, running string) *rig.Site {
	if op.fresh {
		return freshSite(t)
	}
	s := rig.Thaw(t, running)
	s.Vars = patience
	s.EditCluster(op.edit)
	for _, name := range op.dead {
		s.Fail(name)
	}
	return s
}

// converged takes the lab's word, not deploy's. The rig adds that the referee
// saw no violation.
func (op operation) converged(s *rig.Site, before lab.Report) {
	t, after := s.T, s.Report()
	var names []string
	for _, vm := range after.VMs {
		names = append(names, vm.Name)
		assert.True(t, vm.Running && vm.Ready, "%s is not in service", vm.Name)
		assert.Equal(t, op.talos, vm.TalosVersion, "Talos of %s", vm.Name)
		assert.Equal(t, op.memory, vm.Memory, "memory of %s", vm.Name)
		assert.Equal(t, cmp.Or(op.kubernetes, oldKubernetes), vm.KubernetesVersion, "Kubernetes of %s", vm.Name)
		if slices.Contains(op.disturbed, vm.Name) {
			continue
		}
		assert.Equal(t, op.restarts, vm.Restarts, "restarts of %s", vm.Name)
		kept := slices.ContainsFunc(before.VMs, func(old lab.VM) bool { return old.UUID == vm.UUID })
		assert.True(t, kept || op.fresh, "%s was rebuilt", vm.Name)
	}
	assert.Equal(t, op.nodes, names, "VMs")
	for _, guest := range s.Lab.Proxmox().Guests() {
		assert.True(t, guest.Foreign || slices.Contains(op.nodes, guest.Name), "guest %d is left over", guest.ID)
	}
	if op.command == "destroy" {
		assert.Empty(t, slices.Concat(after.Disks, after.Images, after.Pools), "left over")
		assert.Contains(t, s.Deploy("destroy").Stdout, "Nothing to destroy")
		return
	}

	assert.Len(t, after.Disks, disksPerVM*len(op.nodes), "disks")
	assert.Equal(t, 1, after.Bootstraps, "bootstraps")
	assert.Equal(t, op.name == "restore", after.Restores > 0, "restores")
	assert.ElementsMatch(t, op.members, after.EtcdMembers, "etcd members")
	assert.ElementsMatch(t, op.nodes, after.KubernetesNodes, "Kubernetes Nodes")
	for _, name := range after.KubernetesNodes {
		node := s.Node(name)
		assert.False(t, node.Spec.Unschedulable, "%s is left cordoned", name)
		assert.NotContains(t, node.Annotations, "talosve.io/rollout", "%s is left marked", name)
	}
	s.Settled()
}

// disksPerVM counts the boot disk and the cloud-init drive.
const disksPerVM = 2
