package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the golden files anew")

func TestCommandsPrintWhatTheirGoldenFilesShow(t *testing.T) {
	t.Chdir("../..")
	for command, variants := range map[string][]string{
		"plan -f examples/pods.json --now 2026-01-03T09:05:00Z": {
			"", "--all", "--no-headers", "-o wide", "-o json", "-o yaml", "-n shop -o name", "--node node-3", "shop/mail-84d7b-zp2nf", "debug",
		},
		"history -f examples/journal.jsonl": {
			"", "--last", "--unclean", "--node node-2", "-n infra", "orders", "sts/db", "web", "nobody", "cronjob/backup", "--summary", "--summary -o json", "--node node-2 -o json",
			"--swept", "--swept --unclean -o json", "--swept --since 2026-01-03T09:02:00Z",
		},
	} {
		got := ""
		for _, variant := range variants {
			r := nodesweep(t, "", strings.Fields(command+" "+variant)...)
			got += fmt.Sprintf("$ nodesweep %s\n%s%s(exit %d)\n\n", strings.TrimSpace(command+" "+variant), r.stdout, r.stderr, r.status)
		}
		golden := "cmd/agent/testdata/" + strings.Fields(command)[0] + ".txt"
		if *update {
			if err := os.WriteFile(golden, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(golden); err != nil || got != string(want) {
			t.Errorf("%s differs; see how with -update and git diff: %v", golden, err)
		}
	}
}
