package linuxguest

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/talosve/talosve/internal/lab/sim"
)

const dnsmasqFile = "/etc/dnsmasq.conf"

// dnsmasqConfig is what dnsmasq read when it started.
type dnsmasqConfig struct {
	// Interfaces are those that it serves; all, if there are none.
	Interfaces []string              `json:"interfaces,omitempty"`
	Names      map[string]netip.Addr `json:"names,omitempty"`
	Reserved   map[string]netip.Addr `json:"reserved,omitempty"`
	First      netip.Addr            `json:"first,omitzero"`
	Last       netip.Addr            `json:"last,omitzero"`
	Router     netip.Addr            `json:"router,omitzero"`
}

func dnsmasq(p *process) error {
	set, operands, err := p.options(false, "--test", "-C=")
	if err != nil || len(set) != 2 || len(operands) > 0 {
		return errUsage
	}
	_, err = p.readDnsmasq(set["-C"])
	return err
}

func (g *guest) dnsmasqDropIns() []string {
	return slices.DeleteFunc(g.Files.glob("/etc/dnsmasq.d/*"), func(name string) bool { return strings.HasSuffix(name, "~") })
}

func (g *guest) readDnsmasq(names ...string) (*dnsmasqConfig, error) {
	config := &dnsmasqConfig{Names: map[string]netip.Addr{}, Reserved: map[string]netip.Addr{}}
	for _, name := range names {
		text, err := g.Files.read(name)
		if err != nil {
			return nil, err
		}
		for _, line := range settings(text) {
			if option, value, _ := strings.Cut(line, "="); !config.set(option, strings.Split(value, ",")) {
				return nil, fmt.Errorf("bad option %q in %s", line, name)
			}
		}
	}
	return config, nil
}

func (c *dnsmasqConfig) set(option string, fields []string) bool {
	address := func(i int) (a netip.Addr) {
		if i < len(fields) {
			a, _ = netip.ParseAddr(fields[i])
		}
		return a
	}
	switch option {
	case "bind-dynamic", "no-hosts", "domain-needed", "dhcp-authoritative", "local":
		return true
	case "interface":
		c.Interfaces = append(c.Interfaces, fields...)
		return true
	case "host-record":
		last := len(fields) - 1
		for _, name := range fields[:last] {
			c.Names[strings.ToLower(name)] = address(last)
		}
		return last > 0 && address(last).IsValid()
	case "dhcp-range":
		c.First, c.Last = address(0), address(1)
		return c.First.Is4() && c.Last.Is4()
	case "dhcp-option":
		if fields[0] == "option:router" {
			c.Router = address(1)
		}
		return address(1).Is4() && (fields[0] == "option:router" || fields[0] == "option:dns-server")
	case "dhcp-host":
		mac, err := net.ParseMAC(fields[0])
		for _, taken := range c.Reserved {
			if taken == address(1) {
				return false
			}
		}
		c.Reserved[mac.String()] = address(1)
		return err == nil && address(1).Is4()
	}
	return false
}

// answers reports whether dnsmasq hears, on a link, what is sent to a UDP port.
func (g *guest) answers(l *link, port uint16) bool {
	c := g.Live.Dnsmasq
	return c != nil && (len(c.Interfaces) == 0 || slices.Contains(c.Interfaces, l.Name)) &&
		g.Live.Tables.accepts("input", packet{in: l.Name, protocol: "udp", to: netip.AddrPortFrom(l.Address.Addr(), port)})
}

// serveDHCP leases on a link whose subnet has the range.
func (g *guest) serveDHCP(l *link) {
	const port = 67
	c := g.Live.Dnsmasq
	if !g.answers(l, port) || !l.Address.Contains(c.First) || !l.Address.Contains(c.Last) {
		g.stopDHCP(l)
		return
	}
	if l.leasing == c {
		return
	}
	scope := sim.Scope{Segment: l.Segment, Subnet: l.Address.Masked(), Gateway: c.Router, First: c.First, Last: c.Last, Leases: c.Reserved}
	if !scope.Gateway.IsValid() {
		scope.Gateway = l.Address.Addr()
	}
	g.all.world.DHCP.SetScope(scope)
	l.leasing = c
}

func (g *guest) stopDHCP(l *link) {
	if l.leasing != nil {
		g.all.world.DHCP.SetScope(sim.Scope{Segment: l.Segment, Subnet: l.Address.Masked(), Off: true})
		l.leasing = nil
	}
}
