// Command talosve is the Pulumi program that plain `pulumi up` runs.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/talosve/talosve/stacks"
)

func main() { pulumi.Run(stacks.Program) }
