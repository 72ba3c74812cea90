package group

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// This file has short words for the lines of the node n, and for the periods that they make. Times are small Unix seconds.

type lines = []record.Line

func at(second int64) time.Time { return record.Time(second) }

func second(t time.Time) int64 { return max(0, t.Unix()) }

func header(ts int64, msg, bootID string) record.Header {
	return record.Header{V: record.Version, TS: at(ts), Msg: msg, Node: "n", BootID: bootID}
}

func shaped[T any](line *T, shapes []func(*T)) *T {
	for _, shape := range shapes {
		shape(line)
	}
	return line
}

// readyA begins the boot a, which the next two are of too.
func readyA() *record.NodeChange {
	return &record.NodeChange{Header: header(100, record.NodeReady, "a"), Since: at(100)}
}

func cordon(ts int64, on bool) *record.NodeChange {
	return &record.NodeChange{Header: header(ts, "a cordon changes", "a"), Cordoned: on}
}

func shutdown(ts int64, cordoned bool) *record.NodeChange {
	return &record.NodeChange{Header: header(ts, "a shutdown begins", "a"), Since: at(ts), ShuttingDown: true, Cordoned: cordoned}
}

// booted is a complete, graceful reboot that began 100 s before, unless a shape says otherwise.
func booted(ts int64, bootID, previous string, shapes ...func(*record.Reboot)) *record.Reboot {
	return shaped(&record.Reboot{
		Header: header(ts, record.NodeBooted, bootID), PreviousBootID: previous, Kind: record.Graceful,
		Began: at(ts - 100), DownAt: at(ts - 100), BootedAt: at(ts - 10), BackAt: at(ts),
	}, shapes)
}

func ofFormat3(kind record.Kind, gap record.Gap) func(*record.Reboot) {
	return func(r *record.Reboot) { r.V, r.OfEarlierFormat, r.Kind, r.Gap = 3, true, kind, gap }
}

// ended is the terminated pod web, with its exit code on record, unless a shape says otherwise.
func ended(ts int64, bootID string, seen record.Seen, outcome record.Outcome, shapes ...func(*record.Pod)) *record.Pod {
	return shaped(&record.Pod{
		Header: header(ts, record.PodEnded, bootID), Identity: nodewatch.Identity{Pod: "web", UID: "web"}, Seen: seen, Outcome: outcome,
		Phase: "Failed", Containers: []record.Container{{Name: "app", ExitCode: new(int32(1))}},
	}, shapes)
}

func inPlace(p *record.Pod)    { p.Phase = "Running" }
func noExitCode(p *record.Pod) { p.Containers[0].ExitCode = nil }
func drained(p *record.Pod)    { p.Drained = true }
func sweeping(p *record.Pod)   { p.Msg = record.DeletingPod }

func recordsOf(r Records, all lines) *Records {
	for _, l := range all {
		r.Add(l)
	}
	return &r
}

// grouped has each period with its pods.
func grouped(periods []*Period) string {
	var texts []string
	for _, p := range periods {
		text := fmt.Sprint([]string{"earlier", "reboot", "up", "down"}[p.When], " ", p.BootID, " at ", second(p.At))
		if p.When == Reboot {
			text += fmt.Sprintf(" (%s, %s, from %d)", p.Kind, cmp.Or(p.Gap, "complete"), second(p.Began))
		}
		for _, pod := range p.Pods {
			text += " " + string(pod.Outcome)
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}
