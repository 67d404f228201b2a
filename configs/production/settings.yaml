# How talosve reaches things, for the production environment. A flag or an
# environment variable overrides a line here. Credentials never go in this
# file: export PROXMOX_VE_API_TOKEN.

# proxmox:
#   endpoint: https://pve1.example.org:8006
#   ca_file: pve-root-ca.pem # relative to this file

# The state holds the cluster's keys. Keep it where the whole team reaches it
# and where it is backed up.
# backend: s3://example-state/talosve
# secrets_provider: hashivault://talosve

# timeouts:
#   boot: 10m
#   ready: 15m
