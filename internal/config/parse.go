package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// MaxConcurrency stays under the 100 streams that a server allows one connection, two of which are watches.
const MaxConcurrency = 64

var errEmpty = errors.New("the file is empty; write {} to return to the defaults")

func parse(name string, content []byte) (Config, error) {
	root, err := document(name, content)
	if err != nil {
		return Config{}, err
	}
	c := Default()
	p := &c.Policy
	err = value{file: name, node: root}.fields(map[string]func(value) error{
		"owners": func(v value) (err error) {
			if v.null() {
				return v.errorf("has no value; list the owners, or write [] for none")
			}
			p.Owners, err = list(v, parseOwner)
			return err
		},
		"minAge":     func(v value) error { return minAge(v, p) },
		"settleTime": into(&p.SettleTime, parseDuration),
		"namespaces": func(v value) error {
			if v.null() {
				return nil
			}
			return v.fields(map[string]func(value) error{
				"include": func(v value) (err error) { p.Namespaces.Include, err = list(v, parseGlob); return err },
				"exclude": func(v value) (err error) { p.Namespaces.Exclude, err = list(v, parseGlob); return err },
			})
		},
		"selector": func(v value) error {
			// Unquoted, "!keep" is a YAML tag on an empty value, which would select every pod.
			if v.node.Style&yaml.TaggedStyle != 0 {
				return v.errorf("starts with !, so it needs quotes")
			}
			if v.null() {
				return nil
			}
			return into(&p.Selector, parseSelector)(v)
		},
		"dryRun":      into(&c.DryRun, parseBool),
		"concurrency": into(&c.Concurrency, parseConcurrency),
	})
	if err != nil {
		return Config{}, err
	}
	return c, nil
}

// document returns the file's one YAML document.
func document(name string, content []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fmt.Errorf("%s: %w", name, errEmpty)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			place := regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`).ReplaceAllString(err.Error(), "$1: not valid YAML: $2")
			return nil, fmt.Errorf("%s:%s; indent with spaces, and quote a value that starts with * or !", name, strings.TrimPrefix(place, ":"))
		case doc.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second YAML document; put every key in one", name, doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

func minAge(v value, p *policy.Policy) error {
	fields := map[string]func(value) error{}
	for _, cause := range policy.Causes() {
		fields[string(cause)] = func(v value) (err error) {
			p.MinAge[cause], err = scalar(v, ParseAge)
			return err
		}
	}
	if v.node.Kind == yaml.MappingNode {
		return v.fields(fields)
	}
	for _, set := range fields {
		if err := set(v); err != nil {
			return err
		}
	}
	return nil
}

func parseSelector(s string) (labels.Selector, error) {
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

// value is a place in the file, which knows how to name itself in an error.
type value struct {
	file, key string
	node      *yaml.Node
}

func (v value) errorf(format string, args ...any) error {
	if v.key == "" {
		return fmt.Errorf("%s:%d: %w", v.file, v.node.Line, fmt.Errorf(format, args...))
	}
	return fmt.Errorf("%s:%d: %s: %w", v.file, v.node.Line, v.key, fmt.Errorf(format, args...))
}

func (v value) null() bool { return v.node.ShortTag() == "!!null" }

func (v value) at(key string, node *yaml.Node) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{v.file, strings.Trim(v.key+"."+key, "."), node}
}

func (v value) fields(setters map[string]func(value) error) error {
	known := slices.Sorted(maps.Keys(setters))
	if v.node.Kind != yaml.MappingNode {
		return v.errorf("expected key: value lines; the keys are %s", strings.Join(known, ", "))
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		name := pair[0].Value
		key := v.at(name, pair[0])
		set, ok := setters[name]
		if !ok {
			return key.errorf("unknown key; %s", suggestKey(name, known))
		}
		if line, duplicate := seen[name]; duplicate {
			return key.errorf("duplicate key, already set on line %d; keep one", line)
		}
		seen[name] = pair[0].Line
		if err := set(v.at(name, pair[1])); err != nil {
			return err
		}
	}
	return nil
}

func scalar[T any](v value, parse func(string) (T, error)) (parsed T, err error) {
	if v.node.Kind != yaml.ScalarNode {
		return parsed, v.errorf("expected one value, not a list or a map")
	}
	if v.null() {
		return parsed, v.errorf("has no value; give one, or leave it out")
	}
	if parsed, err = parse(strings.TrimSpace(v.node.Value)); err != nil {
		return parsed, v.errorf("%w", err)
	}
	return parsed, nil
}

func into[T any](target *T, parse func(string) (T, error)) func(value) error {
	return func(v value) (err error) {
		*target, err = scalar(v, parse)
		return err
	}
}

func list[T any](v value, parse func(string) (T, error)) ([]T, error) {
	if v.null() {
		return nil, nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return nil, v.errorf("expected a list; write [%s]", v.node.Value)
	}
	var items []T
	for _, node := range v.node.Content {
		item, err := scalar(v.at("", node), parse)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
