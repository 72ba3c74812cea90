package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// spans are what one node's journal says of its pods' readiness.
type spans struct {
	// ready has the best line of each span. It is nil for one that closed too long ago to matter.
	ready  map[spanKey]*record.Span
	doubts []*record.Span
	// restated are the times at which every open span was written again.
	restated  []time.Time
	heartbeat *record.Heartbeat // the latest

	// oldest is the time of its first span. Any before that have been pushed out.
	oldest, latest time.Time
	// lastOfBoot is the time of each boot's last line, of any kind.
	lastOfBoot map[string]time.Time
}

type spanKey struct {
	pod  record.ID
	from int64
}

func (s *spans) noteTime(h *record.Header) {
	if h.HasSpans() && h.BootID != "" && h.TS.After(s.lastOfBoot[h.BootID]) {
		s.lastOfBoot[h.BootID] = h.TS
	}
}

// add lets go of a span that closed before some time.
func (s *spans) add(l record.Line, since time.Time) {
	h := l.Head()
	if !h.HasSpans() {
		return
	}
	if s.ready == nil {
		s.ready = map[spanKey]*record.Span{}
	}
	s.latest = policy.Later(s.latest, h.TS)
	if heartbeat, isOne := l.(*record.Heartbeat); isOne {
		s.addHeartbeat(heartbeat, since)
		return
	}
	s.oldest = earliest(s.oldest, h.TS)

	span, isSpan := l.(*record.Span)
	switch {
	case !isSpan:
		s.restated = append(s.restated, h.TS)
	case h.Msg == record.PodWasReady:
		s.addReady(span, since)
	case span.First || !span.To.Before(since):
		s.doubts = append(s.doubts, span)
	}
}

func (s *spans) addHeartbeat(h *record.Heartbeat, since time.Time) {
	if s.heartbeat == nil || cmp.Or(h.TS.Compare(s.heartbeat.TS), s.heartbeat.VouchesUntil().Compare(h.VouchesUntil())) > 0 {
		s.heartbeat = h
	}
	if len(h.Open) > 0 {
		s.restated = append(s.restated, h.TS)
	}
	for _, span := range h.Open {
		s.addReady(span, since)
	}
}

func (s *spans) addReady(span *record.Span, since time.Time) {
	key := spanKey{span.Pod, span.From.Unix()}
	held, isKnown := s.ready[key]
	switch {
	case !span.To.IsZero() && span.To.Before(since):
		s.ready[key] = nil
	case !isKnown || (held != nil && knowsMore(span, held)):
		shareNames(span)
		s.ready[key] = span
	}
}

// knowsMore compares two lines of one span.
func knowsMore(a, b *record.Span) bool {
	return cmp.Or(cmp.Compare(knowledgeOfEnd(a), knowledgeOfEnd(b)), a.TS.Compare(b.TS), b.To.Compare(a.To)) > 0
}

func knowledgeOfEnd(s *record.Span) int {
	const open, lastSeen, seen = 0, 1, 2
	switch {
	case s.To.IsZero():
		return open
	case s.EndUnseen:
		return lastSeen
	}
	return seen
}

// reachBackTo is true if the node's agents were keeping spans at that time, and none from then has been pushed out.
func (s *spans) reachBackTo(at time.Time) bool {
	return !s.oldest.IsZero() && !at.Before(s.oldest.Truncate(time.Second))
}

