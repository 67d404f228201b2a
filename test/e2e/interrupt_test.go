package e2e

import (
	"net/url"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/internal/lab"
	"github.com/talosve/talosve/internal/lab/sim"
	"github.com/talosve/talosve/test/rig"
)

// holdUp starts a command, and keeps it at the next call that fault picks until
// resume is called.
func holdUp(s *rig.Site, fault lab.Fault, args ...string) (process *rig.Process, resume func()) {
	s.T.Helper()
	reached, released := make(chan struct{}), make(chan struct{})
	fault.Do = func(sim.Call) {
		close(reached)
		select {
		case <-released:
		case <-s.T.Context().Done():
		}
	}
	s.Inject(fault)
	process = s.Begin(args...)
	select {
	case <-reached:
	case <-time.After(2 * time.Minute):
		require.FailNow(s.T, "the call never came", process.Finish().Output())
	}
	return process, func() { close(released) }
}

// pressCtrlC signals the whole process group, as a terminal does.
func pressCtrlC(t *testing.T, process *rig.Process) {
	t.Helper()
	require.NoError(t, syscall.Kill(-process.Process.Pid, syscall.SIGINT))
	time.Sleep(500 * time.Millisecond)
}

func TestCtrlCFinishesOrUncordonsTheNodeAtHand(t *testing.T) {
	t.Parallel()
	s := rig.Running(t)
	s.EditGroup("cp", `memory: 6144`)
	interrupt := func(at lab.Fault) {
		t.Helper()
		process, resume := holdUp(s, at, "up")
		pressCtrlC(t, process)
		resume()
		result := process.Finish()
		require.Equal(t, 130, result.Code, result.Output())
		assert.Contains(t, result.Stderr, "again")
		assert.Empty(t, s.Cordoned())
	}

	interrupt(lab.Fault{API: sim.Kubernetes, Match: "/pods"})
	assert.Empty(t, s.Restarts(), "a drain is abandoned")

	first := turns(s)[0]
	interrupt(lab.Fault{API: sim.Proxmox, Match: "/status/shutdown"})
	assert.Equal(t, map[string]int{first: 1}, s.Restarts(), "a restart is seen through, and no other begun")
	isWhole(s)

	s.Up()
	assert.Equal(t, map[string]int{"t-cp-1": 1, "t-cp-2": 1, "t-cp-3": 1}, s.Restarts())
}

func TestCtrlCDuringAReplacementLosesNoNode(t *testing.T) {
	t.Parallel()
	s := rig.Running(t)
	process, resume := holdUp(s, lab.Fault{API: sim.Talos, Match: "EtcdLeaveCluster"}, "replace", "t-cp-1")
	pressCtrlC(t, process)
	resume()
	result := process.Finish()
	require.Equal(t, 130, result.Code, result.Output())

	s.Up()
	isWhole(s)
}

func TestANodeComesBackAfterARemovalThatWasCutShort(t *testing.T) {
	t.Parallel()
	s := rig.Running(t)
	values := s.Read(s.ValuesFile())
	s.EditGroup("worker", `nodes: {"2": null}`)
	process, resume := holdUp(s, lab.Fault{API: sim.Talos, Match: "Reset"}, "up")
	pressCtrlC(t, process)
	resume()
	require.NotZero(t, process.Finish().Code)
	require.Len(t, s.Report().VMs, 4)

	s.Write(s.ValuesFile(), values)
	roll(s)
	assert.True(t, s.VM("t-worker-2").Ready)
}

func TestAnUnfinishedCloneGoesWithItsNode(t *testing.T) {
	t.Parallel()
	s := rig.Running(t)
	before := s.Report()
	s.EditGroup("worker", `template: talos-template, nodes: {"3": {ip: 192.0.2.23/24, pve_node: pve3}}`)
	process, resume := holdUp(s, lab.Fault{Match: "/clone"}, "up")
	require.NoError(t, process.Process.Kill())
	resume()
	process.Finish()
	s.Deploy("unlock")

	s.EditGroup("worker", `nodes: {"3": null}`)
	assert.Contains(t, roll(s).Stdout, "on pve1, a clone that was never finished")
	assert.Equal(t, before.VMs, s.Report().VMs)
	assert.Equal(t, before.Disks, s.Report().Disks)
}

func TestWhatADestroyLeftOfEtcdIsNotBootstrappedOver(t *testing.T) {
	t.Parallel()
	s := rig.Running(t)
	s.ExpectViolations() // the destroy's own, as the cluster outlives it
	snapshot := s.Path("snapshot")
	s.Deploy("etcd", "snapshot", snapshot)
	protect := func(value string) { s.ByHand("PUT", "t-cp-3", "/config", url.Values{"protection": {value}}) }
	s.Inject(lab.Fault{Match: "/status/stop", Do: func(sim.Call) { protect("1") }})
	s.Fails("destroy", "t-cp-3")
	protect("0")

	bootstraps := writes(s, "Bootstrap")
	impatient(s, "t-cp-3 holds an earlier etcd", "etcd restore")
	assert.Empty(t, bootstraps())
	s.Deploy("etcd", "restore", snapshot)
	assert.Len(t, s.Report().EtcdMembers, 3)
	s.Settled()
}

func TestAHeldLockStopsEveryOtherRun(t *testing.T) {
	t.Parallel()
	s := rig.Running(t)
	s.Deploy("etcd", "snapshot", "ours")
	s.Vars = []string{"TALOSVE_TIMEOUTS_BOOT=5m"}
	s.EditGroup("worker", `memory: 6144`)
	process, resume := holdUp(s, lab.Fault{API: sim.Proxmox, Match: "/status/shutdown"}, "up")

	host, err := os.Hostname()
	require.NoError(t, err)
	holder := `locked by \S+@` + regexp.QuoteMeta(host) + ` \(pid \d+\), for \d\S*s since`
	for _, command := range []string{"replace t-cp-1", "etcd restore ours", "destroy", "unlock"} {
		assert.Regexp(t, holder, s.Fails(command).Stderr)
	}

	require.NoError(t, process.Process.Kill())
	process.Finish()
	resume()
	assert.Regexp(t, holder, s.Fails("up", "deploy unlock").Stderr, "a dead holder's lock stays too")
	assert.Contains(t, s.Deploy("unlock").Stdout, "Released the lock")
	s.Up()
	isWhole(s)
	assert.Equal(t, 6144, s.VM("t-worker-2").Memory)
}
