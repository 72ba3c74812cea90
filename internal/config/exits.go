package config

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

func cleanExits(v value) (all []record.CleanExit, err error) {
	if v.null() {
		return nil, nil
	}
	if v.node.Kind != yaml.SequenceNode || len(v.node.Content) > maxOverrides {
		return nil, v.errorf("expected a list of at most 1,000 entries, each with match and codes")
	}
	for _, node := range v.node.Content {
		var e record.CleanExit
		entry, matched := v.at("", node), false
		err := entry.fields(map[string]func(value) error{
			"match": func(v value) error { matched = true; return match(v, &e.Match) },
			"codes": func(v value) (err error) { e.Codes, err = list(v, parseExitCode); return err },
		})
		if err != nil {
			return nil, err
		}
		if !matched || len(e.Codes) == 0 {
			return nil, entry.errorf("an entry needs both match and codes")
		}
		all = append(all, e)
	}
	return all, nil
}

func parseExitCode(s string) (int32, error) {
	code, err := strconv.ParseUint(s, 10, 8)
	if err != nil {
		return 0, fmt.Errorf("%q is not an exit code from 0 to 255", s)
	}
	return int32(code), nil
}

func formatCleanExits(all []record.CleanExit) string {
	var texts []string
	for _, e := range all {
		texts = append(texts, fmt.Sprintf("%s, codes: %v}", strings.TrimSuffix(formatOverrides([]policy.Override{e.Match})[1:], "}]"), e.Codes))
	}
	return fmt.Sprint(texts)
}
