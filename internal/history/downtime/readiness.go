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
	steps  map[workloadKey][]Step
	doubts map[workloadKey]intervals // The zero key has those of every workload.
	closed map[nodeBoot][]Span
}

type workloadKey struct{ namespace, workload string }

type nodeBoot struct{ node, bootID string }

func (s *Span) workload() workloadKey { return workloadKey{s.Namespace, s.Workload} }

// Step is a change in the number of a workload's Ready pods.
type Step struct {
	At    time.Time `json:"at"`
	Ready int       `json:"ready"`
}

// NewReadiness takes spans in any order.
func NewReadiness(spans []Span) *Readiness {
	r := &Readiness{steps: map[workloadKey][]Step{}, doubts: map[workloadKey]intervals{}, closed: map[nodeBoot][]Span{}}
	var ready []Span
	for _, s := range spans {
		if s.NotWatched {
			r.doubt(s.workload(), s.From, s.To)
		} else {
			ready = append(ready, s)
		}
	}

	changes := map[workloadKey][]change{}
	for _, s := range ready {
		key := s.workload()
		changes[key] = append(changes[key], change{s.From, +1})
		if s.To.IsZero() {
			continue
		}
		changes[key] = append(changes[key], change{policy.Later(s.From, s.To), -1})
		where := nodeBoot{s.Node, s.BootID}
		r.closed[where] = append(r.closed[where], s)
		if s.EndUnseen {
			r.doubt(key, s.To, s.To.Add(record.HeartbeatEvery))
		}
	}
	for key, own := range changes {
		r.steps[key] = stepsOf(own)
	}
	for key, own := range r.doubts {
		r.doubts[key] = own.merged()
	}
	return r
}

// doubt takes a zero end for none.
func (r *Readiness) doubt(key workloadKey, from, to time.Time) {
	never := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	r.doubts[key] = append(r.doubts[key], interval{from, cmp.Or(to, never)})
}

type change struct {
	at time.Time
	by int
}

func stepsOf(changes []change) (steps []Step) {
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

func (r *Readiness) inDoubt(key workloadKey, during interval) bool {
	return r.doubts[key].overlap(during) || r.doubts[workloadKey{}].overlap(during)
}

type interval struct{ from, to time.Time }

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
