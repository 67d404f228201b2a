package linuxguest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"path"
)

func tarProgram(p *process) error {
	set, operands, err := p.options(false, "-c", "-x", "-p", "-f=", "-C=", "-T=", "--null", "--no-recursion", "--ignore-failed-read")
	folder := absolute(set["-C"])
	switch {
	case err != nil || len(operands) > 0 || set["-f"] != "-":
	case set["-x"] != "":
		return p.extract(folder)
	case set["-c"] != "" && set["-T"] == "-" && set["--null"] != "" && set["--no-recursion"] != "":
		return p.archive(folder, set["--ignore-failed-read"] != "")
	}
	return errUsage
}

func (p *process) archive(folder string, ignoreMissing bool) error {
	var failed error
	archive := tar.NewWriter(p.stdout)
	for _, name := range p.items() {
		f := p.Files[path.Join(folder, name)]
		if f == nil {
			if err := p.failure(2, "tar: %s: Cannot stat: No such file or directory", name); !ignoreMissing {
				failed = err
			}
			continue
		}
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: f.Mode, Size: int64(len(f.Data))}
		if f.Folder {
			header.Typeflag, header.Name = tar.TypeDir, path.Clean(name)+"/"
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.Data); err != nil {
			return err
		}
	}
	return errors.Join(failed, archive.Close())
}

// extract keeps modes, as tar does for root.
func (p *process) extract(folder string) error {
	for archive := tar.NewReader(bytes.NewReader(p.stdin)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return p.failure(2, "tar: This does not look like a tar archive")
		}
		f := &file{Folder: header.Typeflag == tar.TypeDir, Mode: header.Mode}
		if !f.Folder && header.Typeflag != tar.TypeReg {
			return errors.New("the lab simulates only files and folders")
		}
		if f.Data, err = io.ReadAll(archive); err != nil {
			return p.failure(2, "tar: Unexpected EOF in archive")
		}
		name := path.Join(folder, header.Name)
		p.Files.makeFolders(path.Dir(name))
		if err := p.Files.put(name, f); err != nil {
			return p.failure(2, "tar: %v", err)
		}
	}
}
