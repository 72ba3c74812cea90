package group

import (
	"cmp"
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// fillIn is for a reboot whose record knows less than the lines around it: a record of formats 1 to 3, or from an agent with no journal.
func (b *boot) fillIn(p *Period) {
	if !p.OfEarlierFormat && p.Gap != record.NoJournal {
		return
	}
	if slices.ContainsFunc(p.Pods, func(pod *record.Pod) bool { return pod.Cause == policy.Shutdown }) {
		p.wasGraceful()
	}
	p.Began = p.DownAt
	if b.previous != nil {
		p.takeWhatWasSeenOf(b.previous)
	}
	if !p.OfEarlierFormat {
		return
	}
	if b.ranUnwatched && p.Gap != record.NoJournal {
		p.Gap = record.Missed
	}
	if p.Kind == record.Crash && p.Gap == record.Missed {
		p.Kind = record.UnknownKind
	}
	for i, pod := range p.Pods {
		p.Pods[i] = new(*pod)
		p.Pods[i].Outcome = p.outcomeOf(pod)
	}
}

func (p *Period) wasGraceful() {
	if p.Kind != record.Graceful {
		p.Kind = record.Graceful
		p.Gap = cmp.Or(p.Gap, record.NoAgent)
	}
}

func (p *Period) takeWhatWasSeenOf(previous *boot) {
	p.PreviousBootID = previous.id
	if shutdown := previous.shutdown; shutdown != nil {
		p.wasGraceful()
		p.DownAt = cmp.Or(shutdown.Since, p.DownAt)
		p.DownAtUncertain = p.DownAtUncertain && shutdown.Since.IsZero()
		p.Began = p.DownAt
	}
	if p.Drained {
		p.Began = cmp.Or(previous.cordonedAt, p.Began)
	}
}

// outcomeOf is for a record of formats 1 to 3, which left it to their reader to allow for a reboot with no shutdown.
func (p *Period) outcomeOf(pod *record.Pod) record.Outcome {
	hadAShutdown := p.Kind == record.Graceful && p.Gap != record.Missed
	restartedAfterAnError := !pod.Terminated() && pod.Outcome.Unclean()
	endUnseen := pod.Outcome == record.Unknown && pod.Ends() == 0
	switch {
	case hadAShutdown || pod.Seen != record.NodeBack:
		return pod.Outcome
	case p.Kind == record.Crash && p.Gap == "" && endUnseen:
		return record.Lost
	case p.Kind == record.Crash && restartedAfterAnError:
		return record.AlreadyFailing
	case restartedAfterAnError && pod.Outcome != record.Killed:
		return record.Unknown
	}
	return pod.Outcome
}

// foldedAway returns what is true of a pod's own line, if a line of format 1 that stands for many counts that pod already.
func foldedAway(lines []record.Line) func(*record.Pod) bool {
	folded := map[record.ID]bool{}
	for _, l := range lines {
		if pod, isPod := l.(*record.Pod); isPod {
			for _, id := range pod.Folded {
				folded[id] = true
			}
		}
	}
	return func(pod *record.Pod) bool { return len(folded) > 0 && pod.Count == 0 && folded[record.IDOf(pod.UID)] }
}
