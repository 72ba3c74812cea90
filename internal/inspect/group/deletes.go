package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// deletes are what one node's lines say of nodesweep's own.
type deletes struct {
	byUID map[string][]*record.Delete
	// The first line of a log, and the first of a journal that keeps deletes. A saved history shows only its first delete.
	logBegins, journalBegins time.Time
}

func (s *deletes) onlyItsTimes() deletes {
	return deletes{logBegins: s.logBegins, journalBegins: s.journalBegins}
}

func earliest(held, at time.Time) time.Time { return policy.Earlier(cmp.Or(held, at), at) }

func (s *deletes) noteTime(h *record.Header) {
	switch {
	case h.V == 0:
		s.logBegins = earliest(s.logBegins, h.TS)
	case h.HasDeletes():
		s.journalBegins = earliest(s.journalBegins, h.TS)
	}
}

// add takes any line, and lets go of a delete from before some time.
func (s *deletes) add(l record.Line, since time.Time) {
	d := record.DeleteIn(l)
	if d == nil || d.TS.Before(since) {
		return
	}
	if s.byUID == nil {
		s.byUID = map[string][]*record.Delete{}
	}
	s.byUID[d.UID] = append(s.byUID[d.UID], d)
}

// of is the line that says what became of a pod, or nil if nodesweep did not delete it.
func (s *deletes) of(uid string) (unanswered *record.Delete) {
	lines := s.byUID[uid]
	slices.SortFunc(lines, func(a, b *record.Delete) int { return cmp.Or(a.TS.Compare(b.TS), cmp.Compare(a.Cause, b.Cause)) })
	for _, d := range lines {
		takesItBack := func(other *record.Delete) bool { return other.Msg == record.NotDeleted && other.RecordedAt.Equal(d.TS) }
		switch {
		case d.Msg == record.SweptPod:
			return d
		case d.Msg == record.NoAnswer && !slices.ContainsFunc(lines, takesItBack):
			unanswered = d
		}
	}
	return unanswered
}

// mark gives each pod that nodesweep deleted the time of that, and the cause that it went by.
func (s *deletes) mark(pods []*record.Pod) {
	for i, pod := range pods {
		d := s.of(pod.UID)
		if d == nil || !pod.Terminated() {
			continue
		}
		swept := *pod
		swept.SweptAt = d.TS
		swept.Unconfirmed = d.Msg == record.NoAnswer
		swept.Cause = cmp.Or(d.Cause, pod.Cause)
		pods[i] = &swept
	}
}

// Unrecorded is a time from which a node's deletes are not on record. A zero time leaves that end open.
type Unrecorded struct {
	Node string    `json:"node"`
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// UnrecordedDeletes has them for each node whose periods are wanted. It needs whole journals.
func (r *Records) UnrecordedDeletes() (all []Unrecorded) {
	for _, name := range r.Nodes() {
		if !r.wants(name) {
			continue
		}
		n := r.nodes[name]
		begins := cmp.Or(n.deletes.journalBegins, n.deletes.logBegins)
		var lost []Unrecorded
		for _, file := range []string{record.OthersFile, record.FloodsFile} {
			begins = policy.Later(begins, n.numbers.pushedOutUntil(file))
			for _, l := range n.numbers.lost(file) {
				lost = append(lost, Unrecorded{Node: name, From: l.from, To: l.to})
			}
		}
		all = append(all, Unrecorded{Node: name, To: begins})
		all = append(all, lost...)
	}
	return all
}
