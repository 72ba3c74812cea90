package observe

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

var update = flag.Bool("update", false, "write the golden files anew")

// event is one line of a scenario. testdata/README.md lists them.
type event struct {
	At           time.Time
	What         string
	Journal      bool
	ClockBehindS int
	Node         *corev1.Node
	Pod          *corev1.Pod
	Pods         []*corev1.Pod
}

func TestWatchEventsGiveTheirHistory(t *testing.T) {
	scenarios, err := filepath.Glob("testdata/*.jsonl")
	if err != nil || len(scenarios) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, scenario := range scenarios {
		t.Run(filepath.Base(scenario), func(t *testing.T) {
			got := play(t, readEvents(t, scenario))
			golden := strings.TrimSuffix(scenario, ".jsonl") + ".txt"
			if *update {
				check(t, os.WriteFile(golden, []byte(got), 0o600))
			}
			want, err := os.ReadFile(golden)
			check(t, err)
			if got != string(want) {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readEvents(t *testing.T, path string) (events []event) {
	text, err := os.ReadFile(path)
	check(t, err)
	for line := range strings.Lines(string(text)) {
		var e event
		check(t, json.Unmarshal([]byte(line), &e))
		events = append(events, e)
	}
	return events
}

// history has a line for each period, and under it one for each pod.
func history(facts []*record.Line, at time.Time) string {
	text := fmt.Sprintf("history at %s\n", clockTime(at))
	for _, p := range reboot.Of(facts) {
		text += "  " + heading(p) + "\n"
		var rows []string
		for _, l := range p.Pods {
			rows = append(rows, "    "+row(l)+"\n")
		}
		slices.Sort(rows)
		text += strings.Join(rows, "")
	}
	return text
}

func heading(p *reboot.Period) string {
	switch p.When {
	case reboot.Earlier:
		return "before the reboot into " + p.BootID
	case reboot.Up:
		return "while up in " + p.BootID
	case reboot.Down:
		return "down after " + p.BootID
	}
	return fmt.Sprintf("reboot into %s: kind=%s drained=%t gap=%q down=%s back=%s", p.BootID, p.Kind, p.Drained, p.Gap, clockTime(p.DownAt), clockTime(p.BackAt))
}

func row(l *record.Line) string {
	text := fmt.Sprintf("%s %s seen=%s phase=%s", l.Pod, l.Outcome, l.Seen, l.Phase)
	if l.StopSeconds != nil {
		text += fmt.Sprintf(" took=%ds", *l.StopSeconds)
	}
	if l.Limit != "" {
		text += " limit=" + string(l.Limit)
	}
	if l.Drained {
		text += " drained"
	}
	return text
}

func clockTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.TimeOnly)
}
