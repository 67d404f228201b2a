package linuxguest

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const ipForward = "/proc/sys/net/ipv4/ip_forward"

// read also knows the one file in /proc that a router has use for.
func (g *guest) read(name string) ([]byte, error) {
	switch {
	case name != ipForward:
		return g.Files.read(name)
	case g.Live.Forwarding:
		return []byte("1\n"), nil
	}
	return []byte("0\n"), nil
}

func (p *process) eachFile(use func(name string, data []byte)) error {
	_, names, err := p.options(false)
	for _, name := range names {
		data, err := p.read(name)
		if err != nil {
			return err
		}
		use(name, data)
	}
	return err
}

func cat(p *process) error {
	return p.eachFile(func(_ string, data []byte) { p.print("%s", data) })
}

func sha256sum(p *process) error {
	return p.eachFile(func(name string, data []byte) { p.print("%x  %s\n", sha256.Sum256(data), name) })
}

func grep(p *process) error {
	set, operands, err := p.options(false, "-q", "-x")
	if err != nil || len(set) != 2 || len(operands) != 2 {
		return errUsage
	}
	data, err := p.read(operands[1])
	if err != nil {
		return p.failure(2, "grep: %v", err)
	}
	if !slices.Contains(strings.Split(string(data), "\n"), operands[0]) {
		return exit(1)
	}
	return nil
}

func stat(p *process) error {
	set, names, err := p.options(false, "-c=")
	if err != nil || set["-c"] == "" {
		return errUsage
	}
	for _, name := range names {
		f, err := p.Files.find(name)
		if err != nil {
			return err
		}
		p.print("%s\n", strings.NewReplacer("%a", strconv.FormatInt(f.Mode, 8), "%n", name).Replace(set["-c"]))
	}
	return nil
}

func test(p *process) error {
	if len(p.args) != 2 || p.args[0] != "-e" && p.args[0] != "-x" {
		return errUsage
	}
	if f, _ := p.Files.find(p.args[1]); f == nil || p.args[0] == "-x" && f.Mode&0o111 == 0 {
		return exit(1)
	}
	return nil
}

func chmod(p *process) error {
	if len(p.args) < 2 {
		return errUsage
	}
	mode, err := strconv.ParseUint(p.args[0], 8, 12)
	if err != nil {
		return errUsage
	}
	for _, name := range p.args[1:] {
		f, err := p.Files.find(name)
		if err != nil {
			return err
		}
		f.Mode = int64(mode)
	}
	return nil
}

func mv(p *process) error {
	_, names, err := p.options(false, "-f")
	if err != nil || len(names) != 2 {
		return errUsage
	}
	from, to := absolute(names[0]), absolute(names[1])
	if _, err := p.Files.read(from); err != nil {
		return err
	}
	if from == to {
		return fmt.Errorf("'%s' and '%s' are the same file", names[0], names[1])
	}
	if err := p.Files.put(to, p.Files[from]); err != nil {
		return err
	}
	delete(p.Files, from)
	return nil
}

func rm(p *process) error {
	set, names, err := p.options(false, "-f")
	for _, name := range names {
		if _, err := p.Files.read(name); err != nil && (set["-f"] == "" || p.Files[absolute(name)] != nil) {
			return err
		}
		delete(p.Files, absolute(name))
	}
	return err
}

func xargs(p *process) error {
	set, command, err := p.options(true, "-0", "-I=")
	if err != nil || set["-0"] == "" || len(command) == 0 {
		return errUsage
	}
	runs := [][]string{slices.Concat(command, p.items())}
	if marker := set["-I"]; marker != "" {
		runs = nil
		for _, item := range p.items() {
			words := slices.Clone(command)
			for i := 1; i < len(words); i++ {
				words[i] = strings.ReplaceAll(words[i], marker, item)
			}
			runs = append(runs, words)
		}
	}
	p.stdin = nil
	for _, words := range runs {
		if status := p.spawn(words); status >= 126 {
			return exit(status)
		} else if status != 0 {
			err = exit(123)
		}
	}
	return err
}
