package simulation

import (
	"cmp"
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// This file holds each reboot, with its pods and its times, to the truth.

// rows leaves out the agent's own pods, and those that never started.
func rows(p *shownReboot) []*record.Pod {
	return slices.DeleteFunc(slices.Clone(p.pods), func(pod *record.Pod) bool {
		return pod.OwnerName == "nodesweep" || pod.Outcome == record.NeverStarted
	})
}

// checkReboot takes what the history says of it, or nil.
func (s *nodeScore) checkReboot(ended int, p *shownReboot) {
	truth := s.truth.reboots[ended]
	s.counts[scored]++
	if s.wasWatched(ended) {
		s.counts[watched]++
		if (p == nil || p.Gap != "") && !truth.inAHurry {
			s.wrong(ended, wrongGap, "nothing was away, and it is not complete: %+v", p)
		}
	}
	if p == nil {
		return
	}
	before := len(s.all)
	s.checkKind(ended, p)
	s.checkPods(ended, p)
	hasAWrongAnswer := len(s.all) > before
	s.checkTimes(ended, p)
	if p.Gap != "" {
		return
	}

	s.counts[complete]++
	if hasAWrongAnswer {
		s.counts[wrongComplete]++
	}
	hidesABoot := bootNumber(p.PreviousBootID) != ended
	ranOn := truth.unwatchedFor > lastMoment && (p.Kind == record.Crash || !within(tolerance, p.DownAt.Unix(), truth.downAt))
	wasBackUnnoticed := p.BackAt.Unix() > truth.backAt+firstStart
	if hidesABoot || ranOn || wasBackUnnoticed {
		s.unnoticed = append(s.unnoticed, stretch{p.DownAt.Unix(), p.BackAt.Unix()})
	}
	if hidesABoot {
		s.wrong(ended, wrongHidden, "it is complete, and hides a boot")
	}
	s.checkUnknown(ended, p)
}

func (s *nodeScore) checkKind(ended int, p *shownReboot) {
	truth := s.truth.reboots[ended]
	want := record.Crash
	if truth.how == graceful {
		want = record.Graceful
	}
	switch {
	case p.Kind == want || (truth.powerCut && p.Kind == record.Crash && p.Gap != ""):
		s.counts[rightKinds]++
	case p.Kind != record.UnknownKind || p.Gap == "":
		s.wrong(ended, wrongKinds, "it is %s, and was %s", p.Kind, want)
	}
}

func (s *nodeScore) checkPods(ended int, p *shownReboot) {
	truth := s.truth.reboots[ended]
	for uid, e := range truth.ends {
		isListed := slices.ContainsFunc(p.pods, func(pod *record.Pod) bool { return pod.UID == uid })
		if !isListed && !e.optional && p.Gap == "" {
			s.wrong(ended, wrongMissing, "%s is missing", uid)
		}
	}
	for _, pod := range rows(p) {
		e := truth.ends[pod.UID]
		switch {
		case e == nil:
			s.wrong(ended, wrongPods, "%s is listed, and it did not end that", pod.UID)
		case e.optional:
			s.counts[uncheckedEnds]++
		case pod.Outcome == record.Unknown:
			s.counts[unknownEnds]++
		case !slices.Contains(e.outcomes, pod.Outcome):
			s.wrong(ended, wrongOutcomes, "%s is %s, and was %v", pod.UID, pod.Outcome, e.outcomes)
		case pod.Limit != "" && e.limit != "" && pod.Limit != e.limit:
			s.wrong(ended, wrongOutcomes, "%s met the limit %q, and it was %q", pod.UID, pod.Limit, e.limit)
		case pod.Drained != e.drained && (pod.Drained || p.Gap == "") && len(e.outcomes) == 1 && !truth.inAHurry:
			s.wrong(ended, wrongOutcomes, "%s has drained: %t", pod.UID, pod.Drained)
		default:
			s.counts[rightOutcomes]++
		}
	}
}

func (s *nodeScore) checkUnknown(ended int, p *shownReboot) {
	for _, pod := range rows(p) {
		e := s.truth.reboots[ended].ends[pod.UID]
		if e == nil || pod.Outcome != record.Unknown || slices.Contains(e.outcomes, record.Unknown) {
			continue
		}
		wasShown := e.run != nil && e.run.endIsShown && e.run.stopBegan != 0
		if wasShown || p.Kind == record.Crash {
			s.wrong(ended, wrongUnknown, "%s is unknown, though that can be known", pod.UID)
		}
	}
}

func (s *nodeScore) checkEachEndOnce(whole *answer) {
	seen := map[[2]string]bool{}
	for _, pod := range whole.Pods {
		key := [2]string{pod.UID, pod.StartedAt}
		if pod.Node != s.name || pod.Ends() == 0 || pod.Outcome == record.AlreadyFailing || pod.Outcome == record.Unknown {
			continue
		}
		if seen[key] {
			s.wrong(bootNumber(cmp.Or(pod.Reboot, pod.BootID))-1, wrongRepeat, "an end of %s is there again", pod.UID)
		}
		seen[key] = true
	}
}

func within(seconds, a, b int64) bool { return max(a-b, b-a) <= seconds }

func (s *nodeScore) checkTimes(ended int, p *shownReboot) {
	truth := s.truth.reboots[ended]
	allowed := int64(2)
	if p.DownAtUncertain {
		allowed += 60
	}
	isOnlyALastSign := p.Gap != "" && (p.DownAtUncertain || p.DownAt.IsZero())
	if downAt := p.DownAt.Unix(); !isOnlyALastSign && !within(allowed, downAt, truth.downAt) {
		s.wrong(ended, wrongTimes, "it went down %d s from its downAt", truth.downAt-downAt)
	}
	backAt := p.BackAt.Unix()
	if (backAt < truth.kubeletAt-2 || backAt > truth.backAt+firstStart) && !slices.Contains(s.truth.readyChangedAt, backAt) {
		s.wrong(ended, wrongTimes, "it was back %d s from its backAt", truth.backAt-backAt)
	}
	for _, pod := range rows(p) {
		e := truth.ends[pod.UID]
		if pod.StopSeconds == nil || e == nil || e.run == nil {
			continue
		}
		s.counts[stopTimes]++
		took := int64(0)
		if e.run.stopBegan != 0 {
			took = e.run.ended - e.run.stopBegan
		}
		if !within(2, *pod.StopSeconds, took) {
			s.wrong(ended, wrongTimes, "%s took %d s, and not %d", pod.UID, took, *pod.StopSeconds)
		}
	}
}

// checkBlame takes the Events, which cannot be taken back, and the history as it ends up.
func (s *nodeScore) checkBlame() {
	for boot, p := range s.said {
		for _, pod := range rows(p) {
			if pod.Outcome.Unclean() {
				s.blamed[blamed{pod.UID, boot}] = true
			}
		}
	}
	for b := range s.blamed {
		if !s.wasEverUnclean(b) {
			s.wrong(b.boot-1, s.withOrWithout(wrongBlame), "%s is blamed, and no reboot ended it uncleanly", b.uid)
		}
	}
	for ended, truth := range s.truth.reboots {
		for uid, e := range truth.ends {
			if len(e.outcomes) > 1 || !e.outcomes[0].Unclean() {
				continue
			}
			s.counts[s.withOrWithout(trulyUnclean)]++
			if s.blamed[blamed{uid, ended + 1}] {
				s.counts[s.withOrWithout(rightlyBlamed)]++
			}
		}
	}
}

func (s *nodeScore) wasEverUnclean(b blamed) bool {
	for ended, truth := range s.truth.reboots {
		e := truth.ends[b.uid]
		inTime := ended == b.boot-1 || (ended < b.boot && !s.wasWatched(b.boot-1))
		if inTime && e != nil && slices.ContainsFunc(e.outcomes, record.Outcome.Unclean) {
			return true
		}
	}
	return false
}
