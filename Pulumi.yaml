name: talosve
description: Highly available Talos Linux Kubernetes clusters on Proxmox VE
runtime: go
options:
  refresh: always
plugins:
  providers:
    - name: talosve
      path: ./cmd/pulumi-resource-talosve
