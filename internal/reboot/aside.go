package reboot

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// setAsideEarlier is for pods that were first recorded after a boot, and may have lain there through several.
func (b *boot) setAsideEarlier() {
	cutoff := earliestEnd(b.pods[Reboot])
	kept := b.pods[Reboot][:0]
	for _, l := range b.pods[Reboot] {
		if b.isOfEarlierReboot(l, cutoff) {
			b.pods[Earlier] = append(b.pods[Earlier], l)
		} else {
			kept = append(kept, l)
		}
	}
	b.pods[Reboot] = kept
}

func (b *boot) isOfEarlierReboot(l *record.Line, cutoff time.Time) bool {
	if l.Seen != record.NodeBack || !l.Terminated() {
		return false
	}
	finishedAt, err := time.Parse(time.RFC3339, l.FinishedAt)
	if err != nil || !finishedAt.Before(cutoff) {
		return false
	}
	return !b.expected[record.IDOf(l.UID)]
}

// earliestEnd is the earliest that a pod can have ended in the latest reboot. Nothing starts during a
// shutdown, and none takes an hour, so a pod that ended before another started, or long before another
// ended, is from an earlier one.
func earliestEnd(pods []*record.Line) time.Time {
	var earliest time.Time
	for _, l := range pods {
		startedAt, err := time.Parse(time.RFC3339, l.StartedAt)
		if err == nil && startedBeforeShutdown(l) {
			earliest = later(earliest, startedAt.Add(-5*time.Second))
		}
		finishedAt, err := time.Parse(time.RFC3339, l.FinishedAt)
		if err == nil && finishedInShutdown(l) {
			earliest = later(earliest, finishedAt.Add(-time.Hour))
		}
	}
	return earliest
}

// startedBeforeShutdown leaves out what may be a crash loop, which does start again during a shutdown.
func startedBeforeShutdown(l *record.Line) bool {
	return l.Outcome == record.Clean || l.Outcome == record.Killed || l.Outcome == record.Lost
}

// finishedInShutdown leaves out the other ends, which the kubelet dates from the boot.
func finishedInShutdown(l *record.Line) bool {
	exited := l.Outcome == record.Clean || l.Outcome.Unclean()
	return exited && l.Cause == policy.Shutdown
}
