package linuxguest

import (
	"path"
	"slices"
	"strings"
)

const mirror = "deb.debian.org"

// A debian is a package. Its service is enabled, and started on installation.
type debian struct {
	folders   []string
	conffiles map[string]string
	service   string
}

var archive = map[string]debian{
	"bash-completion": {},
	"ca-certificates": {},
	"curl":            {},
	"procps":          {},
	"dnsmasq":         {folders: []string{"/etc/dnsmasq.d"}, conffiles: map[string]string{dnsmasqFile: ""}, service: "dnsmasq"},
	// Debian leaves this one's service off.
	"nftables": {conffiles: map[string]string{nftablesFile: "flush ruleset\n"}},
	"openssh-server": {
		folders:   []string{"/etc/ssh/sshd_config.d"},
		conffiles: map[string]string{sshdFile: "Include /etc/ssh/sshd_config.d/*.conf\nKbdInteractiveAuthentication no\n"},
		service:   "ssh",
	},
}

func (g *guest) unpackPackage(name string) {
	pkg := archive[name]
	for _, folder := range pkg.folders {
		g.Files.makeFolders(folder)
	}
	for at, text := range pkg.conffiles {
		if g.Files[at] == nil {
			g.Files.makeFolders(path.Dir(at))
			g.Files[at] = &file{Mode: 0o644, Data: []byte(text)}
		}
	}
	if pkg.service != "" {
		g.Enabled[pkg.service] = true
	}
	g.Packages[name] = true
}

func aptGet(p *process) error {
	set, operands, err := p.options(false, "-q", "-y", "-o=", "--allow-releaseinfo-change", "--no-install-recommends")
	switch {
	case err != nil:
		return err
	case slices.Equal(operands, []string{"update"}):
		// A mirror that is out of reach is only a warning.
		if err := p.reachInternet(mirror); err != nil {
			_ = p.failure(0, "W: Failed to fetch http://%s/debian  %v", mirror, err)
		} else {
			p.Indexed = true
		}
		return nil
	case len(operands) > 0 && operands[0] == "install" && set["-y"] != "":
		return p.install(slices.DeleteFunc(operands[1:], func(name string) bool { return p.Packages[name] }))
	}
	return errUsage
}

func (p *process) install(names []string) error {
	for _, name := range names {
		if _, exists := archive[name]; !exists || !p.Indexed {
			return p.failure(100, "E: Unable to locate package %s", name)
		}
		if err := p.reachInternet(mirror); err != nil {
			return p.failure(100, "E: Failed to fetch http://%s/debian  %v", mirror, err)
		}
	}
	for _, name := range names {
		p.unpackPackage(name)
		if service := archive[name].service; service != "" {
			_ = p.startService(service) // its failure does not fail the installation
		}
	}
	return nil
}

// dpkg has nothing to configure, since no installation here stops halfway.
func dpkg(p *process) error {
	if !slices.Equal(p.args, []string{"--configure", "-a"}) {
		return errUsage
	}
	return nil
}

func dpkgQuery(p *process) error {
	set, names, err := p.options(false, "-W", "-f=")
	if err != nil || len(set) != 2 {
		return errUsage
	}
	for _, name := range names {
		if p.Packages[name] {
			p.print("%s", strings.NewReplacer("${db:Status-Status}", "installed", "${Package}", name, `\n`, "\n").Replace(set["-f"]))
		} else {
			err = p.failure(1, "dpkg-query: no packages found matching %s", name)
		}
	}
	return err
}
