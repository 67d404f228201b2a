// Command deploy builds and runs Talos clusters on Proxmox VE from layered YAML.
package main

import (
	"os"

	"github.com/talosve/talosve/internal/cli"
)

func main() { os.Exit(cli.Main()) }
