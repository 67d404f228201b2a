package stacks

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/talosve/talosve/internal/outdir"
)

// saved is credentials, once they have been written to a private file.
func saved(ctx *pulumi.Context, credentials pulumi.StringOutput, dir, name string) pulumi.Output {
	if ctx.DryRun() {
		return credentials
	}
	return credentials.ApplyT(func(content string) (string, error) {
		if err := outdir.WritePrivate(dir, name, content); err != nil {
			return "", fmt.Errorf("the cluster is up, but %s could not be written: %w", name, err)
		}
		return content, nil
	})
}
