package follow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/report"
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

	// goesWithItsNode is true of what has no outage: a DaemonSet's pod, a static pod, and a pod that runs once.
	goesWithItsNode bool
	outage          downtime.Outage
}

func (t *tracker) result(now time.Time) *Result {
	r := &Result{BootID: t.node.latest.Status.NodeInfo.BootID, Workloads: []Workload{}}
	if t.swept != nil {
		r.Ending = t.swept.Ending()
		r.HasAgent = t.swept.HasAgent()
	}
	spans := t.notebook.spans(t.node.latest.Name, t.node.lastSign(), cmp.Or(t.node.goneBy(), now))
	var unwatched []downtime.Span
	for _, blind := range t.blindTimes(now) {
		r.Blind += blind.To.Sub(blind.From)
		for node := range t.notebook {
			unwatched = append(unwatched, downtime.Span{Node: node, Stretch: blind, NotWatched: true})
		}
	}
	for _, w := range t.workloads {
		r.Workloads = append(r.Workloads, t.resultOf(w, downtime.NewReadiness(w.own(spans), unwatched), now))
	}
	return r
}

func (t *tracker) blindTimes(now time.Time) []record.Stretch {
	if !isCutOff(t.cutAt, now) {
		return t.blind
	}
	return append(slices.Clone(t.blind), record.Stretch{From: t.cutAt, To: now})
}

// own are the spans of one workload's pods, under its name.
func (w *workloadState) own(all []downtime.Span) (own []downtime.Span) {
	for _, s := range all {
		if w.has[s.Pod] {
			s.Namespace = w.Namespace
			s.Workload = w.Workload
			own = append(own, s)
		}
	}
	return own
}

func (t *tracker) resultOf(w *workloadState, readiness *downtime.Readiness, now time.Time) Workload {
	steady := w.steady(now)
	out := Workload{Ignored: w.ignored, NotReplaced: t.swept != nil && w.notReplaced(), goesWithItsNode: w.ofNode || w.runsOnce}
	out.Workload = report.Workload{Namespace: w.Namespace, Workload: w.Workload, FewestReady: w.fewest, OutageSeconds: new(0.0), LeastOutageSeconds: new(0.0)}
	if steady >= w.before && w.fewest < w.before {
		out.Back = new(w.lastReadyAt().UTC().Truncate(time.Second))
	}
	if outages := readiness.Outages(t.window(w, now), downtime.Cluster{SeesEveryPod: true}); len(outages) > 0 && !out.goesWithItsNode {
		out.outage = outages[0]
		out.Workload = report.WorkloadOf(out.outage)
	}
	out.ReadyBefore = w.before
	out.Short = steady < w.wants()
	if out.Short || steady < w.before {
		out.Back = nil
	}
	return out
}

func (t *tracker) window(w *workloadState, now time.Time) downtime.Window {
	return downtime.Window{
		Node:       t.node.latest.Name,
		BootID:     oldBoot,
		Began:      cmp.Or(t.node.began, now),
		ShutdownAt: t.node.shutdownAt.Truncate(time.Second),
		BackAt:     now,
		Until:      cmp.Or(w.noneWantedAt, now),
	}
}

func (r *Result) outages() (all []downtime.Outage) {
	for _, w := range r.Workloads {
		all = append(all, w.outage)
	}
	return all
}

// LongestOutage is the longest among its workloads.
func (r *Result) LongestOutage() downtime.Bounds { return downtime.Longest(r.outages()) }

// WhyOutagesAreNotKnown is nil unless the watches were closed. follow needs no journal for them.
func (r *Result) WhyOutagesAreNotKnown() error {
	if r.Blind == 0 {
		return nil
	}
	return fmt.Errorf("the API server was away for %s, so an outage may be missing", r.Blind.Round(time.Second))
}

// Rows are a table of the workloads that were short, and what else there is to say.
func (r *Result) Rows() (rows [][]string) {
	var notReplaced []string
	for _, w := range r.Workloads {
		switch {
		case w.NotReplaced:
			notReplaced = append(notReplaced, w.Namespace+"/"+w.Workload.Workload)
		case w.Short || w.mayHaveBeenShort():
			rows = append(rows, w.cells())
		}
	}
	switch {
	case len(rows) > 0:
		rows = slices.Insert(rows, 0, []string{"NAMESPACE", "WORKLOAD", "FEWEST READY", "OUTAGE", "BACK", "WHY"})
	case r.Ending != "":
		rows = [][]string{{"No workload was seen short of a Ready pod, except those that go down with their node."}}
	}
	if len(notReplaced) > 0 {
		rows = append(rows, []string{"Not replaced, as their pods run once: " + printable.Few(notReplaced) + "."})
	}
	if why := report.WhyApart(r.outages(), nil); why != "" {
		rows = append(rows, []string{why})
	}
	if r.Blind > 0 {
		rows = append(rows, []string{fmt.Sprintf("The API server was away for %s, so an outage may be missing.", r.Blind.Round(time.Second))})
	}
	return rows
}

func (w *Workload) mayHaveBeenShort() bool {
	return !w.goesWithItsNode && (w.FewestReady < w.ReadyBefore || w.outage.Down().Most > 0)
}

func (w *Workload) cells() []string {
	fewest := fmt.Sprint(w.FewestReady, " of ", w.ReadyBefore)
	if w.outage.Down().Most > 0 {
		fewest = report.Fewest(w.outage)
	}
	outage := "-"
	if w.outage.HasFigure() {
		outage = report.Figure(w.outage.Down())
	}
	return []string{w.Namespace, w.Workload.Workload, fewest, outage, w.back(), report.WhyDown(w.outage)}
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
