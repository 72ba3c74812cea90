package group

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// An agent finds when each pod last became Ready. If it is later than lateAgent after its node, a pod can have been Ready before that too.
const lateAgent = 15 * time.Second

// spans are what one node's journal says of its pods' readiness. All are kept, since an outage can begin any time before its node is back.
type spans struct {
	ready, doubts packedSpans
	// restated are the times at which every open span was written again.
	restated  []time.Time
	heartbeat *record.Heartbeat // the latest
	// oldest is the time of its first span. Any before that have been pushed out.
	oldest, latest time.Time
	// lastOfBoot is the time of each boot's last line, and endOfBoot the reboot that ended it.
	lastOfBoot map[string]time.Time
	endOfBoot  map[string]*record.Reboot
	// startOfBoot is the record that each boot's first agent wrote, once it had listed the pods.
	startOfBoot map[string]*record.Reboot
}

func newSpans() spans {
	return spans{lastOfBoot: map[string]time.Time{}, endOfBoot: map[string]*record.Reboot{}, startOfBoot: map[string]*record.Reboot{}}
}

func (s *spans) addReboot(r *record.Reboot) {
	if r.PreviousBootID == "" {
		return
	}
	if held := s.endOfBoot[r.PreviousBootID]; held == nil || inOrder(r, held) > 0 {
		s.endOfBoot[r.PreviousBootID] = r
	}
	if held := s.startOfBoot[r.BootID]; held == nil || inOrder(r, held) < 0 {
		s.startOfBoot[r.BootID] = r
	}
}

// add takes a heartbeat, or a line of the spans' file.
func (s *spans) add(l record.Line) {
	h := l.Head()
	if !h.HasSpans() {
		return
	}
	s.latest = policy.Later(s.latest, h.TS)
	s.lastOfBoot[h.BootID] = policy.Later(s.lastOfBoot[h.BootID], h.TS)
	if heartbeat, isOne := l.(*record.Heartbeat); isOne {
		s.addHeartbeat(heartbeat)
		return
	}

	s.oldest = earliest(s.oldest, h.TS)
	span, isSpan := l.(*record.Span)
	switch {
	case !isSpan:
		s.restated = append(s.restated, h.TS)
	case h.Msg == record.PodWasReady:
		s.ready.add(span)
		s.ready.thin()
	default:
		s.doubts.add(span)
	}
}

func (s *spans) addHeartbeat(h *record.Heartbeat) {
	if s.heartbeat == nil || cmp.Or(h.TS.Compare(s.heartbeat.TS), s.heartbeat.VouchesUntil().Compare(h.VouchesUntil())) > 0 {
		s.heartbeat = h
	}
	if len(h.Open) > 0 {
		s.restated = append(s.restated, h.TS)
	}
	for _, span := range h.Open {
		s.ready.add(span)
	}
}

// reachBackTo is true if the node's agents were keeping spans at that time, and none from then has been pushed out.
func (s *spans) reachBackTo(at time.Time) bool {
	return !s.oldest.IsZero() && !at.Before(s.oldest.Truncate(time.Second))
}

// doubted has a span for each time that the journal does not cover. It comes before any call of since.
func (s *spans) doubted(node string, lost []loss) (all []downtime.Span) {
	slices.SortFunc(s.restated, time.Time.Compare)
	s.ready.settle()
	for _, stretch := range s.notCovered(lost) {
		all = append(all, downtime.Span{Node: node, Stretch: stretch, NotWatched: true})
	}
	for _, stretch := range s.unlisted(s.ready.firstStarts()) {
		all = append(all, downtime.Span{Node: node, Stretch: stretch, Unlisted: true})
	}
	for i := range all {
		toWholeSeconds(&all[i])
	}
	return all
}

// since has each of a workload's spans once that had not ended by some time.
func (s *spans) since(at time.Time, node string, w workloadName) (all []downtime.Span) {
	for _, packed := range s.ready.of(w) {
		span := s.withItsEnd(s.ready.line(&packed))
		span.Node = node
		if span.To.IsZero() || !policy.Later(span.To, span.EndedBy).Before(at) {
			toWholeSeconds(&span)
			all = append(all, span)
		}
	}
	return all
}

// toWholeSeconds is for the times that were taken from a line's own.
func toWholeSeconds(s *downtime.Span) {
	s.From = s.From.Truncate(time.Second)
	s.To = s.To.Truncate(time.Second)
	s.EndedBy = s.EndedBy.Truncate(time.Second)
}

