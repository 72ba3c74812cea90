package history

import (
	"github.com/nodesweep/nodesweep/internal/history/judge"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// This file picks the moment at which an unclean pod gets its Event and its count, so that only one agent gives them.

// uncleanInAReboot leaves a pod to the agent of the next boot, which lives long enough to be scraped.
// With no journal, that agent cannot know of a pod that has gone, so this one takes it once the shutdown has begun.
func (k *Keeper) uncleanInAReboot(h judge.History) (due []judge.End) {
	shuttingDown := k.View.Node().State.ShuttingDown
	for _, end := range h.Ends {
		if !end.Outcome.Unclean() || !end.OfAReboot() {
			continue
		}
		ledToThisBoot := end.Reboot == k.taker.BootID()
		underWay := end.Reboot == "" && (shuttingDown || end.Seen == record.NodeDown)
		isGoing := end.Note.Pod.Deleting || !k.taker.Has(end.Note.Pod.UID)
		isLastChance := !k.HasJournal && end.EndedIn == k.taker.BootID() && underWay
		isDue := ledToThisBoot || (isLastChance && isGoing)
		if known := k.written.find(end); isDue && !known.counted {
			known.counted = true
			due = append(due, end)
		}
	}
	return due
}

// uncleanWhileUp takes each pod that a sweep may delete, and that no shutdown ended, as it goes.
func (k *Keeper) uncleanWhileUp(changes []nodewatch.Change) (due []judge.End) {
	for _, c := range changes {
		if !c.DeadPodWent() {
			continue
		}
		end, isKnown := k.EndOf(c.Pod)
		endedWhileUp := isKnown && !end.OfAReboot()
		if endedWhileUp && end.Outcome.Unclean() && end.Note.Candidate {
			due = append(due, end)
		}
	}
	return due
}
