package follow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Result is as much as was seen.
type Result struct {
	// Ending says how the node came back, and is empty if it did not.
	Ending    string
	HasAgent  bool
	BootID    string
	Workloads []Workload
	// Blind is how long the API server was away.
	Blind time.Duration
}

// Workload is how one of the node's took the reboot.
type Workload struct {
	report.Workload
	// NotReplaced is true of pods that run once, and that their owner has not made again.
	NotReplaced bool `json:"notReplaced,omitempty"`
	Ignored     bool `json:"ignored,omitempty"`

	// goesWithItsNode is true of what has no outage: a DaemonSet's pod, a static one, and one that runs once.
	goesWithItsNode bool
}

func (t *tracker) result(now time.Time) *Result {
	r := &Result{BootID: t.node.latest.Status.NodeInfo.BootID, Workloads: []Workload{}}
	if t.swept != nil {
		r.Ending = t.swept.Ending()
		r.HasAgent = t.swept.HasAgent()
	}
	var doubts []downtime.Span
	for _, blind := range t.blindTimes(now) {
		r.Blind += blind.To.Sub(blind.From)
		doubts = append(doubts, downtime.Span{Stretch: blind, NotWatched: true})
	}
	for _, w := range t.workloads {
		r.Workloads = append(r.Workloads, t.resultOf(w, doubts, now))
	}
	return r
}

func (t *tracker) blindTimes(now time.Time) []record.Stretch {
	if !isCutOff(t.cutAt, now) {
		return t.blind
	}
	return append(slices.Clone(t.blind), record.Stretch{From: t.cutAt, To: now})
}

func (t *tracker) resultOf(w *workloadState, doubts []downtime.Span, now time.Time) Workload {
	steady := w.steady(now)
	out := Workload{Ignored: w.ignored, NotReplaced: t.swept != nil && w.notReplaced(), goesWithItsNode: w.ofNode || w.runsOnce}
	out.Workload = report.Workload{Namespace: w.Namespace, Workload: w.Workload, FewestReady: min(w.before, steady), Uncertain: len(doubts) > 0}
	if outage, lostAPod := t.outageOf(w, doubts, now); lostAPod {
		out.Workload = report.WorkloadOf(outage)
		out.FewestReady = min(out.FewestReady, steady)
	}
	out.ReadyBefore = w.before
	out.Short = steady < w.wants()
	if out.Short {
		out.Back = nil
	}
	if out.goesWithItsNode {
		out.OutageSeconds = 0
	}
	return out
}

// outageOf leaves out each moment of Ready that did not last.
func (t *tracker) outageOf(w *workloadState, doubts []downtime.Span, now time.Time) (_ downtime.Outage, lostAPod bool) {
	spans := slices.Clone(doubts)
	for _, s := range w.spans {
		if s.lasted(w.steadyTime, now) {
			spans = append(spans, s.forOutages(w, t.node.oldBootID))
		}
	}
	outages := downtime.NewReadiness(spans).Outages(downtime.Window{
		Node:   t.node.latest.Name,
		BootID: t.node.oldBootID,
		Began:  cmp.Or(t.node.began, now),
		BackAt: now,
		Until:  cmp.Or(w.noneWantedAt, now),
	})
	if len(outages) == 0 {
		return downtime.Outage{}, false
	}
	return outages[0], true
}

// HasOutage is true if a workload was down.
func (r *Result) HasOutage() bool {
	return slices.ContainsFunc(r.Workloads, func(w Workload) bool { return w.OutageSeconds > 0 })
}

// Rows are a table of the workloads that were short, and what else there is to say.
func (r *Result) Rows() (rows [][]string) {
	var notReplaced []string
	for _, w := range r.Workloads {
		switch {
		case w.NotReplaced:
			notReplaced = append(notReplaced, w.Namespace+"/"+w.Workload.Workload)
		case w.Short || (w.FewestReady < w.ReadyBefore && !w.goesWithItsNode):
			rows = append(rows, w.cells())
		}
	}
	switch {
	case len(rows) > 0:
		rows = slices.Insert(rows, 0, []string{"NAMESPACE", "WORKLOAD", "FEWEST READY", "OUTAGE", "BACK"})
	case r.Ending != "":
		rows = [][]string{{"No workload was seen short of a Ready pod, except those that go down with their node."}}
	}
	if len(notReplaced) > 0 {
		rows = append(rows, []string{"Not replaced, as their pods run once: " + printable.Few(notReplaced) + "."})
	}
	if r.Blind > 0 {
		rows = append(rows, []string{fmt.Sprintf("The API server was away for %s, so times with a ? are uncertain, and an outage may be missing.", r.Blind.Round(time.Second))})
	} else if slices.ContainsFunc(r.Workloads, func(w Workload) bool { return w.Uncertain && w.OutageSeconds > 0 }) {
		rows = append(rows, []string{"A time with a ? is uncertain, as its start or its end was not seen."})
	}
	return rows
}

func (w *Workload) cells() []string {
	outage := "-"
	if w.FewestReady == 0 && !w.goesWithItsNode {
		outage = time.Duration(w.OutageSeconds * float64(time.Second)).Round(time.Second).String()
		if w.Uncertain {
			outage += "?"
		}
	}
	return []string{w.Namespace, w.Workload.Workload, fmt.Sprint(w.FewestReady, " of ", w.ReadyBefore), outage, w.back()}
}

func (w *Workload) back() string {
	switch {
	case w.Short && w.Ignored:
		return "not waited for"
	case w.Short:
		return "not yet"
	case w.Back == nil:
		return "it wants fewer now"
	}
	return w.Back.Local().Format("15:04:05 MST")
}
