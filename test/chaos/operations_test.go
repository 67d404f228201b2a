package chaos

import (
	"cmp"
	"maps"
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
)

// operation is a command with its starting point, and what must come of it.
type operation struct {
	name, command string
	shape         shape
	// fresh starts with nothing deployed; the others start with the shape running.
	fresh bool
	// edit is merged into the values, below the key cluster.
	edit string
	// dead nodes are failed first.
	dead []string
	// first is a command that comes before. then comes after, and starts the
	// disturbed nodes, which the operation must have stopped.
	first, then string

	nodes, members    []string
	talos, kubernetes string
	memory, restarts  int
	// disturbed nodes may be rebuilt, or restarted more than once.
	disturbed []string
	// machines are the existing ones that hold a config, and releases Helm's.
	containers, machines, releases []string
}

// everyNode is the smallest cluster with a quorum to keep and a worker to drain.
var everyNode = []string{"t-cp-1", "t-cp-2", "t-cp-3", "t-worker-1"}

var (
	onPVE1         = []string{"t-cp-1", "t-worker-1"}
	bothContainers = []string{"t-management", "t-router"}
)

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
	{
		name: "maintenance", command: "maintenance pve1", then: "maintenance pve1 --done",
		nodes: everyNode, members: everyNode[:3], talos: oldTalos, memory: oldMemory, disturbed: onPVE1,
	},
	{
		name: "maintenance-done", first: "maintenance pve1", command: "maintenance pve1 --done",
		nodes: everyNode, members: everyNode[:3], talos: oldTalos, memory: oldMemory, disturbed: onPVE1,
	},
	{
		name: "upgrade-old", command: "up", shape: beforeLifecycleAPI, edit: "talos_version: " + newTalos,
		nodes: everyNode, members: everyNode[:3], talos: newTalos, memory: oldMemory, restarts: 1,
	},
	{
		name: "create-private", command: "up", shape: private, fresh: true,
		nodes: everyNode, members: everyNode[:3], talos: oldTalos, memory: oldMemory,
		containers: bothContainers, releases: []string{"cilium"},
	},
	{
		name: "upgrade-private", command: "up", shape: private, edit: "talos_version: " + newTalos + ", addons: {cilium: {version: 1.18.6}}",
		nodes: everyNode, members: everyNode[:3], talos: newTalos, memory: oldMemory, restarts: 1,
		containers: bothContainers, releases: []string{"cilium"},
	},
	{name: "destroy-private", command: "destroy", shape: private},
	{
		name: "add-mixed", command: "up", edit: metalAndChart,
		nodes: everyNode, members: everyNode[:3], talos: oldTalos, memory: oldMemory,
		machines: []string{"t-metal-1"}, releases: []string{"web"},
	},
	{
		name: "remove-mixed", command: "up", shape: mixed, edit: "node_groups: {metal: null}, addons: null",
		nodes: everyNode, members: everyNode[:3], talos: oldTalos, memory: oldMemory,
	},
}

// casesOfSome is the size of that sample, for each of them.
const casesOfSome = 30

func (op operation) args() []string { return strings.Fields(op.command) }

// site is where the operation starts.
func (op operation) site(t *testing.T) *rig.Site {
	if op.fresh {
		return op.shape.fresh(t)
	}
	s := op.shape.running(t)
	s.EditCluster(op.edit)
	for _, name := range op.dead {
		s.Fail(name)
	}
	if op.first != "" {
		s.Deploy(strings.Fields(op.first)...)
	}
	return s
}

// converged takes the lab's word, not deploy's. The rig adds that the referee
// saw no violation.
func (op operation) converged(s *rig.Site, before lab.Report) {
	if op.then != "" {
		for _, name := range op.disturbed {
			assert.False(s.T, s.VM(name).Running, "%s was not stopped", name)
		}
		s.Deploy(strings.Fields(op.then)...)
	}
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
	var guests, machines []string
	for _, guest := range s.Lab.Proxmox().Guests() {
		if !guest.Foreign {
			guests = append(guests, guest.Name)
		}
	}
	assert.ElementsMatch(t, slices.Concat(op.nodes, op.containers), guests, "guests")
	for _, container := range after.Containers {
		assert.True(t, container.Running && container.Boots == 1, "%+v", container)
	}
	for _, machine := range after.Machines {
		if machine.Configured {
			machines = append(machines, machine.Name)
		}
	}
	assert.Equal(t, op.machines, machines, "existing machines with a config")
	if op.command == "destroy" {
		assert.Empty(t, slices.Concat(after.Disks, after.Images, after.Pools, after.Bridges), "left over")
		assert.Contains(t, s.Deploy("destroy").Stdout, "Nothing to destroy")
		return
	}

	assert.Len(t, after.Disks, disksPerVM*len(op.nodes)+len(op.containers), "disks")
	assert.Equal(t, 1, after.Bootstraps, "bootstraps")
	assert.Equal(t, op.name == "restore", after.Restores > 0, "restores")
	assert.ElementsMatch(t, op.members, after.EtcdMembers, "etcd members")
	assert.ElementsMatch(t, slices.Concat(op.nodes, op.machines), after.KubernetesNodes, "Kubernetes Nodes")
	if op.shape == private {
		s.Tunnel(t)
	}
	for _, name := range after.KubernetesNodes {
		node := s.Node(name)
		assert.False(t, node.Spec.Unschedulable, "%s is left cordoned", name)
		assert.NotContains(t, node.Annotations, "talosve.io/rollout", "%s is left marked", name)
	}
	assert.ElementsMatch(t, op.releases, slices.Collect(maps.Keys(s.Releases())), "Helm releases")
	s.Settled()
}

// disksPerVM counts the boot disk and the cloud-init drive.
const disksPerVM = 2
