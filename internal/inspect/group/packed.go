package group

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// packedSpans hold a journal's in a fifth of the memory that its lines would take. A cluster can have a million.
type packedSpans struct {
	all       []packedSpan
	boots     table[string]
	workloads table[workloadName]
	// sorted is how many of them are in order, with one line for each span.
	sorted int
}

type packedSpan struct {
	boot, workload                        uint32 // in the tables
	pod, name                             record.ID
	writtenAt                             int64 // in Unix milliseconds
	from, to, created, started, removed   seconds
	critical, endUnseen, untilDown, first bool
}

type workloadName struct{ namespace, workload string }

// table gives each value a number.
type table[T comparable] struct {
	values  []T
	numbers map[T]uint32
}

func (t *table[T]) numberOf(value T) uint32 {
	number, isKnown := t.numbers[value]
	if isKnown {
		return number
	}
	if t.numbers == nil {
		t.numbers = map[T]uint32{}
	}
	t.numbers[value] = uint32(len(t.values))
	t.values = append(t.values, value)
	return t.numbers[value]
}

// seconds is a Unix time, or 0 for none.
type seconds uint32

func secondsOf(t time.Time) seconds { return seconds(min(max(0, t.Unix()), math.MaxUint32)) }

func (s seconds) time() time.Time { return record.Time(int64(s)) }

func (p *packedSpans) add(s *record.Span) {
	p.all = append(p.all, packedSpan{
		boot:      p.boots.numberOf(s.BootID),
		workload:  p.workloads.numberOf(workloadName{s.Namespace, s.Workload}),
		pod:       s.Pod,
		name:      s.Name,
		writtenAt: s.TS.UnixMilli(),
		from:      secondsOf(s.From),
		to:        secondsOf(s.To),
		created:   secondsOf(s.Created),
		started:   secondsOf(s.Started),
		removed:   secondsOf(s.Removed),
		critical:  s.Critical,
		endUnseen: s.EndUnseen,
		untilDown: s.UntilDown,
		first:     s.First,
	})
}

// thin keeps the lines from piling up, as each span is written at least twice.
func (p *packedSpans) thin() {
	const worthSorting = 1000
	if len(p.all) >= p.sorted+p.sorted/2+worthSorting {
		p.keepTheBestLines()
	}
}

func (p *packedSpans) line(s *packedSpan) record.Span {
	names := p.workloads.values[s.workload]
	return record.Span{
		Header: record.Header{TS: time.UnixMilli(s.writtenAt).UTC(), BootID: p.boots.values[s.boot]},
		Stretch: record.Stretch{
			Namespace: names.namespace,
			Workload:  names.workload,
			Pod:       s.pod,
			Name:      s.name,
			From:      s.from.time(),
			To:        s.to.time(),
			Created:   s.created.time(),
			Started:   s.started.time(),
			Removed:   s.removed.time(),
			Critical:  s.critical,
			EndUnseen: s.endUnseen,
			UntilDown: s.untilDown,
			First:     s.first,
		},
	}
}

func (p *packedSpans) keepTheBestLines() {
	slices.SortFunc(p.all, func(a, b packedSpan) int {
		if a.pod != b.pod {
			return cmp.Compare(a.pod, b.pod)
		}
		return cmp.Or(cmp.Compare(a.from, b.from), compareKnowledge(&b, &a))
	})
	p.all = slices.CompactFunc(p.all, func(a, b packedSpan) bool { return a.pod == b.pod && a.from == b.from })
	p.sorted = len(p.all)
}

// compareKnowledge takes two lines of one span.
func compareKnowledge(a, b *packedSpan) int {
	return cmp.Or(cmp.Compare(a.knowledgeOfEnd(), b.knowledgeOfEnd()), cmp.Compare(a.writtenAt, b.writtenAt), cmp.Compare(b.to, a.to))
}

func (s *packedSpan) knowledgeOfEnd() int {
	const open, lastSeen, seen = 0, 1, 2
	switch {
	case s.to == 0:
		return open
	case s.endUnseen:
		return lastSeen
	}
	return seen
}

// settle leaves the best line of each span, with a workload's together.
func (p *packedSpans) settle() {
	p.keepTheBestLines()
	kept := p.all[:0]
	for i := 0; i < len(p.all); i++ {
		best := &p.all[i]
		if i+1 < len(p.all) && isSameSpan(best, &p.all[i+1]) {
			i++
			if compareKnowledge(&p.all[i], best) > 0 {
				best = &p.all[i]
			}
		}
		kept = append(kept, *best)
	}
	p.all = kept
	slices.SortFunc(p.all, func(a, b packedSpan) int {
		return cmp.Or(cmp.Compare(a.workload, b.workload), cmp.Compare(a.pod, b.pod), cmp.Compare(a.from, b.from))
	})
}

// of is for spans that have been settled.
func (p *packedSpans) of(w workloadName) []packedSpan {
	number, isKnown := p.workloads.numbers[w]
	if !isKnown {
		return nil
	}
	first := sort.Search(len(p.all), func(i int) bool { return p.all[i].workload >= number })
	end := sort.Search(len(p.all), func(i int) bool { return p.all[i].workload > number })
	return p.all[first:end]
}

// firstStarts has when the first pod of each boot started.
func (p *packedSpans) firstStarts() map[string]time.Time {
	first := map[string]time.Time{}
	for _, s := range p.all {
		if bootID := p.boots.values[s.boot]; s.started != 0 {
			first[bootID] = earliest(first[bootID], s.started.time())
		}
	}
	return first
}

// isSameSpan allows for two agents that date one span's start a second apart.
func isSameSpan(first, second *packedSpan) bool {
	startsASecondLater := first.pod == second.pod && second.from == first.from+1
	return startsASecondLater && (first.to == 0 || first.to > second.from)
}
