package linuxguest

import (
	"fmt"
	"strings"
)

// servicePackages has the package of each service.
var servicePackages = map[string]string{"ssh": "openssh-server", "dnsmasq": "dnsmasq", "nftables": "nftables"}

// boot leaves a service with a bad config stopped.
func (g *guest) boot() {
	g.Live = &live{}
	for _, name := range g.Files.glob("/etc/sysctl.d/*.conf") {
		_ = g.loadSysctls(name)
	}
	for name := range g.Enabled {
		_ = g.startService(name)
	}
}

func (g *guest) startService(name string) (err error) {
	switch name {
	case "ssh":
		g.Live.SSH, err = g.readSSHD()
	case "dnsmasq":
		g.Live.Dnsmasq, err = g.readDnsmasq(append([]string{dnsmasqFile}, g.dnsmasqDropIns()...)...)
	case "nftables":
		err = g.loadRules(nftablesFile)
	}
	return err
}

// stopService leaves sshd's open sessions alone.
func (g *guest) stopService(name string) {
	switch name {
	case "ssh":
		g.Live.SSH = nil
	case "dnsmasq":
		g.Live.Dnsmasq = nil
	case "nftables":
		g.Live.Tables = nil
	}
}

func service(p *process) error {
	if len(p.args) != 2 {
		return errUsage
	}
	return p.control(p.args[1], p.args[0])
}

func systemctl(p *process) error {
	if len(p.args) != 2 {
		return errUsage
	}
	return p.control(p.args[0], p.args[1])
}

func (p *process) control(action, name string) error {
	if !p.Packages[servicePackages[name]] {
		return p.failure(4, "Unit %s.service could not be found.", name)
	}
	active := map[string]bool{"ssh": p.Live.SSH != nil, "dnsmasq": p.Live.Dnsmasq != nil, "nftables": len(p.Live.Tables) > 0}[name]
	switch action {
	case "enable":
		p.Enabled[name] = true
	case "disable":
		delete(p.Enabled, name)
	case "stop":
		p.stopService(name)
	case "status":
		if !active {
			return exit(3)
		}
	case "start", "restart":
		if action == "start" && active {
			break
		}
		if p.stopService(name); p.startService(name) != nil {
			return p.failure(1, "Job for %s.service failed because the control process exited with error code.", name)
		}
	default:
		return errUsage
	}
	return nil
}

func sysctl(p *process) error {
	if len(p.args) != 2 || p.args[0] != "-p" {
		return errUsage
	}
	return p.loadSysctls(p.args[1])
}

func (g *guest) loadSysctls(name string) error {
	text, err := g.Files.read(name)
	for _, line := range settings(text) {
		key, value, _ := strings.Cut(line, "=")
		if strings.TrimSpace(key) != "net.ipv4.ip_forward" {
			return fmt.Errorf("the lab does not simulate %s", key)
		}
		g.Live.Forwarding = strings.TrimSpace(value) == "1"
	}
	return err
}
