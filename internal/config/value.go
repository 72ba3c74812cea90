package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// value is a place in the file, which knows how to name itself in an error.
type value struct {
	file string
	key  string
	node *yaml.Node
}

func (v value) errorf(format string, args ...any) error {
	problem := fmt.Errorf(format, args...)
	if v.key == "" {
		return fmt.Errorf("%s:%d: %w", v.file, v.node.Line, problem)
	}
	return fmt.Errorf("%s:%d: %s: %w", v.file, v.node.Line, v.key, problem)
}

func (v value) null() bool { return v.node.ShortTag() == "!!null" }

// empty is true of no value, of blank text, and of a list or a map with nothing in it.
func (v value) empty() bool {
	if v.null() {
		return true
	}
	return len(v.node.Content) == 0 && strings.TrimSpace(v.node.Value) == ""
}

// has is true if the value, which must be a map, sets the key.
func (v value) has(key string) bool {
	for pair := range slices.Chunk(v.node.Content, 2) {
		if pair[0].Value == key {
			return true
		}
	}
	return false
}

// A setter reads a value and stores it.
type setter func(value) error

// visit refuses a YAML tag. Unquoted, the selector "!keep" is a tag on nothing and "! keep" a tag on its opposite.
func (v value) visit(set setter) error {
	if v.node.Style&yaml.TaggedStyle != 0 {
		return v.errorf("starts with !, so it needs quotes")
	}
	return set(v)
}

// at is the value one level down. An entry of a list has no key of its own.
func (v value) at(key string, node *yaml.Node) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	fullKey := strings.Trim(v.key+"."+key, ".")
	return value{file: v.file, key: fullKey, node: node}
}

// fields gives each value of a map to the setter of its key.
func (v value) fields(setters map[string]setter) error {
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
		if err := v.at(name, pair[1]).visit(set); err != nil {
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
	parsed, err = parse(strings.TrimSpace(v.node.Value))
	if err != nil {
		return parsed, v.errorf("%w", err)
	}
	return parsed, nil
}

// into stores one value.
func into[T any](target *T, parse func(string) (T, error)) setter {
	return func(v value) (err error) {
		*target, err = scalar(v, parse)
		return err
	}
}

// intoList stores a list of values.
func intoList[T any](target *[]T, parse func(string) (T, error)) setter {
	return func(v value) (err error) {
		*target, err = list(v, parse)
		return err
	}
}

// intoWith stores what has a reader of its own.
func intoWith[T any](target *T, read func(value) (T, error)) setter {
	return func(v value) (err error) {
		*target, err = read(v)
		return err
	}
}

// optional lets a key stand with no value, which changes nothing.
func optional(set setter) setter {
	return func(v value) error {
		if v.null() {
			return nil
		}
		return set(v)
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
		var item T
		if err := v.at("", node).visit(into(&item, parse)); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// maxOverrides bounds the work of one verdict.
const maxOverrides = 1000

// entries reads a list of maps, each of which needs the named keys.
func entries[T any](v value, keys string, read func(value) (T, error)) ([]T, error) {
	if v.null() {
		return nil, nil
	}
	if v.node.Kind != yaml.SequenceNode || len(v.node.Content) > maxOverrides {
		return nil, v.errorf("expected a list of at most 1,000 entries, each with %s", keys)
	}
	var all []T
	for _, node := range v.node.Content {
		entry, err := read(v.at("", node))
		if err != nil {
			return nil, err
		}
		all = append(all, entry)
	}
	return all, nil
}
