package sim_test

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/internal/lab/sim"
)

var (
	lan  = sim.Segment{Bridge: "vmbr0"}
	addr = netip.MustParseAddr("192.0.2.10")
)

func echo(c net.Conn) { _, _ = io.Copy(c, c) }

func TestConnections(t *testing.T) {
	w := sim.NewWorld(sim.Profile{}, nil)
	_, err := w.Net.Dial(t.Context(), "tcp", "192.0.2.10:7")
	require.ErrorIs(t, err, syscall.EHOSTUNREACH)

	address := w.Net.Claim(sim.Claim{Segment: lan, Addr: addr})
	_, err = w.Net.Dial(t.Context(), "tcp", "192.0.2.10:7")
	require.ErrorIs(t, err, syscall.ECONNREFUSED)

	address.Serve(7, echo)
	c, err := w.Net.Dial(t.Context(), "tcp", "192.0.2.10:7")
	require.NoError(t, err)
	sent := bytes.Repeat([]byte("0123456789"), 200_000)
	go func() { _, _ = io.Copy(c, bytes.NewBuffer(sent)) }()
	got := make([]byte, len(sent))
	_, err = io.ReadFull(c, got)
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent, got))

	require.NoError(t, c.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err = c.Read(got)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	address.Release()
	_, err = c.Read(got)
	require.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestReach(t *testing.T) {
	w := sim.NewWorld(sim.Profile{}, nil)
	w.Net.Claim(sim.Claim{Segment: lan, Addr: addr}).Serve(7, echo)
	for reach, want := range map[sim.Reach][2]bool{sim.Routed: {true, true}, sim.Private: {false, true}, sim.Isolated: {false, false}} {
		w.Net.SetReach(lan, reach)
		_, outside := w.Net.Dial(t.Context(), "tcp", "192.0.2.10:7")
		_, inside := w.Net.DialFrom(t.Context(), []sim.Segment{lan}, addr.Next(), "192.0.2.10:7")
		require.Equal(t, want, [2]bool{outside == nil, inside == nil}, reach)
	}
}

func TestFirewallRules(t *testing.T) {
	prefixes := func(text string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(text)} }
	rules := []sim.FirewallRule{
		{Ports: [][2]uint16{{7, 9}}, Subnets: prefixes("10.0.0.0/8"), Except: prefixes("10.9.0.0/16")},
		{Ports: [][2]uint16{{9, 9}}, Subnets: prefixes("10.1.0.0/16")},
	}
	// Whether the source gets in with Block, and without.
	for to, want := range map[string][2]bool{
		"10.2.0.1:7": {true, true}, "10.9.0.1:7": {false, false}, "10.2.0.1:9": {true, false}, "10.2.0.1:10": {false, true},
	} {
		p := netip.MustParseAddrPort(to)
		admits := func(block bool) bool { return sim.Firewall{Block: block, Rules: rules}.Admits(p.Addr(), p.Port()) }
		require.Equal(t, want, [2]bool{admits(true), admits(false)}, to)
	}

	w := sim.NewWorld(sim.Profile{}, nil)
	address := w.Net.Claim(sim.Claim{Segment: lan, Addr: netip.MustParseAddr("10.2.0.5")})
	address.Serve(7, echo)
	address.SetFirewall(sim.Firewall{Block: true, Rules: rules}, netip.MustParsePrefix("10.2.0.5/22"))
	c, err := w.Net.Dial(t.Context(), "tcp", "10.2.0.5:7")
	require.NoError(t, err)
	require.Equal(t, "10.2.3.254:49152", c.LocalAddr().String())
	_, err = w.Net.DialFrom(t.Context(), []sim.Segment{lan}, addr, "10.2.0.5:7")
	require.ErrorIs(t, err, syscall.ETIMEDOUT)
}

func TestAnAddressHeldTwiceIsAViolation(t *testing.T) {
	w := sim.NewWorld(sim.Profile{}, nil)
	w.Net.Claim(sim.Claim{Segment: lan, Addr: addr, Owner: "a"})
	w.Net.Claim(sim.Claim{Segment: sim.Segment{Bridge: "vmbr0", VLAN: 5}, Addr: addr, Owner: "b"})
	require.Empty(t, w.Referee.Violations())
	w.Net.Claim(sim.Claim{Segment: lan, Addr: addr, Owner: "c"})
	require.Equal(t, "duplicate-address: c: took 192.0.2.10 on vmbr0, which a holds", w.Referee.Violations()[0].String())
}

func TestLeasesAreStableAndAvoidStaticAddresses(t *testing.T) {
	w := sim.NewWorld(sim.Profile{}, nil)
	w.DHCP.Reserve(netip.MustParseAddr("198.51.100.254"))
	lease := func(segment sim.Segment, mac string) string {
		l, ok := w.DHCP.Lease(segment, mac)
		require.True(t, ok)
		return l.Address.String()
	}
	require.Equal(t, "198.51.100.253/24", lease(lan, "02:00:00:00:00:0A"))
	require.Equal(t, "198.51.100.252/24", lease(lan, "02:00:00:00:00:0b"))
	require.Equal(t, "198.51.100.253/24", lease(lan, "02:00:00:00:00:0a"))
	require.Equal(t, "198.51.101.254/24", lease(sim.Segment{Bridge: "vmbr1"}, "02:00:00:00:00:0c"))
}

func TestAFaultWaitsForACallThatItFits(t *testing.T) {
	var faults sim.Faults
	faults.Inject(sim.Fault{Effect: sim.IDRace, Nth: 2})
	create := sim.Call{API: sim.Proxmox, Name: "POST /nodes/pve/qemu", Write: true}
	var effects []sim.Effect
	for _, call := range []sim.Call{create, {API: sim.Talos}, create, create} {
		effects = append(effects, faults.Enter(call))
	}
	require.Equal(t, []sim.Effect{"", "", sim.IDRace, ""}, effects)
	require.Equal(t, [3]int{4, 3, 1}, [3]int{faults.Calls(), faults.Calls(sim.Proxmox), faults.Hits()})
}
