package config

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Flags are the settings that a command line can give. They win over the file.
type Flags struct {
	minAge, atLeast ageFlag
	dryRun          dryRunFlag
}

// RegisterAges adds --min-age and --min-age-at-least.
func (f *Flags) RegisterAges(set *pflag.FlagSet) {
	set.Var(&f.minAge, "min-age", "how long every pod stays after it ends: a `duration` such as 1h; a cause set to never stays so")
	set.Var(&f.atLeast, "min-age-at-least", "lengthen every shorter age to this `duration`, and shorten none")
}

// RegisterDryRun adds --dry-run.
func (f *Flags) RegisterDryRun(set *pflag.FlagSet) {
	flag := set.VarPF(&f.dryRun, "dry-run", "", "log what would be deleted, and write nothing to the cluster")
	flag.NoOptDefVal = "true"
}

// Apply returns the configuration with the flags that were given.
func (f *Flags) Apply(c Config) Config {
	if f.minAge.text != "" {
		c.Policy = c.Policy.WithMinAge(f.minAge.age)
	}
	if f.atLeast.text != "" {
		c.Policy = c.Policy.WithMinAgeAtLeast(f.atLeast.age)
	}
	if f.dryRun.set {
		c.DryRun = f.dryRun.on
	}
	return c
}

type ageFlag struct {
	text string
	age  time.Duration
}

func (a *ageFlag) String() string { return a.text }
func (*ageFlag) Type() string     { return "duration" }

// Set lets an empty value through, so that it is refused in the same words as any other flag's.
func (a *ageFlag) Set(text string) (err error) {
	a.text = text
	if text == "" {
		return nil
	}
	a.age, err = ParseAge(text)
	return err
}

// dryRunFlag is a boolean that also takes kubectl's words.
type dryRunFlag struct{ set, on bool }

func (d *dryRunFlag) String() string { return strconv.FormatBool(d.on) }
func (*dryRunFlag) Type() string     { return "bool" }
func (*dryRunFlag) IsBoolFlag() bool { return true }

func (d *dryRunFlag) Set(text string) error {
	on, err := parseDryRun(text)
	if err != nil {
		return err
	}
	d.set = true
	d.on = on
	return nil
}

func parseDryRun(text string) (bool, error) {
	switch text {
	case "client":
		return true, nil
	case "none":
		return false, nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("write --dry-run or --dry-run=client; a dry run sends the server no delete")
	}
	return on, nil
}

// blankFlag names a flag that was given with no value, if any was. An unset shell variable must not widen a
// command to another policy, node or cluster.
func blankFlag(set *pflag.FlagSet) (name string) {
	set.Visit(func(f *pflag.Flag) {
		values := []string{strings.TrimSpace(f.Value.String())}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		mayBeBlank := f.Name == "listen" || f.Name == "log-level"
		if slices.Contains(values, "") && !mayBeBlank {
			name = f.Name
		}
	})
	return name
}
