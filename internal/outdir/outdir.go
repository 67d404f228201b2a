// Package outdir makes the folder that credentials and snapshots go to.
package outdir

import (
	"os"
	"path/filepath"
)

// Make creates dir, private and ignored by git, in whichever repository it lies.
// A folder that exists is the user's, and is left as it is.
func Make(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
}
