package judge

import (
	"cmp"
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// span is a time for which a pod's notes showed it Ready. Its to is 0 unless a note of the same boot ended it.
type span struct {
	boot     *boot
	from, to int64
	started  int64
	// inDoubt is true if it may not have been, for some or all of that time.
	inDoubt bool
	// underTheCordon is true if it ended on a cordoned node that was not shutting down.
	underTheCordon bool
}

// readyFrom is 0 if the note does not show the pod Ready, or if a process of it dates from before the boot.
func readyFrom(n *notes.Note, b *boot) int64 {
	if n.Pod == nil || !n.Pod.IsReady() {
		return 0
	}
	from := n.Date(n.Pod.ReadySince)
	for _, c := range n.Pod.Containers {
		if c.Role != nodewatch.App || c.Now == nil {
			continue
		}
		start := n.Date(c.Now.Start)
		if start < b.began {
			return 0
		}
		from = max(from, start)
	}
	from = cmp.Or(from, n.Pod.CreatedAt)
	if from < b.began {
		return 0
	}
	return max(from, n.ReadyAgain)
}

// takeReadiness takes the pod's next note, which may say that it has gone.
func (p *pod) takeReadiness(n *notes.Note, b *boot) {
	if !p.CanBeDown() {
		return
	}
	if n.Pod != nil && n.Pod.LastStart() != p.lastStart {
		p.lastStart = n.Pod.LastStart()
		p.lastStartSeenIn = b
	}
	from := readyFrom(n, b)
	if open := p.openSpan(b); open != nil {
		if from == open.from && !n.Flapping {
			return
		}
		open.to = n.At
		open.underTheCordon = b.cordon.by != 0 && b.shutdown.by == 0
		if n.Pod != nil && n.Date(n.Pod.ReadySince) > open.from && !open.inDoubt {
			open.to = min(n.At, n.Date(n.Pod.ReadySince))
		}
	}
	isReadyWithOldTimes := from == 0 && n.Pod != nil && n.Pod.IsReady()
	switch {
	case n.Flapping:
		p.spans = append(p.spans, &span{boot: b, from: n.At, inDoubt: true})
	case isReadyWithOldTimes && p.lastStartSeenIn == b:
		// Its times are from before the boot, and no earlier note has them. Either its status is stale, or the clock was wrong when it started.
		p.spans = append(p.spans, &span{boot: b, from: max(b.began, p.lastSpanEnd()), inDoubt: true})
	case from != 0:
		p.spans = append(p.spans, &span{boot: b, from: from, started: n.Date(n.Pod.LastStart())})
	}
}

func (p *pod) lastSpanEnd() int64 {
	if len(p.spans) == 0 {
		return 0
	}
	return p.spans[len(p.spans)-1].to
}

func (p *pod) openSpan(b *boot) *span {
	if len(p.spans) == 0 {
		return nil
	}
	if last := p.spans[len(p.spans)-1]; last.to == 0 && last.boot == b {
		return last
	}
	return nil
}

func (t *timelines) spans() (all []record.Span) {
	for _, p := range t.pods {
		for _, s := range p.spans {
			all = append(all, p.wasReady(s))
			if s.inDoubt {
				all = append(all, p.doubt(s.boot, s.from, cmp.Or(s.to, s.from+int64(notes.FlapTime.Seconds()))))
			}
		}
	}
	return all
}

// wasReady ends a span at the first of these: its pod was not Ready, was deleted, lost a process, or its boot gave its last sign.
func (p *pod) wasReady(s *span) record.Span {
	to := s.to
	untilDown := to == 0 && s.boot.next != nil
	endUnseen := untilDown
	if untilDown {
		to = s.boot.lastSign
	}
	if p.deleted >= s.from && p.deleted < to {
		to = p.deleted
		endUnseen = false
	}
	for c := range p.apps {
		r := c.lastRun(s.from + 1)
		exitedSince := r.exited() && r.end >= s.from && s.boot.lastedUntil(r.end)
		if exitedSince && (r.end < to || endUnseen) {
			to = r.end
			endUnseen = false
		}
	}
	var removed int64
	hasNoMark := p.Mark == "" && !p.evicted
	if s.underTheCordon && p.deletedBy(to) && hasNoMark {
		removed = p.seenOver
	}
	return record.Span{
		Header: record.Header{Msg: record.PodWasReady, BootID: s.boot.id},
		Stretch: record.Stretch{
			Namespace: p.Namespace,
			Workload:  p.Workload,
			Pod:       record.IDOf(p.UID),
			From:      record.Time(s.from),
			To:        record.Time(to),
			Name:      record.IDOf(p.Pod),
			Created:   record.Time(p.CreatedAt),
			Started:   record.Time(s.started),
			Critical:  p.Critical,
			Removed:   record.Time(removed),
			EndUnseen: endUnseen,
			UntilDown: untilDown,
		},
	}
}

// doubts are the times, from the last look before a boot until its last watch, in which a pod may have been Ready with no note to show it.
func (w *window) doubts(pods []*pod) (all []record.Span) {
	b := w.after
	from := w.before.lastWatch().lastLook()
	switch {
	case b.settledAt != 0:
		from = b.settledAt
	case w.firstBoot():
		from = b.began
	}
	for i, x := range b.watches {
		// After a reboot that was watched, the pods' own times say what happened before the first list.
		needsNone := from >= x.from || (i == 0 && w.watched)
		if !needsNone {
			d := doubt(b, from, x.from)
			d.First = i == 0 && !w.hasNotesBefore() && b.settledAt == 0
			all = append(all, d)
		}
		from = x.lastLook()
	}

	// Those times do not show a span that opened and closed unseen.
	for _, p := range pods {
		if b.settledAt != 0 || !p.CanBeDown() {
			continue
		}
		if from, to := w.unwatchedLifeOf(p); from < to {
			all = append(all, p.doubt(b, from, to))
		}
		if p.mayHaveBeenReady(b.began, b.listedAt()) {
			all = append(all, p.doubt(b, b.began, b.listedAt()))
		}
	}
	return all
}

// unwatchedLifeOf is the time before the boot in which a pod may have become Ready, with nobody to see it.
func (w *window) unwatchedLifeOf(p *pod) (from, to int64) {
	if w.watched || !w.hasNotesBefore() || !p.wasThereBefore(w.after) {
		return 0, 0
	}
	from = max(w.before.lastWatch().lastLook(), p.CreatedAt)
	if open := p.openSpan(w.before); open != nil {
		ready := p.wasReady(open)
		if ready.EndUnseen {
			return 0, 0 // Its span allows for that.
		}
		from = max(from, ready.To.Unix())
	}
	booted := cmp.Or(w.after.bootedAt(), w.after.listedAt())
	return from, min(booted, p.over(), cmp.Or(p.deleted, never), cmp.Or(p.sureLastEnd(booted), never))
}

// sureLastEnd is 0 unless no run can have come after it, and before some time.
func (p *pod) sureLastEnd(before int64) int64 {
	wentUnseen := p.gone != 0 && !p.Terminated()
	for c := range p.apps {
		r := c.lastRun(before)
		if r == nil || r.mayNotBeLast || wentUnseen {
			return 0
		}
	}
	return p.lastEnd(before)
}

// mayHaveBeenReady is true of a pod that ran between two times, and had been deleted or had lost that run before news of it could come.
func (p *pod) mayHaveBeenReady(from, to int64) bool {
	for c := range p.apps {
		for _, r := range c.runs {
			startedThen := from <= r.start && r.start <= to
			exitedThen := r.exited() && from <= r.end && r.end <= to // A wrong clock can date its start before the boot.
			endedUnreported := r.end != 0 && r.end <= to+kubeletRetry && !p.wasSeenReadyIn(r)
			wasCutShort := endedUnreported || p.deletedBy(to)
			if exitedThen || (startedThen && wasCutShort) {
				return true
			}
		}
	}
	return false
}

func (p *pod) wasSeenReadyIn(r *run) bool {
	return slices.ContainsFunc(p.spans, func(s *span) bool { return r.start <= s.from && s.from <= r.end })
}

func doubt(b *boot, from, to int64) record.Span {
	return record.Span{
		Header:  record.Header{Msg: record.NotWatched, BootID: b.id},
		Stretch: record.Stretch{From: record.Time(from), To: record.Time(to)},
	}
}

func (p *pod) doubt(b *boot, from, to int64) record.Span {
	d := doubt(b, from, to)
	d.Namespace = p.Namespace
	d.Workload = p.Workload
	d.Pod = record.IDOf(p.UID)
	return d
}
