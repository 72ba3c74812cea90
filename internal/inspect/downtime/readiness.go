package downtime

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Span is a time for which one pod was Ready. If its To is zero, it is still open.
type Span struct {
	Node, BootID string
	record.Stretch
	// EndedBy is when a pod whose end nobody saw must have ended.
	EndedBy time.Time
	// NotWatched makes it a time in which one pod may or may not have been Ready. With no workload, any pod on the node may have been.
	NotWatched bool
	// Unlisted is for the time before a boot's first list, in which it is known when each pod that is still there started.
	Unlisted bool
}

// Readiness is how many Ready pods each workload had, over time.
type Readiness struct {
	workloads map[workloadKey]*workload
	// By node: the times in which no agent watched it, and those with the times before a late agent's first list.
	unwatched, unlisted map[string]intervals
	// blind has the unlisted times of all nodes.
	blind  intervals
	closed map[Boot][]*Span
}

type workloadKey struct{ namespace, workload string }

// Boot is one of a node.
type Boot struct{ Node, ID string }

func (s *Span) workload() workloadKey { return workloadKey{s.Namespace, s.Workload} }

// IsOfItsNode is true of a doubt about every pod there.
func (s *Span) IsOfItsNode() bool { return s.workload() == workloadKey{} }

// workload has one workload's pods.
type workload struct {
	spans []*Span // by their starts
	// lastEnds has for each of them the latest end of it and those before it.
	lastEnds []time.Time
	// unsure has the times in which each pod may or may not have been Ready.
	unsure map[record.ID]intervals
	// unseenEnds are the times in which some pod of it ended, with nobody to see when.
	unseenEnds intervals
	steps      []Step
	// present counts, as Ready, the pods that are known to have existed.
	present []Step
	// open counts the spans that have yet to end.
	open int
}

// Step is a change in a workload's Ready pods, which are counted twice.
type Step struct {
	At time.Time `json:"at"`
	// Ready is how many surely were, and Possibly how many may have been.
	Ready    int `json:"ready"`
	Possibly int `json:"possiblyReady"`
}

// NewReadiness takes lists of spans in any order, and keeps them.
func NewReadiness(lists ...[]Span) *Readiness {
	r := &Readiness{unwatched: map[string]intervals{}, unlisted: map[string]intervals{}}
	for _, spans := range lists {
		for i := range spans {
			if spans[i].IsOfItsNode() {
				r.addUnwatched(&spans[i])
			}
		}
	}
	for node := range r.unlisted {
		r.unwatched[node] = r.unwatched[node].merged()
		r.unlisted[node] = r.unlisted[node].merged()
		r.blind = append(r.blind, r.unlisted[node]...)
	}
	r.blind = r.blind.merged()
	return r.With(lists...)
}

// With has the same nodes, and the workloads of these spans in place of its own. So a caller need hold only one workload's at a time.
func (r *Readiness) With(lists ...[]Span) *Readiness {
	with := &Readiness{unwatched: r.unwatched, unlisted: r.unlisted, blind: r.blind}
	with.workloads = map[workloadKey]*workload{}
	with.closed = map[Boot][]*Span{}
	for _, spans := range lists {
		for i := range spans {
			if !spans[i].IsOfItsNode() {
				with.add(&spans[i])
			}
		}
	}
	for _, w := range with.workloads {
		w.putInOrder()
		w.steps = with.count(w)
		w.present = w.countPresent()
	}
	return with
}

// Boots are those in which any of its spans ended. Only the reboots that ended them can have an outage.
func (r *Readiness) Boots() iter.Seq[Boot] { return maps.Keys(r.closed) }

func (w *workload) putInOrder() {
	slices.SortFunc(w.spans, func(a, b *Span) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Pod, b.Pod)) })
	var last time.Time
	for _, s := range w.spans {
		last = policy.Later(last, s.To)
		w.lastEnds = append(w.lastEnds, last)
	}
	for pod, own := range w.unsure {
		w.unsure[pod] = own.merged()
	}
	w.unseenEnds = w.unseenEnds.merged()
}

func (r *Readiness) add(s *Span) {
	key := s.workload()
	if r.workloads[key] == nil {
		r.workloads[key] = &workload{unsure: map[record.ID]intervals{}}
	}
	w := r.workloads[key]
	if s.NotWatched {
		w.unsure[s.Pod] = append(w.unsure[s.Pod], between(s.From, s.To))
		return
	}
	w.spans = append(w.spans, s)
	if s.To.IsZero() {
		w.open++
		return
	}
	if s.EndUnseen {
		w.unseenEnds = append(w.unseenEnds, interval{s.To, s.possibleEnd()})
	}
	where := Boot{s.Node, s.BootID}
	r.closed[where] = append(r.closed[where], s)
}

