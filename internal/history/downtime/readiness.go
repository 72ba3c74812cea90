package downtime

import (
	"cmp"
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
	// NotWatched makes it a time of doubt instead, for its workload or, with none, for all.
	NotWatched bool
}

// Readiness is how many Ready pods each workload had, over time.
type Readiness struct {
	spans  map[workloadKey][]*Span // by their starts
	steps  map[workloadKey][]Step
	doubts map[workloadKey]intervals // The zero key has those of every workload, on any node.
	// unwatched has those again, by node.
	unwatched map[string]intervals
	closed    map[nodeBoot][]*Span
}

type workloadKey struct{ namespace, workload string }

type nodeBoot struct{ node, bootID string }

func (s *Span) workload() workloadKey { return workloadKey{s.Namespace, s.Workload} }

// Step is a change in the number of a workload's Ready pods.
type Step struct {
	At    time.Time `json:"at"`
	Ready int       `json:"ready"`
}

// NewReadiness takes lists of spans in any order, and keeps them.
func NewReadiness(lists ...[]Span) *Readiness {
	r := &Readiness{spans: map[workloadKey][]*Span{}, steps: map[workloadKey][]Step{}, doubts: map[workloadKey]intervals{}, closed: map[nodeBoot][]*Span{}}
	r.unwatched = map[string]intervals{}
	for _, spans := range lists {
		for i := range spans {
			r.add(&spans[i])
		}
	}
	for key, own := range r.spans {
		slices.SortFunc(own, func(a, b *Span) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Pod, b.Pod)) })
		r.steps[key] = stepsOf(own)
	}
	for key, own := range r.doubts {
		r.doubts[key] = own.merged()
	}
	for node, own := range r.unwatched {
		r.unwatched[node] = own.merged()
	}
	return r
}

func (r *Readiness) add(s *Span) {
	key := s.workload()
	if s.NotWatched {
		never := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
		during := interval{s.From, cmp.Or(s.To, never)}
		r.doubts[key] = append(r.doubts[key], during)
		if key == (workloadKey{}) {
			r.unwatched[s.Node] = append(r.unwatched[s.Node], during)
		}
		return
	}
	r.spans[key] = append(r.spans[key], s)
	if !s.To.IsZero() {
		where := nodeBoot{s.Node, s.BootID}
		r.closed[where] = append(r.closed[where], s)
	}
	if s.EndUnseen {
		r.doubts[key] = append(r.doubts[key], interval{s.To, s.To.Add(record.HeartbeatEvery)})
	}
}

// startsBetween returns a workload's spans that start at either time, or between them.
func (r *Readiness) startsBetween(key workloadKey, from, to time.Time) []*Span {
	own := r.spans[key]
	first := sort.Search(len(own), func(i int) bool { return !own[i].From.Before(from) })
	end := sort.Search(len(own), func(i int) bool { return own[i].From.After(to) })
	return own[first:max(first, end)]
}

func stepsOf(spans []*Span) (steps []Step) {
	type change struct {
		at time.Time
		by int
	}
	var changes []change
	for _, s := range spans {
		changes = append(changes, change{s.From, +1})
		if !s.To.IsZero() {
			changes = append(changes, change{policy.Later(s.From, s.To), -1})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return a.at.Compare(b.at) })
	ready := 0
	for i, c := range changes {
		ready += c.by
		lastOfItsMoment := i == len(changes)-1 || changes[i+1].at.After(c.at)
		if lastOfItsMoment {
			steps = append(steps, Step{c.at, ready})
		}
	}
	return steps
}

// splitAt returns how many were Ready just before a time, and the steps from then on.
func splitAt(steps []Step, at time.Time) (readyBefore int, rest []Step) {
	i := sort.Search(len(steps), func(i int) bool { return !steps[i].At.Before(at) })
	if i == 0 {
		return 0, steps
	}
	return steps[i-1].Ready, steps[i:]
}

type interval struct{ from, to time.Time }

func (i interval) length() time.Duration { return i.to.Sub(i.from) }

type intervals []interval

// merged is in order, with no two overlapping.
func (all intervals) merged() (merged intervals) {
	slices.SortFunc(all, func(a, b interval) int { return a.from.Compare(b.from) })
	for _, next := range all {
		last := len(merged) - 1
		if last >= 0 && !next.from.After(merged[last].to) {
			merged[last].to = policy.Later(merged[last].to, next.to)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// overlap is for merged intervals.
func (all intervals) overlap(other interval) bool {
	i := sort.Search(len(all), func(i int) bool { return !all[i].to.Before(other.from) })
	return i < len(all) && !all[i].from.After(other.to)
}
