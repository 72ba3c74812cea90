package group

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// place is one period of one boot.
type place struct {
	*boot
	when When
}

// end is one pod's, with the record that stands for it.
type end struct {
	*record.Pod
	place
	endedIn string
	isSaved bool
}

// placeOf sends a record from a drain or a shutdown to the next boot, unless that was called off.
func (s *boots) placeOf(r *record.Pod) place {
	b := s.byID[r.BootID]
	inAShutdown := r.Seen == record.NodeDown && !b.livedOnAfter(r.TS)
	isALateCopy := r.Msg == record.DeletingPod && b.isOutOfOrder(s)
	inADrain := r.Drained && !b.lastUncordoned.After(r.TS)
	switch {
	case r.Earlier || (r.Seen == record.NodeBack && isALateCopy):
		return place{b, Earlier}
	case r.Seen == record.NodeBack:
		return place{b, Reboot}
	case inAShutdown && b.next == nil && b.isOutOfOrder(s):
		return place{b, Earlier}
	case inAShutdown && b.next == nil:
		return place{b, Down}
	case (!inAShutdown && !inADrain) || b.next == nil:
		return place{b, Up}
	case b.shutdown != nil && b.next.reboot != nil && b.next.reboot.Gap == record.Missed:
		return place{b.next, Earlier} // That shutdown led to some other boot.
	}
	return place{b.next, Reboot}
}

// livedOnAfter is true if a shutdown that was under way at some time must have been called off.
func (b *boot) livedOnAfter(at time.Time) bool {
	const newsOfAShutdown = 10 * time.Second // A pod's end can be reported this long before the Node reports the shutdown.
	aLaterOneBegan := b.shutdown != nil && b.shutdown.Since.After(at.Add(newsOfAShutdown))
	return b.lastReady.After(at) || aLaterOneBegan
}

// endedIn tells the ends of a pod that restarts in place apart.
func (s *boots) endedIn(r *record.Pod) string {
	b := s.byID[r.BootID]
	switch {
	case r.Seen != record.NodeBack:
		return r.BootID
	case b != nil && b.previous != nil:
		return b.previous.id
	}
	return "before " + r.BootID
}

// placePods takes the lines in order.
func (s *boots) placePods(lines []record.Line, saved []*Period) {
	ends := ends{byUID: map[string][]*end{}}
	folded := foldedAway(lines)
	for _, l := range lines {
		r, isPod := l.(*record.Pod)
		if !isPod || r.UID == "" || folded(r) {
			continue
		}
		at := s.placeOf(r)
		// It was still stopping when its shutdown was called off, so it did not end then.
		livedOn := r.Seen == record.NodeDown && at.when == Up && !r.Terminated()
		// The rest of its boot is before the window, or has been pushed out.
		revisesWhatIsGone := r.Revised && at.isOutOfOrder(s)
		if !livedOn && !revisesWhatIsGone {
			ends.add(end{Pod: r, place: at, endedIn: s.endedIn(r)})
		}
	}
	for _, p := range saved {
		for _, r := range p.Pods {
			ends.add(end{Pod: r, place: place{s.byID[p.BootID], p.When}, endedIn: s.endedIn(r), isSaved: true})
		}
	}
	for _, e := range ends.all {
		e.pods[e.when] = append(e.pods[e.when], e.Pod)
	}
}

type ends struct {
	all   []*end
	byUID map[string][]*end
}

// add knows that a pod terminates once, and ends once in a boot.
func (s *ends) add(e end) {
	known := s.byUID[e.UID]
	at := slices.IndexFunc(known, func(k *end) bool { return k.Terminated() && e.Terminated() })
	if at < 0 {
		at = slices.IndexFunc(known, func(k *end) bool { return k.endedIn == e.endedIn })
	}
	if at < 0 {
		s.all = append(s.all, &e)
		s.byUID[e.UID] = append(known, &e)
		return
	}
	held := known[at]
	// One source may end before the boot that another knows of.
	hasFoundItsReboot := e.isSaved && e.when == Reboot && held.when > Reboot
	if e.Revised || hasFoundItsReboot {
		held.place = e.place
	}
	held.Pod = merged(held.Pod, e.Pod)
}

// merged takes two records of one end, the earlier first. It keeps the last lines of either, since a pod's logs soon go.
func merged(earlier, later *record.Pod) *record.Pod {
	winner := *earlier
	other := later
	if replaces(later, earlier) {
		winner = *later
		other = earlier
		if earlier.OfAReboot() == later.OfAReboot() { // Otherwise a filter may have left the earlier one out.
			winner.TS = earlier.TS
		}
		winner.Drained = later.Drained || (earlier.Drained && !later.Revised)
	}
	winner.LeftOut = earlier.LeftOut || later.LeftOut
	winner.Containers = slices.Clone(winner.Containers)
	for i, c := range winner.Containers {
		same := slices.IndexFunc(other.Containers, func(o record.Container) bool { return o.Name == c.Name })
		if same >= 0 && len(c.LastLines) == 0 && winner.Outcome != record.Clean {
			winner.Containers[i].LastLines = other.Containers[same].LastLines
		}
	}
	return &winner
}

// replaces is true of the judge's own revision. Any other record may be from one who saw less, so it must show more.
func replaces(later, earlier *record.Pod) bool {
	switch {
	case later.Revised:
		return true
	case later.Count != earlier.Count:
		return later.Count > earlier.Count
	case (later.Outcome == record.Unknown) != (earlier.Outcome == record.Unknown):
		return earlier.Outcome == record.Unknown
	case earlier.Outcome == record.Killed && later.Outcome == record.Lost:
		return false // It outlasted a shutdown, so the runtime found it gone.
	case later.Ends() != earlier.Ends():
		return later.Ends() > earlier.Ends()
	}
	return later.Terminated() && !earlier.Terminated()
}