// withItsEnd says between which two times a span ended, where its line cannot.
func (s *spans) withItsEnd(line record.Span) downtime.Span {
	span := downtime.Span{BootID: line.BootID, Stretch: line.Stretch}
	reboot := s.endOfBoot[line.BootID]
	switch {
	case span.To.IsZero():
		if leftOutAt := s.nextRestated(line.TS); !leftOutAt.IsZero() { // The line of its end is lost.
			span.To = line.TS
			span.EndUnseen = true
			span.EndedBy = leftOutAt
			span.UntilDown = reboot != nil && !leftOutAt.Before(reboot.TS)
		}
	case span.EndUnseen && reboot == nil:
		span.EndedBy = line.TS // The next boot's agent wrote it.
	case span.EndUnseen:
		span.To, span.EndedBy = boundsOfAnUnseenEnd(span.To, reboot)
	}
	return span
}

// boundsOfAnUnseenEnd takes the last sign of life of the pod's boot.
func boundsOfAnUnseenEnd(lastSign time.Time, r *record.Reboot) (after, by time.Time) {
	by = cmp.Or(r.BootedAt, r.BackAt, r.TS)
	switch {
	case r.Kind == record.Crash && r.Gap == "":
		return lastSign, policy.Earlier(by, lastSign.Add(record.HeartbeatEvery))
	case r.Kind == record.Graceful && !r.DownAt.IsZero():
		return policy.Earlier(lastSign, r.DownAt), by // A shutdown stops the agent last.
	}
	return lastSign, by
}

// nextRestated is zero if the open spans have not been written again since some time.
func (s *spans) nextRestated(after time.Time) time.Time {
	at := sort.Search(len(s.restated), func(i int) bool { return s.restated[i].After(after) })
	if at == len(s.restated) {
		return time.Time{}
	}
	return s.restated[at]
}

// notCovered are the times in which a pod may have been Ready with no span to show it, or not Ready within its span.
func (s *spans) notCovered(lost []loss) (doubts []record.Stretch) {
	if s.oldest.IsZero() {
		return []record.Stretch{{}}
	}
	vouchedUntil := s.latest
	if s.heartbeat != nil {
		vouchedUntil = s.heartbeat.VouchesUntil()
	}
	doubts = append(doubts, record.Stretch{From: vouchedUntil})
	for _, l := range lost {
		doubts = append(doubts, record.Stretch{From: l.from, To: s.nextRestated(l.to)})
	}

	hasItsBeginning := false
	for _, packed := range s.doubts.all {
		d := new(s.doubts.line(&packed))
		stretch := d.Stretch
		isAtTheBeginning := d.TS.Before(s.oldest.Add(time.Minute))
		hasItsBeginning = hasItsBeginning || (d.First && isAtTheBeginning)
		if d.First && d.From.IsZero() {
			stretch.From = s.lastLineBefore(d) // Its agent knew nothing of the earlier ones, and their spans are still there.
		}
		if r := s.startOfBoot[d.BootID]; r != nil && spansTheBoot(d, r) {
			stretch.To = r.BootedAt // From then on, the pods' own times say what happened.
		}
		doubts = append(doubts, stretch)
	}
	if !hasItsBeginning {
		doubts = append(doubts, record.Stretch{To: s.oldest})
	}
	return doubts
}

// spansTheBoot is true of a whole node's doubt from before a boot until its first list.
func spansTheBoot(d *record.Span, r *record.Reboot) bool {
	endsAtTheFirstList := !d.To.Before(r.BootedAt) && !d.To.After(r.TS)
	isOfTheWholeNode := !d.First && d.Workload == ""
	return isOfTheWholeNode && d.From.Before(r.BootedAt) && endsAtTheFirstList
}

// unlisted are the times for which the node was back or ran pods, and its agent was late.
func (s *spans) unlisted(firstStart map[string]time.Time) (times []record.Stretch) {
	for _, r := range s.startOfBoot {
		back := earliest(r.BackAt, cmp.Or(firstStart[r.BootID], r.BackAt))
		if r.Gap != "" {
			back = cmp.Or(r.BootedAt, back)
		}
		if !back.IsZero() && r.TS.Sub(back) > lateAgent {
			times = append(times, record.Stretch{From: back, To: r.TS})
		}
	}
	return times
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
