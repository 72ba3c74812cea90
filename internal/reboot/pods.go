package reboot

import "github.com/nodesweep/nodesweep/internal/record"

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
	// A shutdown that is followed by Ready in the same boot was cancelled.
	case l.Seen == record.NodeDown && !b.lastReady.After(l.TS):
		if b.next == nil {
			return place{b, Down}
		}
		return place{b.next, Reboot}
	case l.Drained && b.next != nil && !b.lastUncordoned.After(l.TS):
		return place{b.next, Reboot}
	}
	return place{b, Up}
}

// placePods puts each end in one period. A pod terminates once, and its first record says when. Before
// that it may have restarted in place in any number of reboots.
func placePods(s boots, facts []*record.Line) {
	type end struct {
		uid string
		place
	}
	terminations := s.terminations(facts)
	folds := record.FoldsOf(facts)
	index := map[end]int{} // where each end is among its period's pods
	for _, l := range facts {
		if l.Pods() == 0 || folds.Include(l) {
			continue
		}
		at := s.placeOf(l)
		final, terminated := terminations[l.UID]
		if terminated && isOfTermination(l, at, final) {
			at = final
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
	// The sign of life can name a pod that ended in the minute after it.
	endedBeforeTheReboot := final.boot == at.previous && final.when == Up
	return l.Outcome == record.Unknown && endedBeforeTheReboot
}
