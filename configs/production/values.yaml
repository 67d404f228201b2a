# yaml-language-server: $schema=../../docs/values.schema.json
#
# What every cluster of the production environment shares.

pve_cluster:
  name: rack
  nodes: [pve1, pve2, pve3]

cluster:
  talos_version: v1.14.3
  kubernetes_version: v1.37.1

  require_ha: true # values are refused if one lost host would take quorum or the API
  protect: true # destroy is refused until this is false and `up` has run

  # Talos config patches, inline or as paths relative to this file. A cluster's
  # own patches are added to these.
  patches:
    - machine:
        sysctls:
          net.core.somaxconn: "4096"

  node_groups:
    cp:
      cpu: {cores: 4}
      memory: 8192 # MiB
      disk: {size: 64} # GiB
      data_disks:
        storage: {size: 100} # Talos mounts it at /var/mnt/storage
      network_devices:
        nic0: {bridge: vmbr1}
    worker:
      max_unavailable: 1 # how many a rollout takes down at once
      cpu: {cores: 8}
      memory: 32768
      disk: {size: 128}
      data_disks:
        storage: {size: 500}
      network_devices:
        nic0: {bridge: vmbr1}
