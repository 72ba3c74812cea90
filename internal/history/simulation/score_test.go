package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
)

// What is counted. Nothing is excused: each wrong answer is counted, whoever could have known better.
const (
	failingLives = "lives with a fault where an agent with a journal watched throughout"
	watched      = "reboots that an agent with a journal watched throughout"
	complete     = "reboots that are complete"

	rightKinds     = "kinds that are right"
	rightOutcomes  = "outcomes that are right"
	unknownEnds    = "outcomes that are unknown"
	stopTimes      = "stop times"
	certainOutages = "outages that are certain"
	outageParts    = "outages that say where their time went"
	trulyUnclean   = "unclean pods"
	rightlyBlamed  = "unclean pods that are blamed"

	wrongComplete   = "wrong pod, outcome or kind in a complete reboot"
	wrongHidden     = "wrongly complete reboots, which hide a boot"
	wrongKinds      = "wrong kinds"
	wrongOutcomes   = "wrong outcomes"
	wrongUnknown    = "wrongly unknown in a complete reboot, as an agent was shown the end"
	wrongPods       = "wrongly listed pods"
	wrongRepeat     = "wrongly repeated ends"
	wrongTimes      = "wrong times"
	wrongOutages    = "wrong or missing outages that have no ?"
	wrongScaledDown = "wrongly taken for scaled down, after a drain with no evictions whose replacement never became Ready"
	wrongParts      = "wrong parts of outages"
	wrongBlame      = "wrongly blamed pods"
	wrongSince      = "wrong answers with --since"
	wrongGap        = "wrongly incomplete reboots"
)

const with, without = ", with a journal", ", with no journal"

// score holds one life's history against its truth.
type score struct {
	*world
	counts map[string]int
	// all are its wrong answers. The faults are those of them that an agent had all it needed for.
	all, faults []string
}

// blamed is a pod that got an Event, and the boot that its reboot led to.
type blamed struct {
	uid  string
	boot int
}

func (w *world) blame(uid string, boot int) {
	w.log("%s is blamed", uid)
	w.blamed[blamed{uid, boot}] = true
}

// keepWhatWasSaid is for an agent with no journal, whose log goes with it.
func (w *world) keepWhatWasSaid() {
	if w.journal {
		return
	}
	for _, p := range w.periods(time.Time{}) {
		if p.When == group.Reboot && p.BootID == w.bootID() {
			w.said[w.boot] = p
		}
	}
}

func bootNumber(id string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(id, "boot-"))
	return n
}

func (w *world) score() *score {
	s := &score{world: w, counts: map[string]int{}}
	periods := w.periods(time.Time{})
	s.checkEachEndOnce(periods)
	s.checkSince(periods)
	w.keepWhatWasSaid()
	for _, p := range periods {
		if p.When == group.Reboot && w.journal {
			w.said[bootNumber(p.BootID)] = p
		}
	}
	if w.said[1] != nil {
		s.wrong(1, wrongKinds, "the first boot follows a reboot")
	}
	for ended := 1; ended <= rebootsInALife; ended++ {
		s.checkReboot(ended, w.said[ended+1])
	}
	s.checkBlame()
	if len(s.faults) > 0 {
		s.counts[failingLives]++
	}
	return s
}

// wasWatched is true of a reboot if there was a journal, and nothing was away in the boots around it.
func (s *score) wasWatched(ended int) bool {
	return s.journal && !s.troubledIn[ended-1] && !s.troubledIn[ended] && !s.troubledIn[ended+1]
}

func (s *score) wrong(ended int, what, format string, args ...any) {
	text := fmt.Sprintf("after boot-%d, ", ended) + fmt.Sprintf(format, args...)
	s.counts[what]++
	s.all = append(s.all, text)
	if s.wasWatched(ended) {
		s.faults = append(s.faults, text)
	}
}

func (s *score) withOrWithout(what string) string {
	if s.journal {
		return what + with
	}
	return what + without
}

// rows leaves out the agent's own pods, and those that never started.
func rows(p *group.Period) []*record.Pod {
	return slices.DeleteFunc(slices.Clone(p.Pods), func(pod *record.Pod) bool {
		return pod.OwnerName == "nodesweep" || pod.Outcome == record.NeverStarted
	})
}

// checkReboot takes what the history says of it, or nil.
func (s *score) checkReboot(ended int, p *group.Period) {
	truth := s.truth.reboots[ended]
	if s.wasWatched(ended) {
		s.counts[watched]++
		if (p == nil || p.Gap != "") && !truth.inAHurry && !truth.bootedCordoned {
			s.wrong(ended, wrongGap, "nothing was away, and it is not complete: %s", judgement(cmp.Or(p, &group.Period{})))
		}
	}
	if p == nil {
		return
	}

	before := len(s.all)
	standsForSeveral := p.PreviousBootID != "" && bootNumber(p.PreviousBootID) != ended
	if !standsForSeveral {
		s.checkKind(ended, p)
		s.checkPods(ended, p)
	}
	if p.Gap != "" {
		return
	}
	s.counts[complete]++
	if standsForSeveral {
		s.wrong(ended, wrongHidden, "it is complete, and hides a boot")
		return
	}
	if len(s.all) > before {
		s.counts[wrongComplete]++
	}
	s.checkUnknown(ended, p)
	s.checkTimes(ended, p)
	s.checkOutages(ended, p)
}

