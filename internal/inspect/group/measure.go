package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Measure gives reboots their outages, where the spans reach back to them. It takes the present time, which for saved journals is zero.
// No workload's outage depends on another's pods, so it unpacks the spans of one at a time.
func (r *Records) Measure(periods []*Period, c downtime.Cluster, now time.Time) {
	since := SpansAreNeededSince(periods)
	if since.IsZero() {
		return
	}
	var ofNodes [][]downtime.Span
	ofWorkloads := map[workloadName][]downtime.Span{}
	for name, n := range r.nodes {
		doubts := n.spans.doubted(name, n.numbers.lost(record.SpansFile))
		ofNodes = append(ofNodes, doubts)
		addByWorkload(ofWorkloads, doubts)
		now = policy.Later(now, n.spans.latest)
	}
	nodes := downtime.NewReadiness(ofNodes...)
	endedBy := r.measurable(periods)
	for _, w := range r.wantedWorkloads(periods) {
		spans := [][]downtime.Span{ofWorkloads[w]}
		for name, n := range r.nodes {
			spans = append(spans, n.spans.since(since, name, w))
		}
		readiness := nodes.With(spans...)
		for boot := range readiness.Boots() {
			for _, p := range endedBy[boot] {
				p.Outages = append(p.Outages, readiness.Outages(p.window(now.Truncate(time.Second)), c)...)
			}
		}
	}
}

func addByWorkload(byWorkload map[workloadName][]downtime.Span, doubts []downtime.Span) {
	for _, d := range doubts {
		if w := (workloadName{d.Namespace, d.Workload}); !d.IsOfItsNode() {
			byWorkload[w] = append(byWorkload[w], d)
		}
	}
}

// measurable marks the reboots that are, and returns them by the boot that each ended.
func (r *Records) measurable(periods []*Period) map[downtime.Boot][]*Period {
	endedBy := map[downtime.Boot][]*Period{}
	for _, p := range periods {
		if p.When == Reboot && r.nodes[p.Node].spans.reachBackTo(p.Began) {
			p.Measured = true
			p.Outages = nil
			ended := downtime.Boot{Node: p.Node, ID: p.PreviousBootID}
			endedBy[ended] = append(endedBy[ended], p)
		}
	}
	return endedBy
}

// wantedWorkloads are those that are picked, or one of whose pods is. They are by name.
func (r *Records) wantedWorkloads(periods []*Period) []workloadName {
	wanted := map[workloadName]bool{}
	for _, p := range periods {
		for _, pod := range p.Pods {
			wanted[workloadName{pod.Namespace, pod.Workload}] = true
		}
	}
	for _, n := range r.nodes {
		for _, w := range n.spans.ready.workloads.values {
			if r.picks(&nodewatch.Identity{Namespace: w.namespace, Workload: w.workload}) {
				wanted[w] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(wanted), func(a, b workloadName) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.workload, b.workload))
	})
}

// SpansAreNeededSince is for the outages of some periods. It is zero if none of them can have any.
func SpansAreNeededSince(periods []*Period) (since time.Time) {
	for _, p := range periods {
		if p.When == Reboot && !p.Began.IsZero() {
			since = earliest(since, p.window(time.Time{}).Earliest())
		}
	}
	return since
}
