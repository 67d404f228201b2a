package stacks

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/talosve/talosve/internal/outdir"
)

// saved is credentials, once they have been written to a private file.
func saved(ctx *pulumi.Context, credentials pulumi.StringOutput, dir, name string) pulumi.Output {
	if ctx.DryRun() {
		return credentials
	}
	return credentials.ApplyT(func(content string) (string, error) {
		if err := writePrivate(dir, name, content); err != nil {
			return "", fmt.Errorf("the cluster is up, but %s could not be written: %w", name, err)
		}
		return content, nil
	})
}

// writePrivate replaces a file whole, in a folder that git ignores wherever it is.
func writePrivate(dir, name, content string) error {
	if err := outdir.Make(dir); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, name+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(content)
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(dir, name))
}
