# yaml-language-server: $schema=../../../docs/values.schema.json
#
# The stack dev.talos: three control planes and three workers on the LAN.

cluster:
  name: talos-dev
  vip: 192.0.2.100 # the Kubernetes API, held by whichever control plane is up

  # A node is its key: adding or deleting a line adds or removes that node and
  # touches no other. Nodes are spread over the hosts unless pve_node pins one.
  node_groups:
    cp:
      nodes:
        node-1: {ip: 192.0.2.33/24}
        node-2: {ip: 192.0.2.34/24}
        node-3: {ip: 192.0.2.35/24}
    worker:
      labels:
        example.org/Tier: general
      nodes: # any key of the group can be overridden for one node
        node-1: {ip: 192.0.2.36/24}
        node-2: {ip: 192.0.2.37/24, pve_node: pve2, vm_id: 8102}
        node-3: {ip: 192.0.2.38/24, memory: 16384, onboot: false}
