package downtime

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

type interval struct{ from, to time.Time }

func never() time.Time { return time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC) }

// between takes a zero time for an end that is open.
func between(from, to time.Time) interval { return interval{from, cmp.Or(to, never())} }

func (i interval) length() time.Duration { return i.to.Sub(i.from) }

func (i interval) isEmpty() bool { return !i.to.After(i.from) }

type intervals []interval

// merged is in order, with no two touching and none empty. The other methods are for merged intervals.
func (all intervals) merged() (merged intervals) {
	slices.SortFunc(all, func(a, b interval) int { return a.from.Compare(b.from) })
	for _, next := range all {
		last := len(merged) - 1
		switch {
		case next.isEmpty():
			continue
		case last >= 0 && !next.from.After(merged[last].to):
			merged[last].to = policy.Later(merged[last].to, next.to)
		default:
			merged = append(merged, next)
		}
	}
	return merged
}

func (all intervals) length() (total time.Duration) {
	for _, each := range all {
		total += each.length()
	}
	return total
}

// endingAfter leaves out those that are over by some time.
func (all intervals) endingAfter(at time.Time) intervals {
	return all[sort.Search(len(all), func(i int) bool { return all[i].to.After(at) }):]
}

func (all intervals) have(at time.Time) bool {
	rest := all.endingAfter(at)
	return len(rest) > 0 && !rest[0].from.After(at)
}

// within is as much of them as lies in another.
func (all intervals) within(other interval) (inside intervals) {
	for _, each := range all.endingAfter(other.from) {
		part := interval{policy.Later(each.from, other.from), policy.Earlier(each.to, other.to)}
		if part.isEmpty() {
			break
		}
		inside = append(inside, part)
	}
	return inside
}

// without is what is left of an interval.
func (i interval) without(others intervals) (left intervals) {
	from := i.from
	for _, other := range others.within(i) {
		left = append(left, interval{from, other.from})
		from = other.to
	}
	return append(left, interval{from, i.to}).merged()
}
