package linuxguest

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

const (
	sshdFile       = "/etc/ssh/sshd_config"
	defaultHostKey = "/etc/ssh/ssh_host_ed25519_key"
	authorizedKeys = "/root/.ssh/authorized_keys"
)

// sshdConfig is what sshd read when it started.
type sshdConfig struct {
	HostKey    []byte `json:"hostKey"`
	RootByKey  bool   `json:"rootByKey"`
	Forwarding bool   `json:"forwarding"`
}

// sshdKeywords has the values that each keyword takes, its default first. Root
// has no password, so those about passwords change nothing.
var sshdKeywords = map[string][]string{
	"permitrootlogin":              {"prohibit-password", "yes", "no"},
	"pubkeyauthentication":         {"yes", "no"},
	"allowtcpforwarding":           {"yes", "local", "remote", "no"},
	"authenticationmethods":        {"any", "publickey"},
	"passwordauthentication":       {"yes", "no"},
	"kbdinteractiveauthentication": {"yes", "no"},
}

func newHostKey() []byte {
	// Neither call fails with the system's randomness and an Ed25519 key.
	_, key, _ := ed25519.GenerateKey(nil)
	block, _ := ssh.MarshalPrivateKey(key, "")
	return pem.EncodeToMemory(block)
}

func sshd(p *process) error {
	if !slices.Equal(p.args, []string{"-t"}) {
		return errUsage
	}
	_, err := p.readSSHD()
	return err
}

func (g *guest) readSSHD() (*sshdConfig, error) {
	text, err := g.Files.read(sshdFile)
	if err != nil {
		return nil, err
	}
	var lines, hostKeys []string
	for _, line := range settings(text) {
		pattern, includes := strings.CutPrefix(line, "Include ")
		if !includes {
			lines = append(lines, line)
			continue
		}
		for _, name := range g.Files.glob(pattern) {
			lines = append(lines, settings(g.Files[name].Data)...)
		}
	}
	first := map[string]string{}
	for _, line := range lines {
		keyword, value, _ := strings.Cut(line, " ")
		switch keyword = strings.ToLower(keyword); {
		case keyword == "hostkey":
			hostKeys = append(hostKeys, value)
		case !slices.Contains(sshdKeywords[keyword], value):
			return nil, fmt.Errorf("bad configuration option: %s", line)
		case first[keyword] == "":
			first[keyword] = value
		}
	}
	if hostKeys == nil {
		hostKeys = []string{defaultHostKey}
	}
	for _, name := range hostKeys {
		// A key that others may read is ignored.
		if f := g.Files[name]; f != nil && f.Mode&0o077 == 0 {
			if _, err := ssh.ParsePrivateKey(f.Data); err == nil {
				return &sshdConfig{
					HostKey: f.Data, RootByKey: first["permitrootlogin"] != "no" && first["pubkeyauthentication"] != "no",
					Forwarding: first["allowtcpforwarding"] != "no" && first["allowtcpforwarding"] != "remote",
				}, nil
			}
		}
	}
	return nil, errors.New("no hostkeys available -- exiting")
}

// authorizes reads authorized_keys at each login, and distrusts one that others may write.
func (g *guest) authorizes(key ssh.PublicKey) bool {
	g.all.mu.Lock()
	defer g.all.mu.Unlock()
	for _, name := range []string{"/root", "/root/.ssh", authorizedKeys} {
		if f := g.Files[name]; f == nil || f.Mode&0o022 != 0 {
			return false
		}
	}
	for rest := g.Files[authorizedKeys].Data; ; {
		listed, _, _, next, err := ssh.ParseAuthorizedKey(rest)
		if err != nil {
			return false
		}
		if bytes.Equal(listed.Marshal(), key.Marshal()) {
			return true
		}
		rest = next
	}
}
