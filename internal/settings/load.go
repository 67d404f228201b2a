package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/talosve/talosve/internal/values/diag"
	"github.com/talosve/talosve/internal/values/tree"
)

// ConfigsVariable names the configs folder where no flag can, as under plain pulumi.
const ConfigsVariable = "TALOSVE_CONFIGS"

// ConfigsDir is the configs folder when no flag names one.
func ConfigsDir() string { return cmp.Or(os.Getenv(ConfigsVariable), "configs") }

// Load resolves an environment's settings. The file need not exist, env may be
// empty, and flags may be nil.
func Load(configsDir, env string, flags *pflag.FlagSet) (Settings, error) {
	s := Defaults()
	keys := keysOf(&s)
	v := viper.New()
	if env != "" {
		if err := readFile(v, filepath.Join(configsDir, env), keys); err != nil {
			return Settings{}, err
		}
	}
	if err := resolve(v, keys, flags); err != nil {
		return Settings{}, err
	}
	if _, err := s.Dialer(); err != nil {
		return Settings{}, err
	}
	return s, nil
}

// FromEnvironment returns t with the timeouts that the environment sets.
func (t Timeouts) FromEnvironment() (Timeouts, error) {
	s := Settings{Timeouts: t}
	keys := slices.DeleteFunc(keysOf(&s), func(k key) bool { return !strings.HasPrefix(k.name, "timeouts.") })
	err := resolve(viper.New(), keys, nil)
	return s.Timeouts, err
}

func resolve(v *viper.Viper, keys []key, flags *pflag.FlagSet) error {
	var problems []error
	for _, k := range keys {
		problems = append(problems, v.BindEnv(append([]string{k.name}, k.variables()...)...))
		if flags != nil && k.usage != "" && flags.Lookup(k.flag()) != nil {
			problems = append(problems, v.BindPFlag(k.name, flags.Lookup(k.flag())))
		}
		value := v.GetString(k.name)
		if value == "" {
			continue
		}
		if err := k.field.Set(value); err != nil {
			problems = append(problems, fmt.Errorf("the %s setting (%s) is %q: it %w",
				k.name, strings.Join(k.variables(), ", "), value, err))
		}
	}
	return errors.Join(problems...)
}

// readFile makes the file's entries v's defaults, below flags and variables.
func readFile(v *viper.Viper, dir string, keys []key) error {
	for _, name := range []string{"settings.yaml", "settings.yml"} {
		path := filepath.Join(dir, name)
		file, err := parseFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		var problems []error
		for _, entry := range slices.Sorted(slices.Values(file.AllKeys())) {
			value, err := fileValue(file, entry, dir, keys)
			if err != nil {
				problems = append(problems, fmt.Errorf("%s: %s: %w", path, entry, err))
			} else if value != "" {
				v.SetDefault(entry, value)
			}
		}
		return errors.Join(problems...)
	}
	return nil
}

// parseFile takes the same encodings as the values, and explains bad YAML alike.
func parseFile(path string) (*viper.Viper, error) {
	text, err := tree.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	report := &diag.Report{}
	documents, _ := tree.Parse(text, &diag.Place{File: path}, report)
	if len(documents) > 1 {
		report.Errorf(documents[1].At, "a settings file holds one YAML document; delete the --- above this line")
	}
	if report.Failed() {
		return nil, report.Errors()
	}
	file := viper.New()
	file.SetConfigType("yaml")
	if err := file.ReadConfig(strings.NewReader(tree.Encode(documents...))); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

func fileValue(file *viper.Viper, entry, dir string, keys []key) (string, error) {
	if file.Get(entry) == nil {
		return "", nil
	}
	i := slices.IndexFunc(keys, func(k key) bool { return k.name == entry })
	if i < 0 {
		var known []string
		for _, k := range keys {
			if !k.secret {
				known = append(known, k.name)
			}
		}
		return "", fmt.Errorf("unknown setting; the settings are %s", strings.Join(known, ", "))
	}
	if keys[i].secret {
		return "", fmt.Errorf("a secret does not belong in this file: set %s instead", keys[i].shared)
	}
	if _, isList := file.Get(entry).([]any); isList {
		return "", errors.New("must be one value, not a list")
	}
	value := file.GetString(entry)
	if keys[i].path && value != "" && !filepath.IsAbs(value) {
		value = filepath.Join(dir, value)
	}
	return value, nil
}
