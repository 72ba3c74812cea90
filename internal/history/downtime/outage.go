// Package downtime works out outages from every node's spans. It does no I/O and reads no clock.
package downtime

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// Once the node has been back for patience, a workload that has any Ready pod is no longer followed. It may have been scaled down.
	patience = time.Hour
	// Longest ends an outage that nothing else does, as of a workload that was deleted.
	Longest = 24 * time.Hour
	// A pod can end headStart before the drain or shutdown that ends it is known to have begun.
	headStart = 2 * time.Second
)

// Window is one reboot, as far as its outages depend on it.
type Window struct {
	Node   string
	BootID string // the one that it ended
	// Began is the start of its drain or its shutdown. Nothing is known after Until.
	Began, BackAt, Until time.Time
	Uncertain            bool
}

// Outage is how a workload that lost a Ready pod in a reboot got through it. It may never have been down.
type Outage struct {
	Namespace, Workload      string
	ReadyBefore, FewestReady int
	// LostOnNode is how many of its Ready pods the node took with it.
	LostOnNode int
	// Back is when it had as many as before. It is zero if it has not.
	Back      time.Time
	Uncertain bool
	// Steps begin with its first loss. The last is where it is no longer followed.
	Steps []Step
}

// Outages has one for each workload that lost a Ready pod on the node, by name.
func (r *Readiness) Outages(w Window) (outages []Outage) {
	lost := map[workloadKey][]Span{}
	for _, s := range r.closed[nodeBoot{w.Node, w.BootID}] {
		if s.UntilDown || !s.To.Before(w.Began.Add(-headStart)) {
			lost[s.workload()] = append(lost[s.workload()], s)
		}
	}
	for key, spans := range lost {
		o := r.outage(key, firstToLastEnd(spans), w)
		o.LostOnNode = countPods(spans)
		outages = append(outages, o)
	}
	slices.SortFunc(outages, func(a, b Outage) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload))
	})
	return outages
}

// firstToLastEnd takes at least one span.
func firstToLastEnd(spans []Span) interval {
	ends := interval{spans[0].To, spans[0].To}
	for _, s := range spans {
		ends = interval{policy.Earlier(ends.from, s.To), policy.Later(ends.to, s.To)}
	}
	return ends
}

// countPods allows for a pod that has several of the spans.
func countPods(spans []Span) int {
	pods := map[record.ID]bool{}
	for _, s := range spans {
		pods[s.Pod] = true
	}
	return len(pods)
}

// outage takes the time from the workload's first loss on the node to its last.
func (r *Readiness) outage(key workloadKey, lost interval, w Window) Outage {
	began := policy.Earlier(w.Began, lost.from)
	atTheStart, _ := splitAt(r.steps[key], began)
	beforeItsLoss, steps := splitAt(r.steps[key], lost.from)
	// A rollout on a cordoned node starts a new pod first, and that one was not there before.
	o := Outage{Namespace: key.namespace, Workload: key.workload, ReadyBefore: max(1, min(atTheStart, beforeItsLoss))}
	o.follow(steps, lost.to, w)

	o.FewestReady = o.ReadyBefore
	for _, step := range o.Steps {
		o.FewestReady = min(o.FewestReady, step.Ready)
	}
	last := o.Steps[len(o.Steps)-1]
	mayNotBeWanted := last.Ready == 0
	o.Uncertain = w.Uncertain || mayNotBeWanted || r.inDoubt(key, interval{lost.from, last.At})
	return o
}

// follow takes steps until the workload is back after its last loss, or is given up. There is at least one.
func (o *Outage) follow(steps []Step, lastLoss time.Time, w Window) {
	until := policy.Later(lastLoss, policy.Earlier(w.Until, w.BackAt.Add(Longest)))
	impatientAt := policy.Earlier(until, policy.Later(lastLoss, w.BackAt.Add(patience)))
	ready := 0
	for _, step := range steps {
		if step.At.After(until) || (ready > 0 && step.At.After(impatientAt)) {
			break
		}
		o.Steps = append(o.Steps, step)
		ready = step.Ready
		if ready >= o.ReadyBefore && !step.At.Before(lastLoss) {
			o.Back = step.At
			return
		}
	}
	end := until
	if ready > 0 {
		end = policy.Later(impatientAt, o.Steps[len(o.Steps)-1].At)
	}
	o.Steps = append(o.Steps, Step{end, ready})
}

// Until is when it was back, or was no longer followed.
func (o Outage) Until() time.Time { return o.Steps[len(o.Steps)-1].At }

// Down is the time for which it had no Ready pod.
func (o Outage) Down() time.Duration { return TotalDown([]Outage{o}) }

// TotalDown is for one workload's outages. What two reboots share counts once.
func TotalDown(outages []Outage) (total time.Duration) {
	var down intervals
	for _, o := range outages {
		for i := 1; i < len(o.Steps); i++ {
			if o.Steps[i-1].Ready == 0 {
				down = append(down, interval{o.Steps[i-1].At, o.Steps[i].At})
			}
		}
	}
	for _, each := range down.merged() {
		total += each.to.Sub(each.from)
	}
	return total
}

// ReadyDuring is the fewest Ready pods that it had at any moment from one time until just before another.
func (o Outage) ReadyDuring(from, to time.Time) int {
	fewest := o.ReadyBefore
	for _, step := range o.Steps {
		switch {
		case !step.At.After(from):
			fewest = step.Ready
		case step.At.Before(to):
			fewest = min(fewest, step.Ready)
		}
	}
	return fewest
}
