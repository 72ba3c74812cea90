package config

import (
	"fmt"
	"strconv"

	"github.com/nodesweep/nodesweep/internal/history/notes"
)

func cleanExits(v value) ([]notes.CleanExit, error) {
	return entries(v, "match and codes", cleanExit)
}

func cleanExit(v value) (notes.CleanExit, error) {
	var e notes.CleanExit
	err := v.fields(map[string]setter{
		"match": intoMatch(&e.Match),
		"codes": intoList(&e.Codes, parseExitCode),
	})
	if err != nil {
		return e, err
	}
	if !v.has("match") || len(e.Codes) == 0 {
		return e, v.errorf("an entry needs both match and codes")
	}
	return e, nil
}

func parseExitCode(s string) (int32, error) {
	code, err := strconv.ParseUint(s, 10, 8)
	if err != nil {
		return 0, fmt.Errorf("%q is not an exit code from 0 to 255", s)
	}
	return int32(code), nil
}

func formatCleanExits(all []notes.CleanExit) string {
	var texts []string
	for _, e := range all {
		texts = append(texts, fmt.Sprintf("{%s, codes: %v}", formatOverride(e.Match), e.Codes))
	}
	return fmt.Sprint(texts)
}
