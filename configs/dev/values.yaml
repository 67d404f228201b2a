# yaml-language-server: $schema=../../docs/values.schema.json
#
# What every cluster of the dev environment shares. A cluster's own folder is
# laid over this file; `deploy values --env dev --explain` shows the result.

pve_cluster:
  name: rack # the nodes' region label; each node's host is its zone
  nodes: [pve1, pve2, pve3]
  datastore: local-lvm # holds the VMs' disks
  image_datastore: local # holds the Talos image; needs the content type "import"

cluster:
  # Raise either version by one minor at a time, and `up` rolls it out.
  talos_version: v1.13.9
  kubernetes_version: v1.34.3

  default_gateway: 192.0.2.1
  dns_servers: [192.0.2.1]

  image:
    extensions: [siderolabs/qemu-guest-agent]

  # The size of each kind of node. The clusters say how many there are.
  node_groups:
    cp: # this name makes it a group of control planes
      cpu: {cores: 2}
      memory: 4096 # MiB, or with a unit: 4Gi
      disk: {size: 32} # GiB
      network_devices:
        nic0: {bridge: vmbr0}
    worker:
      cpu: {cores: 4}
      memory: 8192
      disk: {size: 64}
      network_devices:
        nic0: {bridge: vmbr0}
