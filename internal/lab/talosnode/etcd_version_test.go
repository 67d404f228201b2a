package talosnode_test

import (
	"bytes"
	"regexp"
	"testing"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/internal/lab/sim"
)

// etcdVersions are those of the program and of its storage.
func (n *node) etcdVersions() [2]string {
	reply, err := n.admin().EtcdStatus(n.Context())
	require.NoError(n, err)
	member := reply.GetMessages()[0].GetMemberStatus()
	return [2]string{member.GetProtocolVersion(), member.GetStorageVersion()}
}

func (n *node) moveTo(version string) {
	boots := n.facts().Boots
	require.NoError(n, n.upgrade(installer(version)))
	n.untilBoot(boots + 1)
}

func (n *node) untilEtcd(state string) {
	n.until("etcd to be "+state, func() bool { return n.etcdState() == state })
}

func TestTheStorageVersionRisesWithTheLastMember(t *testing.T) {
	s := newSite(t, "v1.10.9")
	nodes := s.build(3, 0)
	assert.Equal(t, [2]string{"3.5.26", ""}, nodes[0].etcdVersions())
	move := func(n *node, version string) {
		n.moveTo(version)
		s.untilReady(n)
	}
	move(nodes[0], "v1.11.6")
	assert.Equal(t, [2]string{"3.6.5", "3.5.0"}, nodes[0].etcdVersions())
	move(nodes[0], "v1.10.9")
	for _, n := range nodes {
		move(n, "v1.11.6")
	}
	assert.Equal(t, [2]string{"3.6.5", "3.6.0"}, nodes[0].etcdVersions())

	s.reopen()
	nodes[0].moveTo("v1.10.9")
	nodes[0].untilEtcd("Waiting")
	assert.Equal(t, "booting", nodes[0].facts().Stage)
	nodes[0].drain()
	require.NoError(t, nodes[0].admin().Rollback(t.Context()))
	s.untilReady(nodes...)
	assert.Empty(t, s.violations())
}

func TestADowngradeOfTheOnlyMemberLosesQuorum(t *testing.T) {
	s := newSite(t, "v1.14.0")
	n := s.build(1, 0)[0]
	assert.Equal(t, [2]string{"3.7.1", "3.7.0"}, n.etcdVersions())
	n.moveTo(current)
	n.untilEtcd("Waiting")
	assert.Equal(t, []string{"quorum-lost cp-1"}, s.violations())
}

func TestAnOlderEtcdStaysAnUnstartedLearner(t *testing.T) {
	s := newSite(t, current)
	s.patches = []string{"cluster: {etcd: {image: 'registry.k8s.io/etcd:3.7.1'}}"}
	s.build(1, 0)
	s.patches = nil
	s.newNode("cp-2", machine.TypeControlPlane).start().configure().untilEtcd("Waiting")
	assert.Equal(t, []string{"", "cp-1"}, s.cluster().EtcdMembers)
}

func TestANewerSnapshotDoesNotStart(t *testing.T) {
	s := newSite(t, "v1.14.0")
	old := s.build(1, 0)[0]
	snapshot := s.readAll(old.admin().EtcdSnapshot(t.Context(), &machineapi.EtcdSnapshotRequest{}))
	old.machine().Destroy()

	s.version = current
	n := s.newNode("cp-2", machine.TypeControlPlane).start().configure()
	n.untilEtcd("Preparing")
	_, err := n.admin().EtcdRecover(t.Context(), bytes.NewReader(snapshot))
	require.NoError(t, err)
	require.NoError(t, n.admin().Bootstrap(t.Context(), &machineapi.BootstrapRequest{RecoverEtcd: true}))
	n.untilEtcd("Waiting")
	assert.False(t, s.cluster().Quorum)
}

func TestAWorldWithoutEtcdVersionsOpens(t *testing.T) {
	s := newSite(t, current)
	nodes := s.build(3, 0)
	nodes[2].machine().Crash()
	s.fleet.Close()
	saved, err := s.fleet.Save()
	require.NoError(t, err)
	older := regexp.MustCompile(`,"version":6\b`).ReplaceAll(saved, nil)
	require.NotEqual(t, len(saved), len(older))
	s.open(sim.Profile{})
	require.NoError(t, s.fleet.Load(older))
	assert.Equal(t, [2]string{"3.6.12", "3.6.0"}, nodes[0].etcdVersions())
}
