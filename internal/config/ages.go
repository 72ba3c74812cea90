package config

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// maxOverrides bounds the work of one verdict.
const maxOverrides = 1000

// ages reads one age for every cause, or some by name.
func ages(v value) (policy.Ages, error) {
	read := policy.Ages{}
	fields := map[string]func(value) error{}
	for _, cause := range policy.Causes() {
		fields[string(cause)] = func(v value) (err error) {
			read[cause], err = scalar(v, ParseAge)
			return err
		}
	}
	if v.node.Kind != yaml.MappingNode {
		age, err := scalar(v, ParseAge)
		for _, cause := range policy.Causes() {
			read[cause] = age
		}
		return read, err
	}
	return read, v.fields(fields)
}

func overrides(v value) (all []policy.Override, err error) {
	if v.null() {
		return nil, nil
	}
	if v.node.Kind != yaml.SequenceNode || len(v.node.Content) > maxOverrides {
		return nil, v.errorf("expected a list of at most 1,000 entries, each with match and minAge")
	}
	for _, node := range v.node.Content {
		var o policy.Override
		entry, matched := v.at("", node), false
		err := entry.fields(map[string]func(value) error{
			"match":  func(v value) error { matched = true; return match(v, &o) },
			"minAge": func(v value) (err error) { o.MinAge, err = ages(v); return err },
		})
		if err != nil {
			return nil, err
		}
		if !matched || len(o.MinAge) == 0 {
			return nil, entry.errorf("an override needs both match and minAge")
		}
		all = append(all, o)
	}
	return all, nil
}

// match refuses a condition with nothing in it. A template that came out empty would match every pod.
func match(v value, o *policy.Override) error {
	filled := func(read func(value) error) func(value) error {
		return func(v value) error {
			if v.null() || len(v.node.Content) == 0 && strings.TrimSpace(v.node.Value) == "" {
				return v.errorf("is empty; say which pods it is for, or leave it out")
			}
			return read(v)
		}
	}
	return filled(func(v value) error {
		return v.fields(map[string]func(value) error{
			"namespaces": filled(func(v value) error {
				globs, err := list(v, parseGlob)
				o.Namespaces = policy.Namespaces{Include: globs}
				return err
			}),
			"owners":   filled(func(v value) (err error) { o.Owners, err = list(v, parseOwner); return err }),
			"phase":    into(&o.Phase, parsePhase),
			"selector": filled(into(&o.Selector, ParseSelector)),
		})
	})(v)
}

func parsePhase(s string) (string, error) {
	if s != "Succeeded" && s != "Failed" {
		return "", fmt.Errorf("%q is not a phase that a pod ends in; write Succeeded, which kubectl shows as Completed, or Failed", s)
	}
	return s, nil
}

func formatOverrides(all []policy.Override) string {
	var texts []string
	for _, o := range all {
		var parts []string
		add := func(set bool, key string, value any) {
			if set {
				parts = append(parts, fmt.Sprintf("%s: %v", key, value))
			}
		}
		add(o.Namespaces.Include != nil, "namespaces", o.Namespaces.Include)
		add(o.Owners != nil, "owners", o.Owners)
		add(o.Phase != "", "phase", o.Phase)
		add(o.Selector != nil, "selector", o.Selector)
		for _, cause := range policy.Causes() {
			age, set := o.MinAge[cause]
			add(set, string(cause), FormatAge(age))
		}
		texts = append(texts, "{"+strings.Join(parts, ", ")+"}")
	}
	return fmt.Sprint(texts)
}
