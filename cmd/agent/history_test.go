package main

import (
	"fmt"
	"strings"
	"testing"
)

const exampleJournal = "../../examples/journal.jsonl"

func TestHistoryTakesNamesAsItsTableAndKubectlGiveThem(t *testing.T) {
	for name, found := range map[string]bool{
		"orders": true, "shop/orders": true, "Deployment/orders": true, "deployment/orders": true, "deploy/orders": true, "deployments.apps/orders": true,
		"sts/db": true, "cronjob/backup": true, "job/backup-29457175": true, "backup-29457175": true, "job/backup": false, "pod/db-0": true, "edge/orders": false, "StatefulSet/orders": false, "deploy/db": false,
	} {
		r := nodesweep(t, "", "history", "-f", exampleJournal, name)
		if strings.Contains(r.stdout, "WHEN") != found || (r.status == 0) != found || strings.Contains(r.stdout, "UID") {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestHistoryFailsOnlyOnWhatItShows(t *testing.T) {
	for args, want := range map[string]int{
		"--last": 0, "--fail-on outage": 1, "--fail-on outage web": 0, "--fail-on outage -n infra": 0, "--summary --fail-on outage": 1, "--fail-on unclean,crash --node node-1": 0, "--fail-on unclean": 1, "--fail-on crash --node node-2": 0,
		"--fail-on unclean --node node-3": 0, "--fail-on unclean --fail-on crash --node node-3": 1, "--fail-on dirty": 2, "--fail-on=": 2,
		"--fail-on outage=10m": 0, "--fail-on outage=9m": 1, "--fail-on outage=soon": 2, "--fail-on crash=1m": 2,
		"--fail-on outage=9m,outage=10m": 1, "--fail-on outage=10m --fail-on outage": 1, "--fail-on outage -n shpo": 1, "--fail-on unclean -n shpo": 1,
		"--fail-on crash --since 2026-01-05": 0, "--fail-on crash --since 2026-01-04T03:00:00Z": 1, "--since tomorrow": 2,
	} {
		if r := nodesweep(t, "", append([]string{"history", "-f", exampleJournal}, strings.Fields(args)...)...); r.status != want {
			t.Errorf("%s: %+v", args, r)
		}
	}
}

func TestFailOnGivesEveryReasonOnce(t *testing.T) {
	r := nodesweep(t, "", "history", "-f", exampleJournal, "--fail-on", "outage=1m,unclean,crash,outage=2m")
	for _, word := range []string{"outage", "unclean", "crash"} {
		if strings.Count(r.stderr, "--fail-on "+word) != 1 {
			t.Errorf("%s: %s", word, r.stderr)
		}
	}
}

func TestOutageStandsInOneRowOfItsReboot(t *testing.T) {
	const refused = `{"v":4,"ts":"2026-01-03T09:01:11Z","msg":"pod ended","node":"node-2","bootID":"2257989f-ef82-4c88-b6ce-d90a71d2af72",` +
		`"namespace":"shop","pod":"db-1","uid":"u","workload":"StatefulSet/db","seen":"node-back","phase":"Failed","outcome":"never-started"}`
	r := nodesweep(t, refused, "history", "-f", exampleJournal, "-f", "-", "sts/db")
	if !strings.Contains(r.stdout, "never-started") || strings.Count(r.stdout, "1m24s") != 1 {
		t.Error(r.stdout)
	}
}

func TestYAMLIsRefusedWithTheWayOut(t *testing.T) {
	saved := nodesweep(t, "", "history", "-f", exampleJournal, "-o", "yaml").stdout
	if r := nodesweep(t, saved, "history", "-f", "-"); r.status != 2 || !strings.Contains(r.stderr, "history -o json") {
		t.Errorf("%+v", r)
	}
}

func TestHistoryPointsOnlyToLastLinesThatWereSaved(t *testing.T) {
	const line = `{"v":2,"ts":"2026-01-01T00:00:00Z","msg":"pod ended","node":"n","bootID":"b","pod":"p","uid":"u","seen":"node-back",` +
		`"phase":"Failed","outcome":"failed","container":"app","containers":[{"name":"app","exitCode":139%s}]}`
	for saved, want := range map[string]bool{"": false, `,"lastLines":["oops"]`: true} {
		if r := nodesweep(t, fmt.Sprintf(line, saved), "history", "-f", "-"); strings.Contains(r.stdout, "Its last lines") != want {
			t.Errorf("%+v", r)
		}
	}
}

func TestWhatCannotBeKnownPassesNoCheck(t *testing.T) {
	const log = `{"level":"info","ts":"2026-01-01T00:00:00Z","msg":"node booted","node":"n","bootID":"b","firstBoot":true,"kind":"unknown","gap":"no-journal"}`
	const lostItsPod = `{"v":4,"ts":"2026-01-01T00:00:00Z","msg":"node booted","node":"n","bootID":"b","previousBootID":"a","kind":"graceful","ended":1}`
	for want, c := range map[string][2]string{"downtime needs the journal": {log, "outage"}, "the journal has lost records of 1 reboot": {lostItsPod, "unclean"}} {
		if r := nodesweep(t, c[0], "history", "-f", "-", "--fail-on", c[1]); r.status != 1 || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: %+v", c[1], r)
		}
	}
}

func TestEditedHistoryIsRefused(t *testing.T) {
	saved := nodesweep(t, "", "history", "-f", exampleJournal, "-o", "json").stdout
	for _, edit := range [][2]string{{`"readyBefore":1`, `"readyBefore":-1`}, {`"ready":0`, `"ready":-3`}, {`"waitedForNode":true`, `"waitedForNode":null`}} {
		r := nodesweep(t, strings.Replace(saved, edit[0], edit[1], 1), "history", "-f", "-", "--summary")
		if r.status != 2 || !strings.Contains(r.stderr, "give the file as history wrote it") {
			t.Errorf("%s: %+v", edit[1], r)
		}
	}
}

func TestSummaryFitsEightyColumns(t *testing.T) {
	for _, from := range []string{exampleJournal, "../../internal/inspect/report/testdata/talos-crashes/journals"} {
		for line := range strings.Lines(nodesweep(t, "", "history", "-f", from, "--summary").stdout) {
			if len([]rune(line)) > 80+len("\n") {
				t.Errorf("%q", line)
			}
		}
	}
}

func TestSavedHistorySaysWhatItSaidWhileANodeCouldNotBeRead(t *testing.T) {
	saved := nodesweep(t, "", "history", "-f", exampleJournal, "-o", "json").stdout
	saved = strings.Replace(saved, `"notRead": []`, `"notRead": [{"node":"node-4","error":"the node is not Ready"}]`, 1)
	again := nodesweep(t, saved, "history", "-f", "-", "-o", "json")
	if again.stdout == "" || !strings.Contains(saved, "node-4") || rowsOfWorkloads(again.stdout) != rowsOfWorkloads(saved) {
		t.Errorf("%+v", again)
	}
	if r := nodesweep(t, saved, "history", "-f", "-", "--summary", "--fail-on", "outage"); r.status != 1 || !strings.Contains(r.stdout, "13m21s to 14m21s") || !strings.Contains(r.stdout, "Outages count only") {
		t.Errorf("%+v", r)
	}
}

func rowsOfWorkloads(json string) string {
	_, rows, _ := strings.Cut(json, `"workloads"`)
	rows, _, _ = strings.Cut(rows, `"notRead"`)
	return rows
}
