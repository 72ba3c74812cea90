package group

import (
	"cmp"
	"math"
	"slices"
	"time"
	"unique"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// packedSpans hold a journal's in a fifth of the memory that its lines would take. A cluster can have a million.
type packedSpans struct {
	all []packedSpan
	// sorted is how many of them are in order, with one line for each span.
	sorted int
}

type packedSpan struct {
	names                               unique.Handle[spanNames]
	pod, name                           record.ID
	writtenAt                           int64 // in Unix milliseconds
	from, to, created, started, removed seconds
	critical, endUnseen, untilDown      bool
}

type spanNames struct{ bootID, namespace, workload string }

// seconds is a Unix time, or 0 for none.
type seconds uint32

func secondsOf(t time.Time) seconds { return seconds(min(max(0, t.Unix()), math.MaxUint32)) }

func (s seconds) time() time.Time { return record.Time(int64(s)) }

func (p *packedSpans) add(s *record.Span) {
	p.all = append(p.all, packedSpan{
		names:     unique.Make(spanNames{s.BootID, s.Namespace, s.Workload}),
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
	})
	const worthSorting = 1000
	if len(p.all) >= p.sorted+p.sorted/2+worthSorting {
		p.keepTheBestLines()
	}
}

func (s *packedSpan) line() record.Span {
	names := s.names.Value()
	return record.Span{
		Header: record.Header{TS: time.UnixMilli(s.writtenAt).UTC(), BootID: names.bootID},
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
		},
	}
}

func (p *packedSpans) keepTheBestLines() {
	slices.SortFunc(p.all, func(a, b packedSpan) int {
		return cmp.Or(cmp.Compare(a.pod, b.pod), cmp.Compare(a.from, b.from), compareKnowledge(&b, &a))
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

// eachOnce yields the best line of each span.
func (p *packedSpans) eachOnce(yield func(record.Span) bool) {
	p.keepTheBestLines()
	for i := 0; i < len(p.all); i++ {
		best := &p.all[i]
		if i+1 < len(p.all) && isSameSpan(best, &p.all[i+1]) {
			i++
			if compareKnowledge(&p.all[i], best) > 0 {
				best = &p.all[i]
			}
		}
		if !yield(best.line()) {
			return
		}
	}
}

// isSameSpan allows for two agents that date one span's start a second apart.
func isSameSpan(first, second *packedSpan) bool {
	startsASecondLater := first.pod == second.pod && second.from == first.from+1
	return startsASecondLater && (first.to == 0 || first.to > second.from)
}
