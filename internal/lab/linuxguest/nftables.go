package linuxguest

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const nftablesFile = "/etc/nftables.conf"

// A ruleset has the base chains of each table, by its family and name.
type ruleset map[string][]chain

type chain struct {
	Hook  string `json:"hook"`
	Drops bool   `json:"drops,omitempty"`
	Rules []rule `json:"rules,omitempty"`
}

type rule struct {
	// Matches has the values that each selector, such as "tcp dport", may have.
	Matches map[string][]string `json:"matches,omitempty"`
	// Verdict is accept, drop, masquerade or dnat.
	Verdict string         `json:"verdict"`
	To      netip.AddrPort `json:"to,omitzero"`
}

// A packet is the first of a connection. Its replies are taken to pass.
type packet struct {
	in, out, protocol string
	from              netip.Addr
	to                netip.AddrPort
	translated        bool
}

func nft(p *process) error {
	switch command := strings.Join(p.args, " "); {
	case len(p.args) == 2 && p.args[0] == "-f":
		return p.loadRules(p.args[1])
	case command == "flush ruleset":
		p.Live.Tables = nil
	case len(p.args) == 4 && strings.HasPrefix(command, "list table "):
		if _, loaded := p.Live.Tables[p.args[2]+" "+p.args[3]]; !loaded {
			return p.failure(1, "Error: No such file or directory")
		}
	default:
		return errUsage
	}
	return nil
}

var (
	defineLine = regexp.MustCompile(`^define (\w+) = (.+)$`)
	tableLine  = regexp.MustCompile(`^(delete )?table ((?:inet|ip) \w+)( \{)?$`)
	chainLine  = regexp.MustCompile(`^chain \w+ \{$`)
	hookLine   = regexp.MustCompile(`^type (?:filter|nat) hook (input|forward|prerouting|postrouting) priority \w+;(?: policy (accept|drop);)?$`)
	variable   = regexp.MustCompile(`\$\w+`)
	matchWords = regexp.MustCompile(`^(iifname|oifname|ip [sd]addr|(?:tcp|udp) dport|ct state|ct status) (\{[^}]+\}|\S+) `)
)

// loadRules reads a statement from each line. All of a file takes effect, or none.
func (g *guest) loadRules(name string) error {
	text, err := g.Files.read(name)
	if err != nil {
		return err
	}
	tables, defined := ruleset{}, map[string]string{}
	maps.Copy(tables, g.Live.Tables)
	var (
		table string
		open  *chain
	)
	for _, written := range settings(text) {
		line, understood := strings.Join(strings.Fields(written), " "), true
		line = variable.ReplaceAllStringFunc(line, func(name string) string {
			understood = understood && defined[name] != ""
			return defined[name]
		})
		define, declaration, hook := defineLine.FindStringSubmatch(line), tableLine.FindStringSubmatch(line), hookLine.FindStringSubmatch(line)
		switch {
		case open != nil && line == "}":
			tables[table], open = append(slices.Clone(tables[table]), *open), nil
		case open != nil && hook != nil:
			open.Hook, open.Drops = hook[1], hook[2] == "drop"
		case open != nil:
			r, ok := parseRule(line)
			open.Rules, understood = append(open.Rules, r), understood && ok
		case table != "" && line == "}":
			table = ""
		case table != "":
			open, understood = &chain{}, chainLine.MatchString(line)
		case line == "flush ruleset":
			clear(tables)
		case define != nil:
			defined["$"+define[1]] = define[2]
		case declaration != nil && declaration[1] != "":
			_, understood = tables[declaration[2]]
			delete(tables, declaration[2])
		case declaration != nil:
			tables[declaration[2]] = slices.Clone(tables[declaration[2]])
			if declaration[3] != "" {
				table = declaration[2]
			}
		default:
			understood = false
		}
		if !understood {
			return fmt.Errorf("%s: Error: cannot process %q", name, written)
		}
	}
	if table != "" {
		return fmt.Errorf("%s: Error: syntax error, unexpected end of file", name)
	}
	g.Live.Tables = tables
	return nil
}

func parseRule(line string) (r rule, ok bool) {
	r.Matches = map[string][]string{}
	for match := matchWords.FindStringSubmatch(line); match != nil; match = matchWords.FindStringSubmatch(line) {
		r.Matches[match[1]] = strings.FieldsFunc(match[2], func(c rune) bool { return strings.ContainsRune(`{}", `, c) })
		line = line[len(match[0]):]
	}
	if target, translates := strings.CutPrefix(line, "dnat ip to "); translates {
		to, err := netip.ParseAddrPort(target)
		r.Verdict, r.To = "dnat", to
		return r, err == nil
	}
	r.Verdict = line
	return r, line == "accept" || line == "drop" || line == "masquerade"
}

func (r rule) matches(p packet) bool {
	within := func(value string, address netip.Addr) bool {
		subnet, err := netip.ParsePrefix(value)
		return err == nil && subnet.Contains(address) || value == address.String()
	}
	for selector, values := range r.Matches {
		if !slices.ContainsFunc(values, func(value string) bool {
			switch selector {
			case "iifname":
				return value == p.in
			case "oifname":
				return value == p.out
			case "ip saddr":
				return within(value, p.from)
			case "ip daddr":
				return within(value, p.to.Addr())
			case "ct state":
				return value == "new"
			case "ct status":
				return value == "dnat" && p.translated
			}
			return selector == p.protocol+" dport" && value == strconv.Itoa(int(p.to.Port()))
		}) {
			return false
		}
	}
	return true
}

// verdicts has, for each chain on a hook, the rule or the policy that decides.
func (rs ruleset) verdicts(hook string, p packet) (decided []rule) {
	for _, table := range slices.Sorted(maps.Keys(rs)) {
		for _, c := range rs[table] {
			if c.Hook != hook {
				continue
			}
			if i := slices.IndexFunc(c.Rules, func(r rule) bool { return r.matches(p) }); i >= 0 {
				decided = append(decided, c.Rules[i])
			} else if c.Drops {
				decided = append(decided, rule{Verdict: "drop"})
			}
		}
	}
	return decided
}

func (rs ruleset) decides(hook, verdict string, p packet) (rule, bool) {
	for _, r := range rs.verdicts(hook, p) {
		if r.Verdict == verdict {
			return r, true
		}
	}
	return rule{}, false
}

func (rs ruleset) accepts(hook string, p packet) bool {
	_, dropped := rs.decides(hook, "drop", p)
	return !dropped
}

// tcpPorts are those that some rule names.
func (rs ruleset) tcpPorts() (ports []uint16) {
	for _, c := range slices.Concat(slices.Collect(maps.Values(rs))...) {
		for _, r := range c.Rules {
			for _, value := range r.Matches["tcp dport"] {
				if port, err := strconv.ParseUint(value, 10, 16); err == nil {
					ports = append(ports, uint16(port))
				}
			}
		}
	}
	return ports
}
