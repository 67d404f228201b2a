package sim

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// Lease is a DHCP server's answer.
type Lease struct {
	Address    netip.Prefix
	Gateway    netip.Addr
	DNSServers []netip.Addr
}

// Scope is the DHCP service of one segment.
type Scope struct {
	Segment Segment `json:"segment"`
	// Off means that nobody answers there.
	Off     bool         `json:"off,omitempty"`
	Subnet  netip.Prefix `json:"subnet,omitzero"`
	Gateway netip.Addr   `json:"gateway,omitzero"`
	// First and Last bound the leases. Without them they come from the top of
	// the subnet, away from the addresses that people pick.
	First netip.Addr `json:"first,omitzero"`
	Last  netip.Addr `json:"last,omitzero"`
	// Leases are by MAC, in lower case. They never expire.
	Leases map[string]netip.Addr `json:"leases,omitempty"`
}

// DHCP is the DHCP service of every segment.
type DHCP struct {
	mu       sync.Mutex
	scopes   []*Scope
	reserved map[netip.Addr]bool
	changed  func()
}

// SetScope replaces a segment's service. Earlier leases stay, unless the new
// scope has another for that MAC or they lie outside its subnet.
func (d *DHCP) SetScope(scope Scope) {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.changed()
	leases := map[string]netip.Addr{}
	if old := d.scope(scope.Segment); old != nil {
		maps.Copy(leases, old.Leases)
		maps.DeleteFunc(leases, func(_ string, a netip.Addr) bool { return !scope.Off && !scope.Subnet.Contains(a) })
		d.scopes = slices.DeleteFunc(d.scopes, func(s *Scope) bool { return s == old })
	}
	maps.Copy(leases, scope.Leases)
	scope.Leases = leases
	d.scopes = append(d.scopes, &scope)
}

// Scopes returns a copy of every segment's service.
func (d *DHCP) Scopes() []Scope {
	d.mu.Lock()
	defer d.mu.Unlock()
	scopes := make([]Scope, len(d.scopes))
	for i, scope := range d.scopes {
		scopes[i] = *scope
		scopes[i].Leases = maps.Clone(scope.Leases)
	}
	return scopes
}

// Reserve keeps static addresses out of new leases.
func (d *DHCP) Reserve(addrs ...netip.Addr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reserved == nil {
		d.reserved = map[netip.Addr]bool{}
	}
	for _, addr := range addrs {
		d.reserved[addr] = true
	}
}

// Lease asks for an address, and always gives a MAC the same one. A segment
// without a scope gets the next free /24 from 198.51.100.0 onward.
func (d *DHCP) Lease(segment Segment, mac string) (Lease, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	scope := d.scope(segment)
	if scope == nil {
		scope = d.newScope(segment)
	}
	if scope.Off {
		return Lease{}, false
	}
	mac = strings.ToLower(mac)
	addr, ok := scope.Leases[mac]
	if !ok {
		if addr, ok = d.free(scope); !ok {
			return Lease{}, false
		}
		scope.Leases[mac] = addr
		d.changed()
	}
	lease := Lease{Address: netip.PrefixFrom(addr, scope.Subnet.Bits()), Gateway: scope.Gateway}
	if scope.Gateway.IsValid() {
		lease.DNSServers = []netip.Addr{scope.Gateway}
	}
	return lease, true
}

func (d *DHCP) scope(segment Segment) *Scope {
	for _, scope := range d.scopes {
		if scope.Segment == segment {
			return scope
		}
	}
	return nil
}

func (d *DHCP) newScope(segment Segment) *Scope {
	scope := &Scope{Segment: segment, Off: true, Leases: map[string]netip.Addr{}}
	for third := 100; third < 256 && scope.Off; third++ {
		scope.Subnet = netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 51, byte(third), 0}), 24)
		scope.Off = slices.ContainsFunc(d.scopes, func(s *Scope) bool { return s.Subnet.Overlaps(scope.Subnet) })
	}
	scope.Gateway = scope.Subnet.Addr().Next()
	d.scopes = append(d.scopes, scope)
	return scope
}

func (d *DHCP) free(scope *Scope) (netip.Addr, bool) {
	// Segments that share a subnet must not share a lease.
	taken := map[netip.Addr]bool{scope.Gateway: true}
	for _, other := range d.scopes {
		for _, addr := range other.Leases {
			taken[addr] = true
		}
	}
	first, last := scope.First, scope.Last
	if !first.IsValid() || !last.IsValid() {
		first, last = scope.Subnet.Masked().Addr().Next(), broadcast(scope.Subnet).Prev()
	}
	for addr := last; addr.IsValid() && addr.Compare(first) >= 0; addr = addr.Prev() {
		if !taken[addr] && !d.reserved[addr] {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

func broadcast(subnet netip.Prefix) netip.Addr {
	octets := subnet.Addr().AsSlice()
	for bit := max(subnet.Bits(), 0); bit < len(octets)*8; bit++ {
		octets[bit/8] |= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(octets)
	return addr
}