func (s *score) checkKind(ended int, p *group.Period) {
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

func (s *score) checkPods(ended int, p *group.Period) {
	truth := s.truth.reboots[ended]
	for uid, e := range truth.ends {
		isListed := slices.ContainsFunc(p.Pods, func(pod *record.Pod) bool { return pod.UID == uid })
		if !isListed && !e.optional && p.Gap == "" {
			s.wrong(ended, wrongPods, "%s is missing", uid)
		}
	}
	for _, pod := range rows(p) {
		e := truth.ends[pod.UID]
		switch {
		case e == nil && p.Gap == "":
			s.wrong(ended, wrongPods, "%s is listed, and it did not end that", pod.UID)
		case e == nil || e.optional:
			continue
		case pod.Outcome == record.Unknown:
			s.counts[unknownEnds]++
		case !slices.Contains(e.outcomes, pod.Outcome):
			s.wrong(ended, wrongOutcomes, "%s is %s, and was %v", pod.UID, pod.Outcome, e.outcomes)
		case p.Gap == "" && pod.Limit != "" && e.limit != "" && pod.Limit != e.limit:
			s.wrong(ended, wrongOutcomes, "%s met the limit %q, and it was %q", pod.UID, pod.Limit, e.limit)
		case p.Gap == "" && pod.Drained != e.drained && len(e.outcomes) == 1 && !truth.inAHurry:
			s.wrong(ended, wrongOutcomes, "%s has drained: %t", pod.UID, pod.Drained)
		default:
			s.counts[rightOutcomes]++
		}
	}
}

func (s *score) checkUnknown(ended int, p *group.Period) {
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

func (s *score) checkEachEndOnce(periods []*group.Period) {
	seen := map[[2]string]bool{}
	for _, p := range periods {
		for _, pod := range p.Pods {
			key := [2]string{pod.UID, pod.StartedAt}
			if pod.Ends() == 0 || pod.Outcome == record.AlreadyFailing || pod.Outcome == record.Unknown {
				continue
			}
			if seen[key] {
				s.wrong(bootNumber(p.BootID)-1, wrongRepeat, "an end of %s is there again", pod.UID)
			}
			seen[key] = true
		}
	}
}

func within(seconds, a, b int64) bool { return max(a-b, b-a) <= seconds }

func (s *score) checkTimes(ended int, p *group.Period) {
	truth := s.truth.reboots[ended]
	allowed := int64(2)
	if p.DownAtUncertain {
		allowed += 60
	}
	if downAt := p.DownAt.Unix(); !within(allowed, downAt, truth.downAt) {
		s.wrong(ended, wrongTimes, "it went down %d s from its downAt", truth.downAt-downAt)
	}
	backAt := p.BackAt.Unix()
	if (backAt < truth.bootedAt-2 || backAt > truth.backAt+2) && !slices.Contains(s.truth.readyChangedAt, backAt) {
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
func (s *score) checkBlame() {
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

func (s *score) wasEverUnclean(b blamed) bool {
	for ended, truth := range s.truth.reboots {
		e := truth.ends[b.uid]
		inTime := ended == b.boot-1 || (ended < b.boot && !s.wasWatched(b.boot-1))
		if inTime && e != nil && slices.ContainsFunc(e.outcomes, record.Outcome.Unclean) {
			return true
		}
	}
	return false
}

// checkSince compares the history with itself: from some time on, or read in another order. A difference is a fault in any life.
func (s *score) checkSince(whole []*group.Period) {
	since := time.Unix(s.between(s.truth.reboots[1].began, s.now), 0)
	judgements := func(periods []*group.Period) (all []string) {
		for _, p := range periods {
			if p.When == group.Reboot && !p.At.Before(since) {
				all = append(all, judgement(p))
			}
		}
		return all
	}
	if s.chance(25) {
		s.random.Shuffle(len(s.disk.records), func(a, b int) { s.disk.records[a], s.disk.records[b] = s.disk.records[b], s.disk.records[a] })
		since = time.Time{}
	}
	if got, want := judgements(s.periods(since)), judgements(whole); !slices.Equal(got, want) {
		s.counts[wrongSince]++
		s.faults = append(s.faults, fmt.Sprintf("since %s it is\n%s\nand not\n%s", since.UTC().Format(time.TimeOnly), got, want))
	}
}

// judgement is all that a reboot says. The order of its pods says nothing.
func judgement(p *group.Period) string {
	text := fmt.Sprint(p.BootID, p.Kind, p.Gap, p.Drained, p.DownAt.Unix(), p.BackAt.Unix())
	for _, o := range p.Outages {
		text += fmt.Sprint(" ", o.Workload, ":", o.Down(), o.Uncertain)
	}
	var pods []string
	for _, pod := range p.Pods {
		pods = append(pods, fmt.Sprint(" ", pod.UID, ":", pod.Outcome))
	}
	slices.Sort(pods)
	return text + strings.Join(pods, "")
}
