// Package config reads, validates and reloads the configuration file.
package config

import (
	"fmt"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Config is everything that the file can set.
type Config struct {
	Policy              policy.Policy
	DryRun              bool
	Concurrency         int
	TerminationMessages bool
	CleanExits          []notes.CleanExit
}

// Default is the configuration with no file.
func Default() Config {
	return Config{Policy: policy.Default(), Concurrency: 8, TerminationMessages: true}
}

// ForNotes is the settings that shape a record, and no verdict.
func (c Config) ForNotes() notes.Config {
	return notes.Config{Policy: c.Policy, NoText: !c.TerminationMessages, CleanExits: c.CleanExits}
}

// Load reads a file.
func Load(path string) (Config, error) {
	content, err := read(path)
	if err != nil {
		return Config{}, err
	}
	return Parse(path, content)
}

// Setting is one key and its value, as the file would spell them.
type Setting struct{ Key, Value string }

// Settings lists every key.
func (c Config) Settings() []Setting {
	p := c.Policy
	settings := []Setting{{"owners", fmt.Sprint(p.Owners)}}
	for _, cause := range policy.Causes() {
		settings = append(settings, Setting{"minAge." + string(cause), FormatAge(p.MinAge[cause])})
	}
	selector := ""
	if p.Selector != nil {
		selector = p.Selector.String()
	}
	return append(settings,
		Setting{"overrides", formatOverrides(p.Overrides)},
		Setting{"settleTime", FormatAge(p.SettleTime)},
		Setting{"namespaces.include", fmt.Sprint(p.Namespaces.Include)},
		Setting{"namespaces.exclude", fmt.Sprint(p.Namespaces.Exclude)},
		Setting{"selector", fmt.Sprintf("%q", selector)},
		Setting{"dryRun", fmt.Sprint(c.DryRun)},
		Setting{"concurrency", fmt.Sprint(c.Concurrency)},
		Setting{"terminationMessages", fmt.Sprint(c.TerminationMessages)},
		Setting{"cleanExits", formatCleanExits(c.CleanExits)},
	)
}

// Changes lists what differs from an earlier configuration, as "key: old -> new".
func (c Config) Changes(from Config) []string {
	var changes []string
	before := from.Settings()
	for i, s := range c.Settings() {
		if s != before[i] {
			changes = append(changes, fmt.Sprintf("%s: %s -> %s", s.Key, before[i].Value, s.Value))
		}
	}
	return changes
}
