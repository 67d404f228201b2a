package spec

import "net/netip"

// PrivateNetwork is an isolated bridge on every host.
type PrivateNetwork struct {
	Bridge string `json:"bridge"`
	// Ports are the host NICs that join the bridge across hosts.
	Ports []string `json:"ports,omitempty"`
}

// Container is what the router and the management host have in common.
type Container struct {
	// Host and ID pin the container. Left empty, they are chosen once and kept.
	Host      string `json:"host,omitempty"`
	ID        int    `json:"id,omitempty"`
	Datastore string `json:"datastore,omitempty"`

	// Inside faces the nodes and Uplink the outside. A management host may
	// have either one alone.
	Inside Link `json:"inside,omitzero"`
	Uplink Link `json:"uplink,omitzero"`

	// SSHKeys may log in as root.
	SSHKeys []string `json:"sshKeys,omitempty"`
	// DNSServers are the container's resolvers; the host's unless set.
	DNSServers []netip.Addr `json:"dnsServers,omitempty"`
}

// Link attaches a container to a bridge.
type Link struct {
	Bridge  string       `json:"bridge,omitempty"`
	VLAN    int          `json:"vlan,omitempty"`
	Address netip.Prefix `json:"address,omitzero"`
	Gateway netip.Addr   `json:"gateway,omitzero"`
}

// Router gives the private network NAT, DNS and DHCP.
type Router struct {
	Container

	// DHCP is the range that the router leases from. Zero serves no DHCP.
	DHCP     AddressRange `json:"dhcp,omitzero"`
	Forwards []Forward    `json:"forwards,omitempty"`
}

// AddressRange includes both its ends.
type AddressRange struct {
	First netip.Addr `json:"first"`
	Last  netip.Addr `json:"last"`
}

// Forward lets one port of the router's uplink through to the private network.
type Forward struct {
	Name string `json:"name"`
	// Protocol is tcp or udp.
	Protocol string         `json:"protocol,omitempty"`
	Port     uint16         `json:"port"`
	To       netip.AddrPort `json:"to"`
}

// Management is a container with talosctl and kubectl, ready to use.
type Management struct {
	Container
}
