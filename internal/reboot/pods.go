package reboot

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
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
	// An earlier release said node-down in any blip. There the next Ready tells them apart, as it does a cancelled shutdown.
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
	terminated, index, folded := map[string]place{}, map[end]int{}, map[record.ID]string{}
	for _, l := range facts {
		if _, known := terminated[l.UID]; l.Pods() > 0 && l.Terminated() && !known {
			terminated[l.UID] = s.placeOf(l)
		}
		for _, id := range l.Folded {
			folded[id] = l.UID
		}
	}
	for _, l := range facts {
		if l.Pods() == 0 {
			continue
		}
		if len(folded) > 0 && l.Outcome == record.NeverStarted && l.Count == 0 && folded[record.IDOf(l.UID)] != "" {
			continue
		}
		at := s.placeOf(l)
		// The sign of life can name a pod that ended in the minute after it.
		if final, ended := terminated[l.UID]; ended && (l.Terminated() || l.Outcome == record.Unknown && final.boot == at.previous && final.when == Up) {
			at = final
		}
		pods := &at.pods[at.when]
		if i, known := index[end{l.UID, at}]; known {
			(*pods)[i] = fuller((*pods)[i], l)
		} else {
			index[end{l.UID, at}], *pods = len(*pods), append(*pods, l)
		}
	}
}

// fuller merges two accounts of one end. The kubelet can report a container's end late, and lose it
// again at a boot. Of two that know as much, the first saw more of the stop.
func fuller(first, second *record.Line) *record.Line {
	rank := func(l *record.Line) []int {
		return []int{l.Count, l.Ends(), number(l.Outcome != record.Unknown), number(l.Terminated()), number(l.StopSeconds != nil)}
	}
	best, other := *first, second
	if slices.Compare(rank(second), rank(first)) > 0 {
		best, other = *second, first
		best.TS, best.Drained = first.TS, first.Drained || second.Drained
	}
	best.Containers = slices.Clone(best.Containers)
	for i, c := range best.Containers {
		at := slices.IndexFunc(other.Containers, func(o record.Container) bool { return o.Name == c.Name })
		if at >= 0 && len(c.LastLines) == 0 && best.Outcome != record.Clean {
			best.Containers[i].LastLines = other.Containers[at].LastLines
		}
	}
	return &best
}

func number(b bool) int {
	if b {
		return 1
	}
	return 0
}

// setAsideEarlier is for pods that were first recorded after a boot, and may have lain there through
// several. Nothing starts during a shutdown, and none takes an hour, so a pod that ended before
// another started, or long before another ended, is from an earlier one.
func (b *boot) setAsideEarlier() {
	var since time.Time
	atLeast := func(text string, less time.Duration) {
		if t, err := time.Parse(time.RFC3339, text); err == nil && t.Add(-less).After(since) {
			since = t.Add(-less)
		}
	}
	for _, l := range b.pods[Reboot] {
		// A crash loop does start again during a shutdown, and the kubelet dates the other ends from the boot.
		if l.Outcome == record.Clean || l.Outcome == record.Killed || l.Outcome == record.Lost {
			atLeast(l.StartedAt, 5*time.Second)
		}
		if l.Cause == policy.Shutdown && (l.Outcome == record.Clean || l.Outcome.Unclean()) {
			atLeast(l.FinishedAt, time.Hour)
		}
	}
	b.pods[Reboot] = slices.DeleteFunc(b.pods[Reboot], func(l *record.Line) bool {
		finishedAt, err := time.Parse(time.RFC3339, l.FinishedAt)
		earlier := err == nil && l.Seen == record.NodeBack && l.Terminated() && finishedAt.Before(since) && !b.expected[record.IDOf(l.UID)]
		if earlier {
			b.pods[Earlier] = append(b.pods[Earlier], l)
		}
		return earlier
	})
}
