package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/judge"
	"github.com/nodesweep/nodesweep/internal/history/record"
)

// The open spans are written again after so many others, or so much time. A full journal then never pushes one out,
// and a reader need not go back further than that.
const (
	restateAfterLines = 500
	restateAfter      = 24 * time.Hour
)

// Written is a pod's end that needs a record. Revised is true if the record replaces an earlier record.
type Written struct {
	judge.End
	Revised bool
}

// written is what the judge last said, so that only what is new or has changed is written.
type written struct {
	reboots map[string]record.Reboot // by boot ID
	ends    map[string][]knownEnd    // by UID
	spans   map[spanKey]record.Span
	// round counts the judge's answers.
	round int

	restatedAt   time.Time
	spansWritten int // since then
}

type knownEnd struct {
	judge.End
	round             int
	recorded, counted bool
}

type spanKey struct {
	pod                 record.ID
	namespace, workload string
	from                time.Time
	// doubtedUntil tells a doubt from the span, and from any other doubt, that begins with it.
	doubtedUntil time.Time
}

func keyOf(s *record.Span) spanKey {
	key := spanKey{pod: s.Pod, namespace: s.Namespace, workload: s.Workload, from: s.From}
	if s.Msg == record.NotWatched {
		key.doubtedUntil = s.To
	}
	return key
}

func newWritten() written { return written{ends: map[string][]knownEnd{}} }

// take adds to the news whatever differs from the last answer.
func (w *written) take(h judge.History, news *News) {
	w.round++
	for _, end := range h.Ends {
		w.takeEnd(end, news)
	}
	w.takeReboots(h.Reboots, news)
	w.takeSpans(h.Spans, news)
}

func (w *written) takeEnd(end judge.End, news *News) {
	known := w.find(end)
	isASecondInOneBoot := known.round == w.round
	known.round = w.round
	if isASecondInOneBoot || (end.Settled && known.Note != nil) {
		return
	}
	changed := known.Verdict != end.Verdict
	known.End = end
	if end.Settled {
		return
	}
	needsARevision := known.recorded && changed
	needsItsFirst := !known.recorded && matters(end)
	if needsARevision || needsItsFirst {
		news.Ends = append(news.Ends, Written{End: end, Revised: known.recorded})
		known.recorded = true
	}
}

// find returns what is known of an end, and makes room for a new end. A pod has at most one end in each boot, and one final end.
func (w *written) find(end judge.End) *knownEnd {
	uid := end.Note.Pod.UID
	at := slices.IndexFunc(w.ends[uid], func(known knownEnd) bool { return known.EndedIn == end.EndedIn || (known.Final && end.Final) })
	if at < 0 {
		at = len(w.ends[uid])
		w.ends[uid] = append(w.ends[uid], knownEnd{})
	}
	return &w.ends[uid][at]
}

// matters is true of a pod that a reboot or a drain ended, or that a sweep may delete.
// A rollout's pod is being deleted before it ends, and a Job's that ends in the ordinary way is no candidate.
func matters(end judge.End) bool {
	mayBeSwept := end.Final && end.Note.Candidate && !end.Deleted
	return end.OfAReboot() || mayBeSwept
}

func (w *written) takeReboots(all []record.Reboot, news *News) {
	last := w.reboots
	w.reboots = map[string]record.Reboot{}
	for _, r := range all {
		w.reboots[r.BootID] = r
		was, isKnown := last[r.BootID]
		if r == was {
			continue
		}
		r.Revised = isKnown
		news.Lines = append(news.Lines, &r)
		if r.Gap == record.Missed && was.Gap != record.Missed {
			news.Lines = append(news.Lines, &record.Header{Msg: record.NodeRanUnwatched, BootID: r.BootID})
		}
	}
}

func (w *written) takeSpans(all []record.Span, news *News) {
	last := w.spans
	w.spans = make(map[spanKey]record.Span, len(all))
	for _, s := range all {
		key := keyOf(&s)
		w.spans[key] = s
		was, isKnown := last[key]
		if s != was {
			s.Revised = isKnown && !was.To.IsZero()
			news.Lines = append(news.Lines, &s)
			w.spansWritten++
		}
	}
}

func (w *written) restateIfDue(bootID string, news *News) {
	if w.spansWritten < restateAfterLines && news.At.Sub(w.restatedAt).Abs() < restateAfter {
		return
	}
	isOpen := func(l record.Line) bool {
		s, isSpan := l.(*record.Span)
		return isSpan && s.To.IsZero()
	}
	news.Lines = slices.DeleteFunc(news.Lines, isOpen)
	news.Lines = append(news.Lines, &record.Header{Msg: record.OpenSpansFollow, BootID: bootID})
	byStart := func(a, b record.Span) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Pod, b.Pod)) }
	for _, s := range slices.SortedFunc(maps.Values(w.spans), byStart) {
		if isOpen(&s) {
			news.Lines = append(news.Lines, &s)
		}
	}
	w.restatedAt = news.At
	w.spansWritten = 0
}

// forgetGone lets go of the pods that are no longer there, and that the judge no longer speaks of.
func (w *written) forgetGone(isThere func(uid string) bool) {
	for uid, ends := range w.ends {
		there := isThere(uid)
		ends = slices.DeleteFunc(ends, func(e knownEnd) bool { return e.round != w.round && (!there || !e.Final) })
		if len(ends) == 0 {
			delete(w.ends, uid)
		} else {
			w.ends[uid] = ends
		}
	}
}
