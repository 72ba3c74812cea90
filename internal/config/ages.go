package config

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// ages reads one age for every cause, or some by name.
func ages(v value) (policy.Ages, error) {
	if v.node.Kind == yaml.MappingNode {
		return agesByCause(v)
	}
	age, err := scalar(v, ParseAge)
	if err != nil {
		return nil, err
	}
	all := policy.Ages{}
	for _, cause := range policy.Causes() {
		all[cause] = age
	}
	return all, nil
}

func agesByCause(v value) (policy.Ages, error) {
	named := policy.Ages{}
	setters := map[string]setter{}
	for _, cause := range policy.Causes() {
		setters[string(cause)] = func(v value) (err error) {
			named[cause], err = scalar(v, ParseAge)
			return err
		}
	}
	err := v.fields(setters)
	return named, err
}

func overrides(v value) ([]policy.Override, error) {
	return entries(v, "match and minAge", override)
}

func override(v value) (policy.Override, error) {
	var o policy.Override
	err := v.fields(map[string]setter{
		"match":  intoMatch(&o),
		"minAge": intoWith(&o.MinAge, ages),
	})
	if err != nil {
		return o, err
	}
	if !v.has("match") || len(o.MinAge) == 0 {
		return o, v.errorf("an override needs both match and minAge")
	}
	return o, nil
}

// intoMatch stores an override's conditions.
func intoMatch(o *policy.Override) setter {
	conditions := map[string]setter{
		"namespaces": filled(intoList(&o.Namespaces.Include, parseGlob)),
		"owners":     filled(intoList(&o.Owners, parseOwner)),
		"phase":      into(&o.Phase, parsePhase),
		"selector":   filled(into(&o.Selector, ParseSelector)),
	}
	return filled(func(v value) error { return v.fields(conditions) })
}

// filled refuses a condition with nothing in it. A template that came out empty would match every pod.
func filled(set setter) setter {
	return func(v value) error {
		if v.empty() {
			return v.errorf("is empty; say which pods it is for, or leave it out")
		}
		return set(v)
	}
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
		texts = append(texts, "{"+formatOverride(o)+"}")
	}
	return fmt.Sprint(texts)
}

// formatOverride lists the conditions and the ages that are set.
func formatOverride(o policy.Override) string {
	var parts []string
	if o.Namespaces.Include != nil {
		parts = append(parts, fmt.Sprintf("namespaces: %v", o.Namespaces.Include))
	}
	if o.Owners != nil {
		parts = append(parts, fmt.Sprintf("owners: %v", o.Owners))
	}
	if o.Phase != "" {
		parts = append(parts, "phase: "+o.Phase)
	}
	if o.Selector != nil {
		parts = append(parts, "selector: "+o.Selector.String())
	}
	for _, cause := range policy.Causes() {
		if age, set := o.MinAge[cause]; set {
			parts = append(parts, fmt.Sprintf("%s: %s", cause, FormatAge(age)))
		}
	}
	return strings.Join(parts, ", ")
}
