package config

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// MaxConcurrency stays under the 100 streams that a server allows one connection, two of which are watches.
const MaxConcurrency = 64

// Parse is Load for content that came from elsewhere.
func Parse(name string, content []byte) (Config, error) {
	root, err := parseYAML(name, content)
	if err != nil {
		return Config{}, err
	}
	c := Default()
	file := value{file: name, node: root}
	err = file.fields(map[string]setter{
		"owners":              intoWith(&c.Policy.Owners, owners),
		"minAge":              c.setMinAge,
		"overrides":           intoWith(&c.Policy.Overrides, overrides),
		"cleanExits":          intoWith(&c.CleanExits, cleanExits),
		"settleTime":          into(&c.Policy.SettleTime, ParseDuration),
		"namespaces":          optional(c.setNamespaces),
		"selector":            optional(into(&c.Policy.Selector, ParseSelector)),
		"dryRun":              into(&c.DryRun, parseBool),
		"concurrency":         into(&c.Concurrency, parseConcurrency),
		"terminationMessages": into(&c.TerminationMessages, parseBool),
	})
	if err != nil {
		return Config{}, err
	}
	return c, nil
}

func owners(v value) ([]policy.Owner, error) {
	if v.null() {
		return nil, v.errorf("has no value; list the owners, or write [] for none")
	}
	return list(v, parseOwner)
}

// setMinAge leaves the default age to each cause that the file does not name.
func (c *Config) setMinAge(v value) error {
	set, err := ages(v)
	if err != nil {
		return err
	}
	// An other pod becomes unmarked at its node's next boot, which must not shorten the age that was set for it.
	if age, named := set[policy.Other]; named {
		c.Policy.MinAge[policy.Unmarked] = age
	}
	maps.Copy(c.Policy.MinAge, set)
	return nil
}

func (c *Config) setNamespaces(v value) error {
	return v.fields(map[string]setter{
		"include": intoList(&c.Policy.Namespaces.Include, parseGlob),
		"exclude": intoList(&c.Policy.Namespaces.Exclude, parseGlob),
	})
}

// ParseSelector reads a label selector.
func ParseSelector(s string) (labels.Selector, error) {
	selector, err := labels.Parse(s)
	if err != nil {
		return nil, fmt.Errorf("%q is not a label selector such as app=web,tier!=db: %w", s, err)
	}
	return selector, nil
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", s)
}

func parseConcurrency(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 || n > MaxConcurrency {
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d", s, MaxConcurrency)
	}
	return n, nil
}
