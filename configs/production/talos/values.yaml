# yaml-language-server: $schema=../../../docs/values.schema.json
#
# The stack production.talos: five nodes on a network of their own, behind a
# router container, and a management container to operate them from.

cluster:
  name: talos
  vip: 10.10.50.5
  cert_sans: [k8s.example.org] # further names that clients reach the API by

  default_gateway: 10.10.50.1
  dns_servers: [10.10.50.1]
  dhcp_range: 10.10.50.50-10.10.50.150 # fixed addresses stay outside it

  # count makes the nodes 1, 2, 3..., and each takes the address in its place.
  # To remove one from the middle, write the group as `nodes` first.
  node_groups:
    cp:
      count: 3
      ipv4_addresses: [10.10.50.11/24, 10.10.50.12/24, 10.10.50.13/24]
    worker:
      count: 2
      ipv4_addresses: [10.10.50.21/24, 10.10.50.22/24]

private_network:
  bridge: vmbr1 # made on each host that lacks it
  ports: [eno2] # the spare NIC that carries the bridge between hosts
  uplink: {bridge: vmbr0, gateway: 192.0.2.1}
  router: # gives the nodes NAT, DNS and DHCP
    ip: 10.10.50.1/24
    uplink_ip: 192.0.2.2/24
  management: # has talosctl and kubectl set up for this cluster
    ip: 10.10.50.10/24
    uplink_ip: 192.0.2.3/24
    ssh_keys: [] # add your public key to log in as root
