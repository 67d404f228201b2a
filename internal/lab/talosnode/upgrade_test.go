package talosnode_test

import (
	"errors"
	"io"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talosve/talosve/internal/lab/sim"
	"github.com/talosve/talosve/internal/lab/talosnode"
)

var systemImages = &common.ContainerdInstance{Driver: common.ContainerDriver_CRI, Namespace: common.ContainerdNamespace_NS_SYSTEM}

func last[T any](stream grpc.ServerStreamingClient[T], err error) (*T, error) {
	var message *T
	for err == nil {
		var next *T
		if next, err = stream.Recv(); err == nil {
			message = next
		}
	}
	if errors.Is(err, io.EOF) {
		return message, nil
	}
	return nil, err
}

func (n *node) pull(reference string) (string, error) {
	reply, err := last(n.admin().ImageClient.Pull(n.Context(), &machineapi.ImageServicePullRequest{Containerd: systemImages, ImageRef: reference}))
	return reply.GetName(), err
}

func (n *node) install(name string) (exitCode int32, err error) {
	reply, err := last(n.admin().LifecycleClient.Upgrade(n.Context(), &machineapi.LifecycleServiceUpgradeRequest{
		Containerd: systemImages, Source: &machineapi.InstallArtifactsSource{ImageName: name},
	}))
	return reply.GetProgress().GetExitCode(), err
}

func (n *node) upgrade(reference string) error {
	_, err := n.admin().MachineClient.Upgrade(n.Context(), &machineapi.UpgradeRequest{Image: reference})
	return err
}

func TestTheLifecycleAPIOnlyInstalls(t *testing.T) {
	s := newSite(t, current)
	n := s.build(1, 1)[1]
	_, err := n.install(installer("v1.14.0"))
	assert.ErrorContains(t, err, "not found in containerd store")
	_, err = n.pull("elsewhere.test/installer:v1.14.0")
	assert.Equal(t, codes.NotFound, status.Code(err))
	for _, step := range []struct {
		version  string
		exitCode int32
	}{{"v1.11.6", 1}, {"v1.14.0", 0}} {
		name, err := n.pull(installer(step.version))
		require.NoError(t, err)
		exitCode, err := n.install(name)
		require.NoError(t, err)
		assert.Equal(t, step.exitCode, exitCode)
	}
	assert.Equal(t, current, n.facts().TalosVersion)

	const bootID = "/proc/sys/kernel/random/boot_id"
	before := s.readAll(n.admin().Read(t.Context(), bootID))
	n.drain()
	require.NoError(t, n.admin().Reboot(t.Context()))
	n.untilBoot(2)
	s.untilReady(n)
	assert.NotEqual(t, before, s.readAll(n.admin().Read(t.Context(), bootID)))
	assert.Equal(t, [2]string{"v1.14.0", "new"}, [2]string{n.facts().TalosVersion, n.facts().Schematic})
	assert.Equal(t, 1, n.facts().Drains)
	assert.Empty(t, s.violations())

	require.NoError(t, n.admin().Rollback(t.Context()))
	n.untilBoot(3)
	assert.Equal(t, current, n.facts().TalosVersion)
}

func TestTheOlderUpgradeDrainsAndChecksEtcd(t *testing.T) {
	s := newSite(t, "v1.12.11")
	nodes := s.build(2, 1)
	_, err := nodes[0].pull(installer(current))
	assert.Equal(t, codes.Unimplemented, status.Code(err))
	assert.ErrorContains(t, nodes[0].upgrade(installer(current)), "etcd member count(2) is insufficient")

	worker := nodes[2]
	require.NoError(t, worker.upgrade(installer(current)))
	worker.untilBoot(2)
	s.untilReady(worker)
	assert.Equal(t, current, worker.facts().TalosVersion)
	info, _ := s.fleet.Kubernetes(clusterName).Node(worker.name)
	assert.False(t, info.Cordoned)
	assert.Empty(t, s.violations())

	// The metal build does not read the cloud-init drive.
	require.NoError(t, worker.upgrade("factory.test/metal-installer/new:"+current))
	worker.untilBoot(3)
	assert.NotEqual(t, worker.address, worker.facts().Addresses[0].String())
}

func TestTraps(t *testing.T) {
	s := newSite(t, current)
	n := s.build(1, 1)[1]

	s.fleet.SetTrap(talosnode.Trap{Symptom: talosnode.RollsBack, Version: "v1.14.0"})
	require.NoError(t, n.upgrade(installer("v1.14.0")))
	n.untilBoot(2)
	s.untilReady(n)
	assert.Equal(t, current, n.facts().TalosVersion)

	s.fleet.SetTrap(talosnode.Trap{Symptom: talosnode.NeverReady, BelowMemoryMiB: 1024})
	restartWith := func(memory int) {
		n.machine().PowerOff()
		n.hardware.MemoryMiB = memory
		n.start()
	}
	n.drain()
	restartWith(512)
	assert.True(t, n.answers())
	assert.False(t, n.facts().Ready)
	restartWith(4096)
	s.untilReady(n)
	assert.Empty(t, s.violations())

	s.fleet.SetTrap(talosnode.Trap{Symptom: talosnode.NeverBoots, Node: "late"})
	late := s.newNode("late", machine.TypeWorker).start()
	assert.Empty(t, late.facts().Stage)
	assert.False(t, late.machine().PressPowerButton())
	s.fleet.ClearTraps("late")
	assert.Equal(t, "maintenance", late.facts().Stage)
}

func TestAWipedDiskImageNoLongerBoots(t *testing.T) {
	n := newSite(t, current).build(1, 1)[1]
	n.reset(false)
	n.until("power-off", func() bool { return !n.machine().Running() })
	assert.Empty(t, n.start().facts().Stage)
}

func TestFaultsOnCalls(t *testing.T) {
	s := newSite(t, current)
	n := s.build(1, 1)[1]
	reboot := func(effect sim.Effect) {
		s.world.Faults.Inject(sim.Fault{Effect: effect, Match: "Reboot"})
		assert.Equal(t, codes.Unavailable, status.Code(n.admin().Reboot(t.Context())))
	}
	reboot(sim.Unreachable)
	reboot(sim.Restarting)
	s.untilReady(n)
	assert.Equal(t, 1, n.facts().Boots)
	reboot(sim.LostReply)
	n.untilBoot(2)
}
