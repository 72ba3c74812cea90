package reboot

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// place is one period of one boot.
type place struct {
	*boot
	when When
}

// placeOf goes by boot IDs and by what the agent saw, since a node's clock is often wrong at boot.
func (s boots) placeOf(l *record.Line) place {
	b := s.byID[l.BootID]
	switch {
	case l.Seen == record.NodeBack:
		return place{b, Reboot}
	case l.Seen == record.NodeDown && !b.livedOnAfter(l.TS):
		if b.next == nil {
			return place{b, Down}
		}
		return place{b.next, Reboot}
	case l.Drained && b.next != nil && !b.lastUncordoned.After(l.TS):
		return place{b.next, Reboot}
	}
	return place{b, Up}
}

// livedOnAfter is true if a shutdown that was under way at some time must have been called off.
func (b *boot) livedOnAfter(at time.Time) bool {
	const newsOfAShutdown = 10 * time.Second // That of its first pod can come sooner.
	switch {
	case b.lastReady.After(at):
		return true
	case b.shutdown != nil:
		return b.shutdown.Since.After(at.Add(newsOfAShutdown))
	case b.next != nil:
		atBoot := b.next.atBoot()
		return atBoot.Watched && !atBoot.ShuttingDown
	}
	return false
}

// placePods puts each end in one period. A pod terminates once, and its first record says when. Before
// that it may have restarted in place in any number of reboots.
func placePods(s boots, facts []*record.Line, settled podSet) {
	type end struct {
		uid string
		place
	}
	terminations := s.terminations(facts)
	claims := claims{}
	folds := record.FoldsOf(facts)
	index := map[end]int{} // where each end is among its period's pods
	for _, l := range facts {
		if l.Pods() == 0 || folds.Include(l) || repeatsASettledEnd(l, settled) {
			continue
		}
		at := s.placeOf(l)
		final, terminated := terminations[l.UID]
		if terminated && isOfTermination(l, at, final) {
			at = final
		}
		if !claims.claim(l, at) {
			l = withNoEnd(l)
		}
		key := end{l.UID, at}
		pods := at.pods[at.when]
		if i, known := index[key]; known {
			pods[i] = fuller(pods[i], l)
			continue
		}
		index[key] = len(pods)
		at.pods[at.when] = append(pods, l)
	}
}

// claims give each run's end to the first period that has it. A pod that has yet to start again at the next shutdown still shows its old one.
type claims map[run]place

type run struct{ uid, startedAt string }

// claim is false if the record shows an end that another period has.
func (c claims) claim(l *record.Line, at place) bool {
	if l.Ends() == 0 || l.StartedAt == "" || l.Outcome == record.AlreadyFailing {
		return true
	}
	first, claimed := c[run{l.UID, l.StartedAt}]
	if !claimed && !l.Terminated() {
		c[run{l.UID, l.StartedAt}] = at
	}
	return !claimed || first == at
}

func withNoEnd(l *record.Line) *record.Line {
	unknown := withOutcome(l, record.Unknown)
	unknown.StopSeconds = nil
	unknown.Limit = ""
	unknown.Containers = nil
	for _, c := range l.Containers {
		unknown.Containers = append(unknown.Containers, record.Container{Name: c.Name, Image: c.Image})
	}
	return unknown
}

// terminations says where each pod terminated, by its UID.
func (s boots) terminations(facts []*record.Line) map[string]place {
	places := map[string]place{}
	for _, l := range facts {
		if l.Pods() == 0 || !l.Terminated() {
			continue
		}
		if _, known := places[l.UID]; !known {
			places[l.UID] = s.placeOf(l)
		}
	}
	return places
}

// isOfTermination is true if a record tells of the pod's final end, and not of a restart in place before that.
func isOfTermination(l *record.Line, at, final place) bool {
	if l.Terminated() {
		return true
	}
	endedBeforeTheReboot := final.boot == at.previous && final.when == Up
	return showsNoEnd(l) && endedBeforeTheReboot
}

// showsNoEnd is true of a record that only says that the sign of life named the pod. It may have ended in the moment after that.
func showsNoEnd(l *record.Line) bool { return !l.Terminated() && l.Ends() == 0 }

func repeatsASettledEnd(l *record.Line, settled podSet) bool {
	if len(settled) == 0 { // This saves hashing every UID of a flood.
		return false
	}
	return (l.Terminated() || showsNoEnd(l)) && settled[record.IDOf(l.UID)]
}
