package linuxguest

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

type file struct {
	Folder bool   `json:"folder,omitempty"`
	Mode   int64  `json:"mode"`
	Data   []byte `json:"data,omitempty"`
}

// files is a file system, by clean absolute path. Root owns everything.
type files map[string]*file

// absolute resolves a name as root's shell does.
func absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/root", name)
}

func noSuchFile(name string) error { return fmt.Errorf("%s: No such file or directory", name) }

func (fs files) find(name string) (*file, error) {
	if f := fs[absolute(name)]; f != nil {
		return f, nil
	}
	return nil, noSuchFile(name)
}

func (fs files) read(name string) ([]byte, error) {
	f, err := fs.find(name)
	if err != nil {
		return nil, err
	}
	if f.Folder {
		return nil, fmt.Errorf("%s: Is a directory", name)
	}
	return f.Data, nil
}

// put replaces a file, in a folder that must exist.
func (fs files) put(name string, f *file) error {
	at := absolute(name)
	if parent := fs[path.Dir(at)]; parent == nil || !parent.Folder {
		return noSuchFile(name)
	}
	if old := fs[at]; old != nil && old.Folder && !f.Folder {
		return fmt.Errorf("%s: Is a directory", name)
	}
	fs[at] = f
	return nil
}

func (fs files) makeFolders(folder string) {
	for ; fs[folder] == nil; folder = path.Dir(folder) {
		fs[folder] = &file{Folder: true, Mode: 0o755}
	}
}

// glob returns the files that match, in order.
func (fs files) glob(pattern string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fs)), func(name string) bool {
		matches, _ := path.Match(pattern, name)
		return !matches || fs[name].Folder
	})
}

// settings returns a config file's lines, without comments and blanks.
func settings(text []byte) (lines []string) {
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}
