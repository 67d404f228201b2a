package linuxguest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A process is one run of a program.
type process struct {
	*guest
	args           []string
	stdin          []byte
	stdout, stderr io.Writer
}

// exit is an error that is an exit status, and has nothing to print.
type exit int

func (e exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// failure prints a message and gives a status other than the usual 1.
func (p *process) failure(status int, format string, args ...any) error {
	_, _ = fmt.Fprintf(p.stderr, format+"\n", args...)
	return exit(status)
}

func (p *process) print(format string, args ...any) { _, _ = fmt.Fprintf(p.stdout, format, args...) }

var errUsage = errors.New("the lab does not simulate these arguments")

// program returns one of Debian's, and the package that has it unless every
// system does.
func program(name string) (run func(*process) error, pkg string) {
	essential := map[string]func(*process) error{
		"apt-get": aptGet, "cat": cat, "chmod": chmod, "dpkg": dpkg, "dpkg-query": dpkgQuery, "grep": grep,
		"mv": mv, "rm": rm, "service": service, "sha256sum": sha256sum, "stat": stat, "systemctl": systemctl,
		"tar": tarProgram, "test": test, "xargs": xargs,
	}
	switch name {
	case "curl":
		return curl, "curl"
	case "dnsmasq":
		return dnsmasq, "dnsmasq"
	case "nft":
		return nft, "nftables"
	case "sshd":
		return sshd, "openssh-server"
	case "sysctl":
		return sysctl, "procps"
	}
	return essential[name], ""
}

var assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)

// shell runs one simple command, as sshd has root's shell do.
func (g *guest) shell(line string, stdin []byte) (stdout, stderr []byte, status int) {
	g.all.mu.Lock()
	defer g.all.mu.Unlock()
	var out, errs bytes.Buffer
	words, err := split(line)
	for len(words) > 0 && assignment.MatchString(words[0]) {
		words = words[1:]
	}
	switch {
	case g.Live == nil:
		return nil, nil, 255
	case err != nil:
		return nil, fmt.Appendf(nil, "bash: %v\n", err), 2
	case len(words) > 0:
		status = (&process{guest: g, stdin: stdin, stdout: &out, stderr: &errs}).spawn(words)
		g.serve()
		g.all.world.Changed()
	}
	return out.Bytes(), errs.Bytes(), status
}

// spawn runs a program with this process's input and output.
func (p *process) spawn(words []string) int {
	child, name := *p, words[0]
	child.args = words[1:]
	installed := name
	if !strings.Contains(name, "/") {
		installed = path.Join("/usr/local/bin", name)
	}
	f, _ := p.Files.find(installed)
	var err error
	switch run, pkg := program(name); {
	case f != nil && (f.Folder || f.Mode&0o111 == 0):
		err = p.failure(126, "bash: %s: Permission denied", installed)
	case f != nil:
		err = child.standIn(f.Data)
	case run == nil || pkg != "" && !p.Packages[pkg]:
		err = p.failure(127, "bash: %s: command not found", name)
	default:
		err = run(&child)
	}
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exit](err); ok {
		return int(status)
	}
	_ = p.failure(1, "%s: %v", name, err)
	return 1
}

// split cuts a line into words. It refuses what a real shell would give a
// meaning to, other than quotes.
func split(line string) (words []string, _ error) {
	var (
		word   strings.Builder
		quote  rune
		inWord bool
	)
	for _, r := range line + " " {
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			quote, inWord = r, true
		case quote == 0 && (r == ' ' || r == '\t'):
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord = false
		case quote != '\'' && strings.ContainsRune("$`\\", r), quote == 0 && strings.ContainsRune("|&;<>()*?[\n", r),
			quote == 0 && !inWord && strings.ContainsRune("#~", r):
			return nil, fmt.Errorf("the lab's shell runs one plain command, and does not simulate %q", r)
		default:
			word.WriteRune(r)
			inWord = true
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("unexpected EOF while looking for matching %q", quote)
	}
	return words, nil
}

// options parses the arguments. Each of known is an option, with a trailing "="
// if it takes a value. Options end at the first operand if inOrder is set.
func (p *process) options(inOrder bool, known ...string) (set map[string]string, operands []string, _ error) {
	set = map[string]string{}
	for args := slices.Clone(p.args); len(args) > 0; args = args[1:] {
		switch arg := args[0]; {
		case arg == "-" || !strings.HasPrefix(arg, "-") || inOrder && len(operands) > 0:
			operands = append(operands, arg)
		case slices.Contains(known, arg):
			set[arg] = "on"
		case slices.Contains(known, arg+"=") && len(args) > 1:
			set[arg], args = args[1], args[1:]
		case len(arg) > 2 && slices.Contains(known, arg[:2]): // -fsSL
			set[arg[:2]] = "on"
			args = slices.Insert(args, 1, "-"+arg[2:])
		default:
			return nil, nil, fmt.Errorf("the lab does not simulate the option %s", arg)
		}
	}
	return set, operands, nil
}

// items cuts standard input at each NUL.
func (p *process) items() []string {
	return strings.FieldsFunc(string(p.stdin), func(r rune) bool { return r == 0 })
}
