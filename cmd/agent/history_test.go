package main

import (
	"strings"
	"testing"
)

const exampleJournal = "../../examples/journal.jsonl"

func TestHistoryTakesNamesAsItsTableAndKubectlGiveThem(t *testing.T) {
	for name, found := range map[string]bool{
		"orders": true, "shop/orders": true, "Deployment/orders": true, "deployment/orders": true, "deploy/orders": true, "deployments.apps/orders": true,
		"sts/db": true, "pod/db-0": true, "edge/orders": false, "StatefulSet/orders": false, "deploy/db": false,
	} {
		r := nodesweep(t, "", "history", "-f", exampleJournal, name)
		if strings.HasPrefix(r.stdout, "WHEN") != found || (r.status == 0) != found || strings.Contains(r.stdout, "UID") {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestHistoryFailsOnlyOnWhatItShows(t *testing.T) {
	for args, want := range map[string]int{
		"--last": 0, "--fail-on unclean,crash --node node-1": 0, "--fail-on unclean": 1, "--fail-on crash --node node-2": 0,
		"--fail-on unclean --node node-3": 0, "--fail-on unclean --fail-on crash --node node-3": 1, "--fail-on dirty": 2, "--fail-on=": 2,
	} {
		if r := nodesweep(t, "", append([]string{"history", "-f", exampleJournal}, strings.Fields(args)...)...); r.status != want {
			t.Errorf("%s: %+v", args, r)
		}
	}
}
