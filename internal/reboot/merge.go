package reboot

import (
	"slices"

	"github.com/nodesweep/nodesweep/internal/record"
)

// fuller merges two accounts of one end. The kubelet can report a container's end late, and lose it
// again at a boot. Of two that know as much, the first saw more of the stop.
func fuller(first, second *record.Line) *record.Line {
	best := *first
	other := second
	if knowsMore(second, first) {
		best = *second
		other = first
	}
	best.TS = first.TS
	best.Drained = first.Drained || second.Drained
	best.LeftOut = first.LeftOut || second.LeftOut
	return withLastLinesOf(best, other)
}

// knowsMore goes by the first thing in which two accounts differ.
func knowsMore(a, b *record.Line) bool {
	switch {
	case a.Count != b.Count:
		return a.Count > b.Count
	case killedAndThenLost(a, b) || killedAndThenLost(b, a):
		return a.Outcome == record.Killed
	case a.Ends() != b.Ends():
		return a.Ends() > b.Ends()
	case knowsOutcome(a) != knowsOutcome(b):
		return knowsOutcome(a)
	case a.Terminated() != b.Terminated():
		return a.Terminated()
	}
	return a.StopSeconds != nil && b.StopSeconds == nil
}

// killedAndThenLost is true of a pod that outlasted a shutdown. The runtime finds it gone after the boot.
func killedAndThenLost(a, b *record.Line) bool {
	return a.Outcome == record.Killed && b.Outcome == record.Lost
}

func knowsOutcome(l *record.Line) bool { return l.Outcome != record.Unknown }

// withLastLinesOf returns a copy of l, in which a container that has no last lines takes those of the other account.
func withLastLinesOf(l record.Line, other *record.Line) *record.Line {
	l.Containers = slices.Clone(l.Containers)
	if l.Outcome == record.Clean {
		return &l
	}
	for i, c := range l.Containers {
		same := slices.IndexFunc(other.Containers, func(o record.Container) bool { return o.Name == c.Name })
		if same >= 0 && len(c.LastLines) == 0 {
			l.Containers[i].LastLines = other.Containers[same].LastLines
		}
	}
	return &l
}
