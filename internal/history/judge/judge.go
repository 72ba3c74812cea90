// Package judge turns one node's notes into records. It is the only code that says which reboot ended a pod,
// and how. It does no I/O and reads no clock. Read it in this order:
//
//	judge.go      the whole of it, step by step
//	window.go     how the node went down between two boots
//	ends.go       which pods it ended
//	outcome.go    how each of them took that
//	spans.go      when each pod was Ready, and when nobody watched
//	timeline.go   puts the notes of each boot in order for those, and pod.go the notes of each pod
//	record.go     writes an end out
//
// Every time in it is Unix seconds by the server's clock, and 0 where nothing says.
// Where its rules do not settle something, the answer is unknown.
package judge

import (
	"cmp"
	"math"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
)

const (
	// slack is the seconds between two times of one moment. They are whole seconds, and are posted a little later.
	slack = 2
	never = math.MaxInt64 / 2
)

// History is what one node's notes come to. Its records have no time and no node's name yet.
type History struct {
	Reboots []record.Reboot
	Ends    []End
	Spans   []record.Span
	// Latest is the reboot that led to the present boot, or nil. That reboot may have been settled already.
	Latest *record.Reboot
}

// Judge takes a node's notes in the order in which they were taken.
func Judge(all []*notes.Note) (h History) {
	t := replay(all)
	before := &boot{} // Nothing is known of what came before the first note.
	for _, after := range t.boots {
		if len(after.watches) == 0 && after.next == nil {
			break // Its pods have yet to be listed.
		}
		w := newWindow(before, after, t.pods)
		h.judgeReboot(w, t.pods)
		h.Spans = append(h.Spans, w.doubts(t.pods)...)
		before = after
	}
	if before.next == nil {
		h.Ends = append(h.Ends, underWay(before, t.pods).claimEnds(t.pods)...)
	}
	h.Ends = append(h.Ends, t.unclaimedEnds()...)
	h.Spans = append(h.Spans, t.spans()...)
	return h
}

func (h *History) judgeReboot(w *window, pods []*pod) {
	if w.after.settledAt != 0 { // It has its records, and the notes no longer cover it.
		h.Latest = cmp.Or(w.after.settledReboot, new(w.reboot(nil, pods)))
		return
	}
	if w.wentOnAt != 0 && w.before.shutdown.by != 0 {
		// The shutdown that was seen led to some other boot, or to none. Nobody is blamed for this reboot on the strength of it.
		for _, end := range underWay(w.before, pods).claimEnds(pods) {
			end.Reboot = w.after.id
			h.Ends = append(h.Ends, end)
		}
	}
	var ends []End
	if !w.firstBoot() {
		ends = w.claimEnds(pods)
	}
	h.Ends = append(h.Ends, ends...)
	h.Latest = new(w.reboot(ends, pods))
	h.Reboots = append(h.Reboots, *h.Latest)
}

// Alone is the end of a terminated pod of which only one version is known. Its boot ID is the caller's to set.
func Alone(n *notes.Note) End {
	p := newPod(n, nil)
	p.take(n, false)
	end := p.endByItself()
	if p.marked != 0 || end.Outcome == record.Lost {
		end.Seen = record.NodeBack
	}
	return end
}

// unclaimedEnds are for the pods that are over, and that no reboot or drain has ended.
func (t *timelines) unclaimedEnds() (ends []End) {
	for _, p := range t.pods {
		if p.over() == never || p.accountedFor {
			continue
		}
		end := p.endByItself()
		in, next := t.bootAt(p.over())
		end.Settled = p.over() <= max(t.boots[0].settledAt, p.judgedUntil)
		end.EndedIn = in.id
		end.BootID = cmp.Or(in.id, next.id)
		stoppedByAShutdown := p.marked != 0 || end.Outcome == record.Lost
		unwatched := p.over() > in.lastSign || end.Settled
		if stoppedByAShutdown && unwatched {
			end.Seen = record.NodeBack
			end.Earlier = true
			end.BootID = cmp.Or(next.id, in.id)
		}
		if end.Earlier && in.id != "" && !end.Settled { // With no notes from before, it may have lain there through many boots.
			end.Reboot = next.id
		}
		ends = append(ends, end)
	}
	return ends
}

// bootAt is the boot in which some time fell, and the next boot. Either may be empty.
func (t *timelines) bootAt(at int64) (in, next *boot) {
	in = &boot{}
	for _, b := range t.boots {
		if b.began > at {
			return in, b
		}
		in = b
	}
	return in, &boot{}
}
