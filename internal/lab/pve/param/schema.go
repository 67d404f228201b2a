// Package param checks Proxmox API parameters the way Proxmox does.
package param

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Schema is the parameters of each endpoint, by path template and method.
type Schema map[string]map[string]Set

// Set is the parameters of an endpoint, or the keys of a property string. A
// name such as net[n] stands for net0, net1 and so on.
type Set map[string]*Rule

// Errors says what is wrong with each parameter.
type Errors map[string]string

func (e Errors) Error() string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(e)) {
		lines = append(lines, name+": "+e[name])
	}
	return strings.Join(lines, "; ")
}

// Unknown is the complaint about a parameter that the endpoint does not have.
const Unknown = "property is not defined in schema and the schema does not allow additional properties"

// slots is how many of each numbered device there can be.
var slots = map[string]int{
	"net": 32, "ipconfig": 32, "ide": 4, "sata": 6, "scsi": 31, "virtio": 16, "hostpci": 16, "serial": 4,
	"parallel": 3, "usb": 14, "numa": 8, "virtiofs": 10, "unused": 256, "mp": 256, "dev": 256,
}

// Match finds the template of an unescaped path, and the values of its variables.
func (s Schema) Match(path string) (template string, vars map[string]string, ok bool) {
	segments := strings.Split(strings.TrimSuffix(path, "/"), "/")
	for candidate := range s {
		// A brace sorts after every letter, so a literal beats a variable.
		if template != "" && candidate > template {
			continue
		}
		if found, matches := match(candidate, segments); matches {
			template, vars = candidate, found
		}
	}
	return template, vars, template != ""
}

func match(template string, segments []string) (map[string]string, bool) {
	var vars map[string]string
	i := 0
	for part := range strings.SplitSeq(template, "/") {
		if i == len(segments) {
			return nil, false
		}
		value := segments[i]
		i++
		if part == "{volume}" { // the one variable that may hold slashes
			value, i = strings.Join(segments[i-1:], "/"), len(segments)
		}
		if strings.HasPrefix(part, "{") && value != "" {
			if vars == nil {
				vars = map[string]string{}
			}
			vars[strings.Trim(part, "{}")] = value
		} else if part != value {
			return nil, false
		}
	}
	return vars, i == len(segments)
}

// Rule finds the rule for a parameter, or nil.
func (s Set) Rule(name string) *Rule {
	if rule := s[name]; rule != nil && !strings.HasSuffix(name, "]") {
		return rule
	}
	stem := strings.TrimRight(name, "0123456789")
	n, err := strconv.Atoi(name[len(stem):])
	if err != nil || n >= cmp.Or(slots[stem], 256) || stem+strconv.Itoa(n) != name {
		return nil
	}
	return s[stem+"[n]"]
}

// Check returns nil when params, the path's variables included, are valid.
func (s Set) Check(params url.Values) Errors {
	errs := Errors{}
	for name, rule := range s {
		if rule.Required && !params.Has(name) && !strings.HasSuffix(name, "]") {
			errs[name] = "property is missing and it is not optional"
		}
	}
	for name, values := range params {
		rule := s.Rule(name)
		switch {
		case rule == nil:
			errs[name] = Unknown
		case rule.Requires != "" && !params.Has(rule.Requires):
			errs[rule.Requires] = fmt.Sprintf("missing property - '%s' requires this property", name)
		default:
			if err := rule.checkAll(values); err != nil {
				errs[name] = err.Error()
			}
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return errs
}

// Properties reads a property string such as virtio=MAC,bridge=vmbr0. Aliases
// and the default key are resolved, and booleans become 0 or 1.
func (s Set) Properties(text string) (map[string]string, error) {
	found := url.Values{}
	for part := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		key, value, keyed := strings.Cut(part, "=")
		if !keyed {
			if key, value = s.defaultKey(), part; key == "" {
				return nil, errors.New("value without key, but schema does not define a default key")
			}
		}
		if key == "" || value == "" {
			return nil, errors.New("missing key in comma-separated list property")
		}
		if rule := s[key]; rule != nil && rule.Alias != "" {
			if rule.KeyAlias != "" {
				found.Add(rule.KeyAlias, key)
			}
			key = rule.Alias
		}
		if rule := s[key]; rule != nil && rule.Type == "boolean" {
			value = cmp.Or(booleanWords[strings.ToLower(value)], value)
		}
		found.Add(key, value)
	}
	properties := map[string]string{}
	for key, values := range found {
		if len(values) > 1 {
			return nil, fmt.Errorf("duplicate key in comma-separated list property: %s", key)
		}
		properties[key] = values[0]
	}
	if errs := s.Check(found); errs != nil {
		return nil, fmt.Errorf("format error\n%w", errs)
	}
	return properties, nil
}

var booleanWords = map[string]string{"on": "1", "yes": "1", "true": "1", "off": "0", "no": "0", "false": "0"}

func (s Set) defaultKey() string {
	for name, rule := range s {
		if rule.DefaultKey {
			return name
		}
	}
	return ""
}