func (r *Readiness) addUnwatched(s *Span) {
	r.unlisted[s.Node] = append(r.unlisted[s.Node], between(s.From, s.To))
	if !s.Unlisted {
		r.unwatched[s.Node] = append(r.unwatched[s.Node], between(s.From, s.To))
	}
}

// sureEnd is until when a span's pod surely was Ready. If the span ended while its node was not watched, or just after,
// the pod may have been unready for any part of that.
func (r *Readiness) sureEnd(s *Span) time.Time {
	end := between(s.From, s.To).to
	for {
		unseen := r.unlisted[s.Node].endingAfter(end.Add(-record.KubeletRetry))
		if len(unseen) == 0 || !unseen[0].from.Before(end) {
			return policy.Later(s.From, end)
		}
		end = unseen[0].from
	}
}

// possibleEnd is until when it may have been.
func (s *Span) possibleEnd() time.Time {
	if s.EndUnseen {
		return policy.Later(s.To, s.EndedBy)
	}
	return cmp.Or(s.To, never())
}

// count has the pods that are on record. Whether others may have run unseen differs by outage.
func (r *Readiness) count(w *workload) []Step {
	changes := make([]Step, 0, 4*len(w.spans))
	for pod, spans := range w.byPod() {
		var sure intervals
		possible := slices.Clone(w.unsure[pod])
		for _, s := range spans {
			sure = append(sure, interval{s.From, r.sureEnd(s)}.without(w.unsure[pod])...)
			possible = append(possible, interval{s.From, s.possibleEnd()})
			possible = append(possible, r.unseenBefore(s)...)
		}
		for _, each := range sure.merged() {
			changes = append(changes, Step{At: each.from, Ready: +1}, Step{At: each.to, Ready: -1})
		}
		for _, each := range possible.merged() {
			changes = append(changes, Step{At: each.from, Possibly: +1}, Step{At: each.to, Possibly: -1})
		}
	}
	return addUp(changes)
}

// byPod has each pod's spans in order. A pod that only may have been Ready has none.
func (w *workload) byPod() map[record.ID][]*Span {
	byPod := make(map[record.ID][]*Span, len(w.spans))
	for pod := range w.unsure {
		byPod[pod] = nil
	}
	for _, s := range w.spans {
		byPod[s.Pod] = append(byPod[s.Pod], s)
	}
	return byPod
}

// unseenBefore are the times before a span in which its pod may have been Ready too.
func (r *Readiness) unseenBefore(s *Span) intervals {
	sinceItsCreation := r.unwatched[s.Node].within(interval{s.created(), s.From})
	sinceItsStart := r.unlisted[s.Node].within(interval{cmp.Or(s.Started, s.From), s.From})
	return append(sinceItsCreation, sinceItsStart...)
}

// created allows for format 3, which did not keep that.
func (s *Span) created() time.Time { return cmp.Or(s.Created, s.From) }

// countPresent has each pod from its creation until the end of its last span.
func (w *workload) countPresent() []Step {
	lives := map[record.ID]interval{}
	for _, s := range w.spans {
		lives[s.Pod] = between(cmp.Or(lives[s.Pod].from, s.created()), s.To)
	}
	var changes []Step
	for _, life := range lives {
		changes = append(changes, Step{At: life.from, Ready: +1}, Step{At: life.to, Ready: -1})
	}
	return addUp(changes)
}

func addUp(changes []Step) (steps []Step) {
	slices.SortFunc(changes, func(a, b Step) int { return a.At.Compare(b.At) })
	var total Step
	for i, c := range changes {
		total = Step{At: c.At, Ready: total.Ready + c.Ready, Possibly: total.Possibly + c.Possibly}
		lastOfItsMoment := i == len(changes)-1 || changes[i+1].At.After(c.At)
		if lastOfItsMoment {
			steps = append(steps, total)
		}
	}
	return steps
}

// stepAt is how things stood at some time, and the steps after it.
func stepAt(steps []Step, at time.Time) (then Step, later []Step) {
	i := sort.Search(len(steps), func(i int) bool { return steps[i].At.After(at) })
	if i > 0 {
		then = steps[i-1]
	}
	then.At = at
	return then, steps[i:]
}

func (w *workload) readyJustBefore(at time.Time) int {
	then, _ := stepAt(w.steps, at.Add(-time.Nanosecond))
	return then.Ready
}

// startsBetween returns the spans that start at either time, or between them.
func (w *workload) startsBetween(from, to time.Time) []*Span {
	first := sort.Search(len(w.spans), func(i int) bool { return !w.spans[i].From.Before(from) })
	end := sort.Search(len(w.spans), func(i int) bool { return w.spans[i].From.After(to) })
	return w.spans[first:max(first, end)]
}

// mayEndAfter leaves out the first spans, for as long as they ended by some time or never did.
func (w *workload) mayEndAfter(at time.Time) []*Span {
	return w.spans[sort.Search(len(w.spans), func(i int) bool { return w.lastEnds[i].After(at) }):]
}
