// Package downtime works out outages from every node's spans, for history and for follow. It does no I/O and reads no clock.
//
//	readiness.go   adds the spans up, into each workload's Ready pods over time
//	outage.go      cuts one reboot's outage out of that
//	account.go     says whether its figure will be the same tomorrow
//	parts.go       says where its time went
package downtime

import (
	"cmp"
	"slices"
	"time"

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
	// ShutdownAt is zero unless its start was seen. Crashed is true if there was none.
	ShutdownAt         time.Time
	Crashed, Uncertain bool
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
	// Steps begin with its first loss. The last is where it is no longer followed. With NoFigure there are none.
	Steps    []Step
	NoFigure NoFigure
	Parts
}

// Outages has one for each workload that lost a Ready pod on the node, by name.
func (r *Readiness) Outages(w Window, c Cluster) (outages []Outage) {
	lost := map[workloadKey][]*Span{}
	for _, s := range r.closed[nodeBoot{w.Node, w.BootID}] {
		if s.UntilDown || !s.To.Before(w.Began.Add(-headStart)) {
			lost[s.workload()] = append(lost[s.workload()], s)
		}
	}
	for key, spans := range lost {
		l := &loss{Readiness: r, window: w, key: key, spans: spans, now: c.now(key)}
		l.leaveOutTheUnwanted()
		if len(l.spans) == 0 {
			continue
		}
		o := l.outage()
		o.Parts = l.parts(o)
		l.account(&o, c)
		outages = append(outages, o)
	}
	slices.SortFunc(outages, func(a, b Outage) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload))
	})
	return outages
}

// loss is the spans of one workload that one reboot ended.
type loss struct {
	*Readiness
	window Window
	key    workloadKey
	spans  []*Span
	// unwanted are those that ended as it was scaled down.
	unwanted []*Span
	now      Now
}

// ends is from its first loss to its last.
func (l *loss) ends() interval {
	ends := interval{l.spans[0].To, l.spans[0].To}
	for _, s := range l.spans {
		ends = interval{policy.Earlier(ends.from, s.To), policy.Later(ends.to, s.To)}
	}
	return ends
}

// lastOfEachPod allows for a pod that has several of the spans. They are in the order of their ends.
func lastOfEachPod(spans []*Span) (last []*Span) {
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b *Span) int { return a.To.Compare(b.To) }) {
		last = append(slices.DeleteFunc(last, func(earlier *Span) bool { return earlier.Pod == s.Pod }), s)
	}
	return last
}

func (l *loss) outage() Outage {
	lost := l.ends()
	atTheStart, _ := splitAt(l.steps[l.key], policy.Earlier(l.window.Began, lost.from))
	beforeItsLoss, steps := splitAt(l.steps[l.key], lost.from)
	// A rollout on a cordoned node starts a new pod first, and that one was not there before.
	readyBefore := min(atTheStart-len(l.unwanted), beforeItsLoss)
	o := Outage{Namespace: l.key.namespace, Workload: l.key.workload, ReadyBefore: max(1, readyBefore), LostOnNode: len(lastOfEachPod(l.spans))}
	o.follow(steps, lost.to, l.window)

	o.FewestReady = o.ReadyBefore
	for _, step := range o.Steps {
		o.FewestReady = min(o.FewestReady, step.Ready)
	}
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

// Until is when it was back, or was no longer followed. It is for an outage that has a figure.
func (o Outage) Until() time.Time { return o.Steps[len(o.Steps)-1].At }

// HasFigure is false of the zero Outage too.
func (o Outage) HasFigure() bool { return len(o.Steps) > 0 }

// IsStillDown is true if it had no Ready pod when it was no longer followed.
func (o Outage) IsStillDown() bool { return o.HasFigure() && o.Steps[len(o.Steps)-1].Ready == 0 }

// FellBelowHalf is true of a quorum that was lost, whether or not the workload was down.
func (o Outage) FellBelowHalf() bool { return o.HasFigure() && 2*o.FewestReady < o.ReadyBefore }

// Down is the time for which it had no Ready pod.
func (o Outage) Down() time.Duration { return TotalDown([]Outage{o}) }

func (o Outage) downTimes() (down intervals) {
	for i := 1; i < len(o.Steps); i++ {
		if o.Steps[i-1].Ready == 0 {
			down = append(down, interval{o.Steps[i-1].At, o.Steps[i].At})
		}
	}
	return down
}

// TotalDown is for one workload's outages. What two reboots share counts once.
func TotalDown(outages []Outage) (total time.Duration) {
	var down intervals
	for _, o := range outages {
		down = append(down, o.downTimes()...)
	}
	for _, each := range down.merged() {
		total += each.length()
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
