package linuxguest

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// The layouts of the two release sites. Every version is taken to exist.
var (
	talosRelease      = regexp.MustCompile(`^https://github\.com/siderolabs/talos/releases/download/(v\d+\.\d+\.\d+[-.\w]*)/(talosctl-linux-a(?:md|rm)64|sha256sum\.txt)$`)
	kubernetesRelease = regexp.MustCompile(`^https://dl\.k8s\.io/release/(v\d+\.\d+\.\d+[-.\w]*)/bin/linux/(a(?:md|rm)64)/kubectl(\.sha256)?$`)
)

const standInFormat = "stand-in for %s %s on %s\n"

func standIn(name, version, architecture string) []byte {
	return fmt.Appendf(nil, standInFormat, name, version, architecture)
}

// published returns nil for a URL that has nothing.
func published(address string) (content []byte) {
	if match := kubernetesRelease.FindStringSubmatch(address); match != nil {
		if content = standIn("kubectl", match[1], match[2]); match[3] != "" {
			content = fmt.Appendf(nil, "%x", sha256.Sum256(content))
		}
	}
	if match := talosRelease.FindStringSubmatch(address); match != nil {
		if architecture, ok := strings.CutPrefix(match[2], "talosctl-linux-"); ok {
			return standIn("talosctl", match[1], architecture)
		}
		for _, architecture := range []string{"arm64", "amd64"} {
			content = fmt.Appendf(content, "%x  talosctl-linux-%s\n", sha256.Sum256(standIn("talosctl", match[1], architecture)), architecture)
		}
	}
	return content
}

func curl(p *process) error {
	set, operands, err := p.options(false, "-q", "-f", "-s", "-S", "-L", "--retry=", "--connect-timeout=", "-K=")
	if err != nil || len(operands) > 0 || set["-K"] != "-" || set["-f"] == "" {
		return errUsage
	}
	config := map[string]string{}
	for _, line := range settings(p.stdin) {
		key, quoted, _ := strings.Cut(line, " = ")
		if config[key], err = strconv.Unquote(quoted); err != nil || key != "url" && key != "output" {
			return errUsage
		}
	}
	address, err := url.Parse(config["url"])
	if err != nil || address.Host == "" {
		return p.failure(3, "curl: (3) URL using bad/illegal format or missing URL")
	}
	if err := p.reachInternet(address.Hostname()); err != nil {
		return p.failure(7, "curl: (7) %v", err)
	}
	content := published(config["url"])
	switch {
	case !p.Packages["ca-certificates"]:
		return p.failure(77, "curl: (77) error setting certificate file: /etc/ssl/certs/ca-certificates.crt")
	case content == nil:
		return p.failure(22, "curl: (22) The requested URL returned error: 404")
	case set["-L"] == "":
		content = nil // both sites redirect
	}
	if config["output"] != "" {
		return p.Files.put(config["output"], &file{Mode: 0o644, Data: content})
	}
	p.print("%s", content)
	return nil
}

// standIn runs a downloaded program, which only knows what it is.
func (p *process) standIn(binary []byte) error {
	var name, version, architecture string
	if _, err := fmt.Sscanf(string(binary), standInFormat, &name, &version, &architecture); err != nil || architecture != "amd64" {
		return p.failure(126, "bash: cannot execute binary file: Exec format error")
	}
	switch strings.Join(p.args, " ") {
	case "version --client":
		p.print("%s %s\n", name, version)
	case "completion bash":
		p.print("complete -o default -F __start_%s %s\n", name, name)
	default:
		return errUsage
	}
	return nil
}
