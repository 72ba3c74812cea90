package reboot

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// longestShutdown is more than any takes.
	longestShutdown = time.Hour
	// A kubelet may still start a pod for lastStarts after its shutdown has ended another.
	lastStarts = 5 * time.Second
)

// setAsideEarlier is for pods that were first recorded after a boot, and may have lain there through several.
func (b *boot) setAsideEarlier() {
	cutoff := b.earliestEnd()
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
	if l.Seen != record.NodeBack || !l.Terminated() || b.expected[record.IDOf(l.UID)] {
		return false
	}
	// An agent that watched to the end has named every pod that had run.
	// A pod that started in the last moment before a crash is the exception.
	wouldBeNamed := l.Outcome != record.NeverStarted && l.Outcome != record.Lost
	if b.watchedThroughout() && wouldBeNamed {
		return true
	}
	finishedAt, err := time.Parse(time.RFC3339, l.FinishedAt)
	return err == nil && finishedAt.Before(cutoff)
}

// earliestEnd is the earliest that a pod can have ended in the latest reboot. Nothing starts during a
// shutdown, and none takes an hour, so a pod that ended before another started, or long before another
// ended, is from an earlier one.
func (b *boot) earliestEnd() time.Time {
	pods := b.pods[Reboot]
	earliest := b.atBoot().LastAdmission.Add(-lastStarts)
	for _, l := range pods {
		startedAt, err := time.Parse(time.RFC3339, l.StartedAt)
		if err == nil && startedBeforeShutdown(l) {
			earliest = later(earliest, startedAt.Add(-lastStarts))
		}
		finishedAt, err := time.Parse(time.RFC3339, l.FinishedAt)
		if err == nil && finishedInShutdown(l) {
			earliest = later(earliest, finishedAt.Add(-longestShutdown))
		}
	}
	// A leftover that is still there is likely to be the last reboot's, however long the node was off. Of the other pods that cannot be said.
	if !slices.ContainsFunc(pods, isLeftover) {
		earliest = later(earliest, b.atBoot().BootedAt.Add(-longestShutdown))
	}
	return earliest
}

func isLeftover(l *record.Line) bool { return l.Terminated() && !l.Lingers() }

// startedBeforeShutdown leaves out what may be a crash loop, which does start again during a shutdown.
func startedBeforeShutdown(l *record.Line) bool {
	return l.Outcome == record.Clean || l.Outcome == record.Killed || l.Outcome == record.Lost
}

// finishedInShutdown leaves out the other ends, which the kubelet dates from the boot.
func finishedInShutdown(l *record.Line) bool {
	exited := l.Outcome == record.Clean || l.Outcome.Unclean()
	return exited && l.Cause == policy.Shutdown
}
