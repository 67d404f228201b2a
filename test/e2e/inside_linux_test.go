package e2e

import (
	"io"
	"net"
	"net/url"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/test/rig"
)

func TestDeployFromInsideTheManagementContainer(t *testing.T) {
	t.Parallel()
	rig.Need(t, "ip")
	if output, err := exec.Command(rig.Need(t, "unshare"), "--net", "--uts", "--mount", "true").CombinedOutput(); err != nil {
		t.Skipf("it takes root to make namespaces: %s", output)
	}
	s, user := rig.Empty(t), newSSHUser(t)
	s.Write(s.ValuesFile(), behindRouter)
	s.Edit("private_network: {management: {ip: 10.10.50.10/24, uplink_ip: 192.0.2.3/24, ssh_keys: [" + user.key + "]}}")
	s.Up()
	inside := moveInto(s, user.login(t, s, "192.0.2.3"), "t-management", "10.10.50.10/24", "192.0.2.3/24")

	assert.Contains(t, inside.deploy(0, "status").Stdout, "t is healthy")
	inside.deploy(0, "preview", "--detailed-exitcode")
	s.EditGroup("worker", "memory: 8192")
	inside.deploy(0, "up", "--yes")
	assert.Equal(t, map[string]int{"t-worker-1": 1}, s.Restarts())
	for _, direct := range []string{"10.10.50.11:50000", "10.10.50.11:6443", s.VM("t-worker-1").Address + ":50000"} {
		assert.True(t, inside.dialled(direct), "%s is reached without a tunnel", direct)
	}
	assert.False(t, inside.dialled("192.0.2.2:22"), "the router's uplink is not used")

	values := s.Read(s.ValuesFile())
	for _, refused := range []struct{ edit, why string }{
		{"management: {pve_node: pve2}", "restarts the management container, in which this command runs"},
		{"management: null", "the management container would be deleted, and this command runs in it"},
		{"router: {dns_servers: [192.0.2.53]}", "restarts the router, which the management container needs"},
	} {
		s.Write(s.ValuesFile(), values)
		s.Edit("private_network: {" + refused.edit + "}")
		assert.Contains(t, inside.deploy(1, "up", "--yes").Output(), refused.why)
	}
	s.Write(s.ValuesFile(), values)
	assert.Contains(t, inside.deploy(1, "destroy", "--yes").Stderr, "nothing was deleted: the management container would be deleted")
	assert.Equal(t, map[string]int{"t-router": 1, "t-management": 1}, containerBoots(s))
	assert.Len(t, s.Report().VMs, 2)
}

// A containerShell runs deploy as it would run in one of the lab's containers:
// without --lab or a proxy, under that container's name and addresses.
type containerShell struct {
	site  *rig.Site
	login *sshLogin
	// names are those of the lab's services, by the address made up for each.
	names   map[string]string
	targets sync.Map
}

// moveInto puts the test's thread, and so each program that it starts, in
// namespaces of their own. Every address is local there, so the only way out is
// our listeners, which carry on through the container's SSH forwarding.
func moveInto(s *rig.Site, login *sshLogin, hostname string, addresses ...string) *containerShell {
	t, access := s.T, s.Lab.Access()
	shell := &containerShell{site: s, login: login, names: map[string]string{}}
	hosts := "127.0.0.1 localhost " + hostname + "\n"
	for address, service := range map[string]string{"203.0.113.1": access.Endpoint, "203.0.113.2": access.FactoryURL} {
		parsed, err := url.Parse(service)
		require.NoError(t, err)
		shell.names[address] = parsed.Hostname()
		hosts += address + " " + parsed.Hostname() + "\n"
	}
	s.Write("hosts", hosts)

	runtime.LockOSThread() // for good, so that the thread ends with the test
	require.NoError(t, syscall.Unshare(syscall.CLONE_NEWNET|syscall.CLONE_NEWUTS|syscall.CLONE_NEWNS))
	require.NoError(t, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	require.NoError(t, syscall.Mount(s.Path("hosts"), "/etc/hosts", "", syscall.MS_BIND, ""))
	require.NoError(t, syscall.Sethostname([]byte(hostname)))
	commands := []string{"link set lo up", "route add local 0.0.0.0/0 dev lo"}
	for _, address := range addresses {
		commands = append(commands, "address add "+address+" dev lo")
	}
	for _, command := range commands {
		result := s.Start(nil, "ip", strings.Fields(command)...).Finish()
		require.Zero(t, result.Code, "ip %s: %s", command, result.Output())
	}

	for _, port := range []int{22, 443, 6443, 8006, 50000} {
		listener, err := net.Listen("tcp4", ":"+strconv.Itoa(port))
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go shell.carry(conn)
			}
		}()
	}
	return shell
}

func (c *containerShell) carry(from net.Conn) {
	defer from.Close()
	target := from.LocalAddr().String()
	c.targets.Store(target, true)
	if host, port, _ := net.SplitHostPort(target); c.names[host] != "" {
		target = net.JoinHostPort(c.names[host], port)
	}
	to, err := c.login.client.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}()
	_, _ = io.Copy(from, to)
}

func (c *containerShell) dialled(address string) bool {
	_, seen := c.targets.Load(address)
	return seen
}

// deploy must end with code.
func (c *containerShell) deploy(code int, args ...string) rig.Result {
	s, access := c.site, c.site.Lab.Access()
	s.T.Helper()
	result := s.Start([]string{
		"PROXMOX_VE_ENDPOINT=" + access.Endpoint, "PROXMOX_VE_API_TOKEN=" + access.Token, "TALOSVE_PROXMOX_CA_FILE=" + access.CAFile,
		"TALOSVE_FACTORY_URL=" + access.FactoryURL, "TALOSVE_CA_FILE=" + access.CAFile,
		"PULUMI_BACKEND_URL=file://" + s.Path(".lab", "state"), "PULUMI_CONFIG_PASSPHRASE=" + s.Read(".lab/passphrase"), "PULUMI_HOME=" + s.Path("pulumi"),
	}, rig.Binary, append(args, "--env", s.Env)...).Finish()
	require.Equal(s.T, code, result.Code, "deploy %v:\n%s", args, result.Output())
	return result
}
