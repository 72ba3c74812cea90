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
	if v.key == "" {
		return fmt.Errorf("%s:%d: %w", v.file, v.node.Line, fmt.Errorf(format, args...))
	}
	return fmt.Errorf("%s:%d: %s: %w", v.file, v.node.Line, v.key, fmt.Errorf(format, args...))
}

func (v value) null() bool { return v.node.ShortTag() == "!!null" }

// visit refuses a YAML tag. Unquoted, the selector "!keep" is a tag on nothing and "! keep" a tag on its opposite.
func (v value) visit(read func(value) error) error {
	if v.node.Style&yaml.TaggedStyle != 0 {
		return v.errorf("starts with !, so it needs quotes")
	}
	return read(v)
}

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
		var item T
		if err := v.at("", node).visit(into(&item, parse)); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
