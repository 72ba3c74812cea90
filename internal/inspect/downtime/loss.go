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
	// givenUpAfter ends an outage that nothing else does, as of a workload that was deleted.
	givenUpAfter = 24 * time.Hour
	// A pod can end headStart before the drain or shutdown that ends it is known to have begun.
	headStart = 2 * time.Second
)

// Window is one reboot, as far as its outages depend on it.
type Window struct {
	Node   string
	BootID string // of the boot that it ended
	// Began is the start of its drain or its shutdown. Nothing is known after Until.
	Began, BackAt, Until time.Time
	// ShutdownAt is zero unless its start was seen. Crashed is true if there was none.
	ShutdownAt time.Time
	Crashed    bool
	// Unwatched is true if it may have begun before Began.
	Unwatched bool
}

// Earliest is the soonest that it can have taken a pod.
func (w Window) Earliest() time.Time {
	if w.Unwatched {
		return w.Began.Add(-record.LongestShutdown)
	}
	return w.Began.Add(-headStart)
}

// Outages has one for each workload that lost a Ready pod on the node, by name.
func (r *Readiness) Outages(w Window, c Cluster) (outages []Outage) {
	lost := map[workloadKey][]*Span{}
	for _, s := range r.closed[Boot{w.Node, w.BootID}] {
		if s.UntilDown || !s.To.Before(w.Began.Add(-headStart)) {
			lost[s.workload()] = append(lost[s.workload()], s)
		}
	}
	for key, spans := range lost {
		l := &loss{Readiness: r, of: r.workloads[key], window: w, key: key, now: c.now(key), cluster: c}
		l.spans, l.unwanted = l.leaveOutTheUnwanted(spans)
		if len(l.spans) > 0 {
			outages = append(outages, l.outage())
		}
	}
	slices.SortFunc(outages, func(a, b Outage) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload))
	})
	return outages
}

// loss is the spans of one workload that one reboot ended.
type loss struct {
	*Readiness
	of     *workload
	key    workloadKey
	window Window
	spans  []*Span
	// unwanted counts those that ended as it was scaled down.
	unwanted int
	now      Now
	cluster  Cluster
}

func (l *loss) outage() Outage {
	o := Outage{Namespace: l.key.namespace, Workload: l.key.workload, LostOnNode: len(lastOfEachPod(l.spans))}
	ends := l.ends(l.sureEnd)
	// A rollout on a cordoned node starts a new pod first, and that one was not there before.
	atTheStart := l.of.readyJustBefore(policy.Earlier(l.window.Began, ends.from))
	o.ReadyBefore = max(1, min(atTheStart-l.unwanted, l.of.readyJustBefore(ends.from)))
	o.ReadyNow = l.of.open
	ends.to = l.lastLoss(ends.to, o.ReadyBefore)
	o.Steps, o.Back = l.follow(ends, o.ReadyBefore)
	if o.MayStillBeDown() && l.now.wantsNone() {
		o.NoLongerWanted = true
		o.Steps = nil
		return o
	}

	isAccountedFor := l.isAccountedFor(o)
	unseen := l.unseen(o, isAccountedFor)
	o.Steps = allowingFor(o.Steps, append(unseen, l.mayBeBack(o)).merged(), o.ReadyBefore)
	if o.Down().AreApart() {
		o.Doubt = l.doubt(o, isAccountedFor)
	}
	o.Parts = l.parts(o)
	return o
}

// ends is from its first loss to its last, as one of the counts dates them.
func (l *loss) ends(endOf func(*Span) time.Time) interval {
	ends := interval{never(), l.window.Earliest()}
	for _, s := range l.spans {
		end := policy.Later(endOf(s), l.window.Earliest())
		ends = interval{policy.Earlier(ends.from, end), policy.Later(ends.to, end)}
	}
	return ends
}

// lastLoss allows for an end that nobody saw. It may have come at any later time at which the workload is short.
func (l *loss) lastLoss(sure time.Time, readyBefore int) time.Time {
	last := sure
	possible := l.ends((*Span).possibleEnd).to
	if l.window.Unwatched { // It may have taken pods that have no span.
		possible = policy.Later(possible, l.window.BackAt)
	}
	_, later := stepAt(l.of.steps, sure)
	for _, step := range later {
		if step.At.After(possible) {
			break
		}
		if step.Ready < readyBefore {
			last = step.At
		}
	}
	return last
}

// lastOfEachPod allows for a pod that has several of the spans. They are in the order of their ends.
func lastOfEachPod(spans []*Span) (last []*Span) {
	byEnd := func(a, b *Span) int { return cmp.Or(a.To.Compare(b.To), cmp.Compare(a.Pod, b.Pod)) }
	for _, s := range slices.SortedFunc(slices.Values(spans), byEnd) {
		last = append(slices.DeleteFunc(last, func(earlier *Span) bool { return earlier.Pod == s.Pod }), s)
	}
	return last
}

// follow takes steps until the workload is surely back after its last loss, or is given up. There is at least one.
func (l *loss) follow(lost interval, readyBefore int) (steps []Step, back time.Time) {
	w := l.window
	until := policy.Later(lost.to, policy.Earlier(w.Until, w.BackAt.Add(givenUpAfter)))
	impatientAt := policy.Earlier(until, policy.Later(lost.to, w.BackAt.Add(patience)))
	step, later := stepAt(l.of.steps, lost.from)
	for {
		steps = append(steps, step)
		if step.Ready >= readyBefore && !step.At.Before(lost.to) {
			return steps, step.At
		}
		end := until
		if step.Ready > 0 {
			end = policy.Later(impatientAt, step.At)
		}
		if len(later) == 0 || later[0].At.After(end) {
			step.At = end
			return append(steps, step), time.Time{}
		}
		step = later[0]
		later = later[1:]
	}
}

// mayBeBack is from when the workload may have had as many pods as before. What befalls it after that may be no part of this reboot.
func (l *loss) mayBeBack(o Outage) interval {
	allHaveEnded := l.ends((*Span).possibleEnd).to
	then, later := stepAt(o.Steps, allHaveEnded)
	for _, step := range append([]Step{then}, later...) {
		if step.Possibly >= o.ReadyBefore {
			return interval{step.At, never()}
		}
	}
	return interval{}
}

// allowingFor raises the possible count for the times in which it can have been anything. No more pods than before are ever needed.
func allowingFor(steps []Step, anything intervals, readyBefore int) (raised []Step) {
	var times []time.Time
	for _, step := range steps {
		times = append(times, step.At)
	}
	for _, each := range anything.within(interval{times[0], times[len(times)-1]}) {
		times = append(times, each.from, each.to)
	}
	slices.SortFunc(times, time.Time.Compare)
	times = slices.CompactFunc(times, time.Time.Equal)

	for i, at := range times {
		step, _ := stepAt(steps, at)
		if anything.have(at) {
			step.Possibly = readyBefore
		}
		step.Possibly = max(step.Ready, min(step.Possibly, readyBefore))
		isAnEnd := i == 0 || i == len(times)-1
		if isAnEnd || step.Ready != raised[len(raised)-1].Ready || step.Possibly != raised[len(raised)-1].Possibly {
			raised = append(raised, step)
		}
	}
	return raised
}
