package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
)

func TestJournalOfFormat1OpensWhole(t *testing.T) {
	h := readPaths(t, "testdata/format-1", "testdata/format-1") // Each pod counts once however often it is read.
	const want = `node-2, rebooted, back at 2026-01-03 09:01 UTC: 41 pods ended, 3 unclean, 27 never started` + noJournal + `
  NAMESPACE   WORKLOAD            PODS   OUTCOME         TOOK   WHY
  shop        StatefulSet/db      1      killed          -      exit 137 (SIGKILL): "checkpoint starting"
  shop        Deployment/orders   2      failed          -      exit 1: "could not flush 42 orders"
  edge        Deployment/proxy    27     never-started   -      NodeShutdown
  11 pods of 4 workloads stopped cleanly.
`
	if got := text(t, h); !strings.HasPrefix(got, want) || len(h.Notes) > 0 {
		t.Errorf("%s%q", got, h.Notes)
	}
	var saved strings.Builder
	var got struct {
		Pods    []record.Pod
		NotRead []NotRead
	}
	check(t, errors.Join(h.WriteJSON(&saved), json.Unmarshal([]byte(saved.String()), &got)))
	pods := 0
	for _, l := range got.Pods {
		pods += l.Pods()
	}
	if db := got.Pods[len(got.Pods)-1]; pods != 41 || got.NotRead == nil || len(db.Containers[0].LastLines) != 3 || db.Containers[0].Image == "" {
		t.Error(saved.String())
	}
}

func TestPodsOfFormat1AreGroupedByTheirReboot(t *testing.T) {
	down, back := ended("02:00", "a", record.NodeDown, "1", ""), ended("02:11", "b", record.NodeBack, "2", "")
	first := ready("01:00", "01:00", "a")
	for want, lines := range map[string][]string{
		"n, rebooted, back at 02:10: 2 pods ended, none unclean…": {
			first, down, ready("02:11", "02:10", "b"), back, ended("02:12", "b", record.NodeBack, "1", ""), ready("05:00", "02:10", "b"),
		},
		"n, down since 02:00: 1 pod ended, none unclean": {first, down},
		"n, while up, from 02:00: 1 pod ended, none unclean|n, rebooted or crashed, back at 03:00: no pod on record…": { // cancelled
			first, down, ready("02:05", "02:05", "a"), ready("03:00", "03:00", "b"),
		},
		"n, rebooted, back at 02:11: 2 pods ended, none unclean…":    {first, down, ready("02:11", "00:01", "b"), back},                                          // The node's clock is behind.
		"n, rebooted, back at 02:20: 2 pods ended, none unclean…":    {first, ended("23:00", "a", record.NodeDown, "1", ""), ready("02:20", "02:20", "b"), back}, // The cluster's stepped back.
		"n, rebooted, back before 02:11: 1 pod ended, none unclean…": {back},
	} {
		got := strings.NewReplacer("2026-01-01 ", "", " UTC", "", noJournal, "…", "\n", "|").Replace(strings.TrimSpace(table(t, Filter{}, lines...)))
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestJournalOfFormat2OpensWhole(t *testing.T) {
	h := readPaths(t, "testdata/format-2")
	const want = `node-2, rebooted, back at 2026-01-03 09:01 UTC after 1m32s: 12 pods ended, 4 unclean, 1 never started
  NAMESPACE   WORKLOAD            PODS   OUTCOME         TOOK   WHY
  shop        StatefulSet/db      1      killed          20s    asks for 120s; the node gave 20s
`
	if got := text(t, h); !strings.HasPrefix(got, want) || len(h.Notes) > 0 {
		t.Errorf("%s%q", got, h.Notes)
	}
}

func TestJournalOfFormat3OpensWhole(t *testing.T) {
	h := readPaths(t, "testdata/format-3")
	got := strings.Join(strings.Fields(text(t, h)), " ")
	for _, want := range []string{"after 1m32s: 11 pods ended, 4 unclean; 4 workloads were down", "asks for 120s; the node gave 20s", "0 of 1 1m24s"} {
		if !strings.Contains(got, want) || !h.Complete() {
			t.Errorf("no %q in %s", want, got)
		}
	}
}

func TestJournalThatAReleasedAgentWroteReadsAsItDidThen(t *testing.T) {
	sinceThen := strings.NewReplacer(
		"pods may be missing, as no journal followed them", "pods may be missing or wrongly listed, as the node had no journal",
		"pods may be missing, as no agent could watch and write to the end", "pods may be missing or wrongly listed, as no agent watched the whole shutdown",
		"pods may be missing, as", "pods may be missing or wrongly listed, as",
		"pods, all clean", "pods ended, all clean",
		// Nobody saw this pod's end.
		"pods, 5 unclean; 1 workload was down", "pods ended, 5 unclean",
		"pods, 5 unclean", "pods ended, 5 unclean",
		"used up its own", "used up its grace period of",
		"stopping for 3s before", "stayed Ready for 3s while stopping",
		"███░░█████████████████████   0 of 1   3s?", "██···█████████████████████   -        up to 6s",
	)
	for _, dir := range []string{"testdata/written-by-af7a998", "testdata/format-4"} {
		want, err := os.ReadFile(dir + ".txt")
		check(t, err)
		got := text(t, readPaths(t, dir))
		for line := range strings.Lines(sinceThen.Replace(string(want))) {
			isAHeadingOrARow := strings.HasPrefix(line, "node-") || strings.HasPrefix(line, "  shop")
			if isAHeadingOrARow && !strings.Contains(got, strings.TrimSpace(line)) {
				t.Errorf("no %q in\n%s", line, got)
			}
		}
	}
}

// An agent of format 3 that started before its boot ID was posted began its spans anew.
func TestSpansThatBeginAgainDoNotDoubtTheTimeBefore(t *testing.T) {
	const again = `{"v":3,"ts":"2026-01-05T03:11:59Z","msg":"node is ready","node":"node-1","bootID":"stale"}
{"v":3,"ts":"2026-01-05T03:12:00Z","msg":"pods were not watched","node":"node-1","bootID":"late","span":{"to":"2026-01-05T03:12:00Z","first":true}}`
	files := Files{Into: NewSources(Filter{Node: "node-2"})}
	check(t, errors.Join(files.ReadPath("testdata/format-3"), files.Read("more", strings.NewReader(again))))
	if got := text(t, files.Into.Join()); !strings.Contains(got, "0 of 1   1m24s\n") {
		t.Error(got)
	}
}

func TestJournalsFromTalosOpenWholeAndTheirDeletesAreUnconfirmed(t *testing.T) {
	released, err := os.ReadFile("testdata/talos-crashes/read-by-8a04b2f.txt")
	check(t, err)
	var got []string
	unconfirmed := 0
	for _, p := range readPaths(t, "testdata/talos-crashes/journals").Periods {
		reboot := "-"
		if p.When == group.Reboot {
			reboot = p.BootID
			got = append(got, fmt.Sprint("reboot ", p.Node, " ", reboot, " ", p.Kind, " ", map[bool]string{true: "True", false: "False"}[p.Gap == ""]))
		}
		for _, pod := range p.Pods {
			got = append(got, fmt.Sprint("pod ", p.Node, " ", reboot, " ", pod.Pod, " ", pod.Outcome))
			if pod.Unconfirmed && !pod.SweptAt.IsZero() {
				unconfirmed++
			}
		}
	}
	want := strings.Split(strings.TrimSpace(string(released)), "\n")
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || unconfirmed != 20 {
		t.Errorf("%d unconfirmed deletes, among\n%s", unconfirmed, strings.Join(got, "\n"))
	}
}