// all has each span once, and a doubt for each time that the journal does not cover.
func (s *spans) all(node string, since time.Time, lost []loss) (all []downtime.Span) {
	doubt := func(of *record.Span, from, to time.Time) {
		stretch := record.Stretch{Namespace: of.Namespace, Workload: of.Workload, From: from, To: to}
		all = append(all, downtime.Span{Node: node, Stretch: stretch, NotWatched: true})
	}
	slices.SortFunc(s.restated, time.Time.Compare)
	for _, span := range s.eachOnce() {
		stretch := span.Stretch
		leftOutAt := s.nextRestated(span.TS)
		switch {
		case !stretch.To.IsZero():
			// Its end is on record.
		case !leftOutAt.IsZero(): // The line of its end is lost.
			stretch.To = span.TS
			doubt(span, span.TS, leftOutAt)
		default:
			doubt(span, s.vouchesUntil(span.TS, lost), time.Time{})
		}
		all = append(all, downtime.Span{Node: node, BootID: span.BootID, Stretch: stretch})
	}
	for _, stretch := range s.notCovered(since, lost) {
		all = append(all, downtime.Span{Node: node, Stretch: stretch, NotWatched: true})
	}
	return slices.Clone(all) // They are kept, so the spare room is given back.
}

// vouchesUntil is for how long a span that was open at some time is known to have stayed so.
func (s *spans) vouchesUntil(openAt time.Time, lost []loss) time.Time {
	for _, l := range lost {
		if !l.to.Before(openAt) {
			return l.from
		}
	}
	if s.heartbeat == nil {
		return s.latest
	}
	return s.heartbeat.VouchesUntil()
}

// eachOnce allows for two agents that date one span's start a second apart.
func (s *spans) eachOnce() (once []*record.Span) {
	inOrder := func(a, b spanKey) int { return cmp.Or(cmp.Compare(a.pod, b.pod), cmp.Compare(a.from, b.from)) }
	for _, key := range slices.SortedFunc(maps.Keys(s.ready), inOrder) {
		span := s.ready[key]
		before, hasOneBefore := s.ready[spanKey{key.pod, key.from - 1}]
		after, hasOneAfter := s.ready[spanKey{key.pod, key.from + 1}]
		closedLongAgo := span == nil || (hasOneBefore && before == nil)
		switch {
		case closedLongAgo || (hasOneAfter && after == nil):
			continue
		case hasOneBefore && isSameSpan(before, span) && !knowsMore(span, before):
			continue
		case hasOneAfter && isSameSpan(span, after) && knowsMore(after, span):
			continue
		}
		once = append(once, span)
	}
	return once
}

// isSameSpan takes two of one pod, which start a second apart.
func isSameSpan(first, second *record.Span) bool {
	return first.To.IsZero() || first.To.After(second.From)
}

// nextRestated is zero if the open spans have not been written again since some time.
func (s *spans) nextRestated(after time.Time) time.Time {
	at := slices.IndexFunc(s.restated, after.Before)
	if at < 0 {
		return time.Time{}
	}
	return s.restated[at]
}

// notCovered are the times in which a pod may have been Ready with no span to show it.
func (s *spans) notCovered(since time.Time, lost []loss) (doubts []record.Stretch) {
	if s.heartbeat == nil || s.oldest.IsZero() {
		return []record.Stretch{{}}
	}
	doubts = append(doubts, record.Stretch{From: s.heartbeat.VouchesUntil()})
	if !since.IsZero() {
		doubts = append(doubts, record.Stretch{To: since})
	}
	for _, l := range lost {
		doubts = append(doubts, record.Stretch{From: l.from, To: s.nextRestated(l.to)})
	}

	hasItsBeginning := false
	for _, d := range s.doubts {
		stretch := d.Stretch
		isAtTheBeginning := d.TS.Before(s.oldest.Add(time.Minute))
		hasItsBeginning = hasItsBeginning || (d.First && isAtTheBeginning)
		if d.First && d.From.IsZero() {
			stretch.From = s.lastLineBefore(d) // Its agent knew nothing of the earlier ones, and their spans are still there.
		}
		doubts = append(doubts, stretch)
	}
	if !hasItsBeginning {
		doubts = append(doubts, record.Stretch{To: s.oldest})
	}
	return doubts
}

// lastLineBefore is the time of the last that an earlier boot has, or zero.
func (s *spans) lastLineBefore(d *record.Span) (last time.Time) {
	for bootID, at := range s.lastOfBoot {
		if bootID != d.BootID && at.Before(d.TS) {
			last = policy.Later(last, at)
		}
	}
	return last
}
