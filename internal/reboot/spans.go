package reboot

import (
	"time"
	"unique"

	"github.com/nodesweep/nodesweep/internal/record"
)

// Span is a time for which one pod was Ready. If its To is zero, it is still open.
type Span struct {
	Node, BootID string
	record.Span
	// NotWatched makes it a time of doubt instead, for its workload or, with none, for all.
	NotWatched bool
}

// nodeSpans are what one node's journal says of its pods' readiness.
type nodeSpans struct {
	closed []Span
	// oldest is the first line that has a span. Any before it have been pushed out.
	oldest       *record.Line
	whole, brief *record.Line // the latest signs of life
	latest       time.Time
}

// add lets go of a span that closed before some time.
func (n *nodeSpans) add(l *record.Line, since time.Time) {
	if !l.HasSpans() {
		return
	}
	n.latest = later(n.latest, l.TS)
	if l.Span == nil {
		n.addSignOfLife(l)
		return
	}
	if n.oldest == nil || isOlder(l, n.oldest) {
		n.oldest = l
	}
	if l.Span.To.Before(since) {
		return
	}
	span := Span{Node: shared(l.Node), BootID: shared(l.BootID), Span: *l.Span, NotWatched: l.Msg == record.NotWatched}
	span.Namespace = shared(span.Namespace)
	span.Workload = shared(span.Workload)
	n.closed = append(n.closed, span)
}

// isOlder lets the line with which a node's spans begin come before those that the same agent wrote at its start.
func isOlder(a, b *record.Line) bool {
	const start = time.Minute
	switch {
	case a.Span.First && !b.Span.First:
		return a.TS.Before(b.TS.Add(start))
	case b.Span.First && !a.Span.First:
		return a.TS.Add(start).Before(b.TS)
	}
	return a.TS.Before(b.TS)
}

func shared(s string) string { return unique.Make(s).Value() }

func (n *nodeSpans) addSignOfLife(l *record.Line) {
	held := &n.whole
	if l.Brief {
		held = &n.brief
	}
	if *held == nil || l.TS.After((*held).TS) {
		*held = l
	}
}

// signOfLife is nil for none.
func (n *nodeSpans) signOfLife() *record.SignOfLife {
	if n.whole == nil {
		return nil
	}
	line := *n.whole
	if n.brief != nil {
		line = line.AmendedBy(n.brief)
	}
	return new(record.NewSignOfLife(line))
}

// reachBackTo is true if the node's agents were keeping spans at that time, and none from then has been pushed out.
func (n *nodeSpans) reachBackTo(at time.Time) bool {
	return n.oldest != nil && !at.Before(n.oldest.TS.Truncate(time.Second))
}

// all adds the open spans, and a doubt for each time that the journal does not cover.
func (n *nodeSpans) all(node string, since time.Time) []Span {
	doubt := func(from, to time.Time) Span {
		return Span{Node: node, Span: record.Span{From: from, To: to}, NotWatched: true}
	}
	spans := n.closed
	sign := n.signOfLife()
	if sign == nil || n.oldest == nil {
		return append(spans, doubt(time.Time{}, time.Time{}))
	}
	if !since.IsZero() {
		spans = append(spans, doubt(time.Time{}, since))
	}
	if !n.oldest.Span.First {
		spans = append(spans, doubt(time.Time{}, n.oldest.TS))
	}
	spans = append(spans, doubt(vouchesUntil(sign), time.Time{}))

	for _, pod := range sign.Running {
		if pod.ReadyFrom != 0 {
			open := record.Span{Namespace: pod.Namespace, Workload: pod.Workload, Pod: record.IDOf(pod.UID), From: sign.ServerTime(pod.ReadyFrom)}
			spans = append(spans, Span{Node: node, BootID: sign.BootID, Span: open})
		}
	}
	return spans
}

// vouchesUntil knows that a change would have brought a new sign of life at once, and a minute at rest in any case.
func vouchesUntil(sign *record.SignOfLife) time.Time {
	if sign.AgentStopped || !sign.CutOffAt.IsZero() {
		return sign.LastLooked()
	}
	return sign.TS.Add(record.SignOfLifeEvery + 5*time.Second)
}
