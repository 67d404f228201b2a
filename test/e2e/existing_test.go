package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/internal/lab"
	"github.com/talosve/talosve/internal/lab/sim"
	"github.com/talosve/talosve/test/rig"
)

func bareMachines(s *rig.Site) map[string]lab.Machine {
	machines := map[string]lab.Machine{}
	for _, machine := range s.Report().Machines {
		machines[machine.Name] = machine
	}
	return machines
}

func TestExistingMachinesAlone(t *testing.T) {
	t.Parallel()
	s := rig.Empty(t)
	s.Write(s.ValuesFile(), `
cluster:
  endpoint: k8s.example.test
  talos_version: v1.12.6
  install_disk: /dev/nvme0n1
  node_groups:
    cp: {existing: true, ipv4_addresses: [192.0.2.11, 192.0.2.12, 192.0.2.13]}
    cloud: {existing: true, platform: aws, ipv4_addresses: [192.0.2.21, 192.0.2.22]}
`)
	s.Up()
	assert.Len(t, s.Report().EtcdMembers, 3)
	assert.Len(t, s.Report().KubernetesNodes, 5)

	// Outside --lab, so that there are no Proxmox credentials at all.
	access := s.Lab.Access()
	outside := s.Start([]string{
		"TALOSVE_PROXY=" + access.Proxy, "TALOSVE_FACTORY_URL=" + access.FactoryURL, "TALOSVE_CA_FILE=" + access.CAFile,
		"PULUMI_BACKEND_URL=file://" + s.Path(".lab", "state"), "PULUMI_CONFIG_PASSPHRASE=" + s.Read(".lab/passphrase"), "PULUMI_HOME=" + t.TempDir(),
	}, rig.Binary, "preview", "--env", s.Env, "--detailed-exitcode").Finish()
	require.Zero(t, outside.Code, outside.Output())

	before := bareMachines(s)
	s.EditCluster("talos_version: v1.13.9")
	s.Up()
	for name, machine := range bareMachines(s) {
		assert.Equal(t, "v1.13.9", machine.TalosVersion, name)
		assert.Equal(t, before[name].Boots+1, machine.Boots, name)
	}

	// Its Talos API blinks just before the reset.
	s.Inject(lab.Fault{Match: "GET /apis/storage.k8s.io/v1/volumeattachments", Do: func(sim.Call) {
		s.Inject(lab.Fault{API: sim.Talos, Target: "t-cloud-2", Effect: sim.Restarting})
	}})
	s.EditGroup("cloud", "ipv4_addresses: [192.0.2.21]")
	s.Up()
	assert.NotContains(t, s.Report().KubernetesNodes, "t-cloud-2")
	removed := bareMachines(s)["t-cloud-2"]
	assert.True(t, removed.Running && !removed.Configured, "%+v", removed)

	s.Deploy("destroy")
	require.Len(t, s.Report().Machines, 5)
	for name, machine := range bareMachines(s) {
		assert.True(t, machine.Running && !machine.Configured, "%s: %+v", name, machine)
	}
	assert.Zero(t, s.Report().ProxmoxRequests)
}

func TestExistingMachinesBesideVMs(t *testing.T) {
	t.Parallel()
	s := rig.Running(t)
	s.EditGroup("metal", "existing: true, install_disk: /dev/sda, ipv4_addresses: [192.0.2.51]")
	// A control plane on metal takes the place of a VM, and shares the VIP.
	s.EditGroup("edge", "existing: true, role: controlplane, install_disk: /dev/sda, ipv4_addresses: [192.0.2.52]")
	s.EditGroup("cp", `nodes: {"3": null}`)
	s.Up()
	assert.ElementsMatch(t, []string{"t-cp-1", "t-cp-2", "t-edge-1"}, s.Report().EtcdMembers)
	assert.True(t, bareMachines(s)["t-metal-1"].Ready)

	s.EditGroup("metal", "image: {extensions: [siderolabs/iscsi-tools]}")
	s.EditCluster("node_groups: {edge: null}")
	s.EditGroup("cp", `nodes: {"3": {ip: 192.0.2.13/24}}`)
	before := bareMachines(s)["t-metal-1"]
	s.Up()
	s.Settled()
	assert.NotEqual(t, before.Schematic, bareMachines(s)["t-metal-1"].Schematic)
	assert.False(t, bareMachines(s)["t-edge-1"].Configured)
	assert.ElementsMatch(t, []string{"t-cp-1", "t-cp-2", "t-cp-3"}, s.Report().EtcdMembers)
	assert.Empty(t, s.Restarts())

	s.Deploy("destroy")
	assert.Empty(t, s.Report().VMs)
	assert.False(t, bareMachines(s)["t-metal-1"].Configured)
}

func TestAMachineThatDestroyCannotReachIsResetLater(t *testing.T) {
	t.Parallel()
	rig.Need(t, "talosctl")
	s := rig.Empty(t)
	s.Write(s.ValuesFile(), `cluster: {node_groups: {cp: {existing: true, install_disk: /dev/sda, ipv4_addresses: [192.0.2.11]}}}`)
	s.Up()

	s.Fail("t-cp-1")
	advice := regexp.MustCompile(`t-cp-1: not reset.* run: talosctl (.*)`).FindStringSubmatch(s.Deploy("destroy").Stderr)
	require.NotNil(t, advice)
	s.Recover("t-cp-1")
	s.Tool("talosctl", append(strings.Fields(advice[1]), "--wait=false")...)
	require.Eventually(t, func() bool { return !bareMachines(s)["t-cp-1"].Configured }, 10*time.Second, 50*time.Millisecond)
}
