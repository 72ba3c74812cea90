package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report"
)

// What is counted. Each wrong answer is, whoever could have known better, and so is what cannot be checked.
const (
	failingLives = "lives with a fault"
	scored       = "reboots on nodes that can be read"
	watched      = "reboots that an agent with a journal watched throughout"
	complete     = "reboots that are complete"

	rightKinds     = "kinds that are right"
	rightOutcomes  = "outcomes that are right"
	unknownEnds    = "outcomes that are unknown"
	uncheckedEnds  = "outcomes that are not checked, as the pod had yet to start or changed just before a crash"
	stopTimes      = "stop times"
	trulyUnclean   = "unclean pods"
	rightlyBlamed  = "unclean pods that are blamed"
	outages        = "outages"
	exactOutages   = "outages that are exact"
	trueOutages    = "outages that truly were over 2 s"
	claimedOutages = "outages that truly were over 2 s, and have a least"
	outageParts    = "outages that say where their time went"
	checksThatPass = "checks that pass, with a limit above the longest outage"

	missingRows         = "missing outages in reboots that are not complete"
	cutOtherwise        = "wrongly divided outages, whose bounds hold for the time that they cover"
	wrongByALastMoment  = "wrong outages, after a change just before a crash"
	wrongByRunningOn    = "wrong outages, where a node ran on or booted unnoticed"
	wrongByAnUnreadNode = "wrong outages, where a pod on a node that cannot be read stood in"
	wrongByARemovedNode = "wrong outages, where a pod on a node that has been removed stood in"
	wrongByAScaleDown   = "wrong outages, where a pod that no agent saw stood in, and the workload has been scaled down since"
	wrongParts          = "wrong parts of outages"
	wrongComplete       = "wrong pod, outcome or kind in a complete reboot"
	wrongHidden         = "wrongly complete reboots, which hide a boot"
	wrongKinds          = "wrong kinds"
	wrongOutcomes       = "wrong outcomes"
	wrongUnknown        = "wrongly unknown in a complete reboot, as an agent was shown the end"
	wrongPods           = "wrongly listed pods"
	wrongMissing        = "wrongly missing pods in a complete reboot"
	wrongRepeat         = "wrongly repeated ends"
	wrongTimes          = "wrong times"
	wrongBlame          = "wrongly blamed pods"
	wrongGap            = "wrongly incomplete reboots"
)

// Where Ready keeps its time, a return is dated by the first container to start, which takes up to firstStart seconds.
const firstStart = 12

const with, without = ", with a journal", ", with no journal"

// score holds one life's history against its truth.
type score struct {
	*cluster
	counts map[string]int
	// all are its wrong answers. The faults are those of them that fail the test.
	all, faults []string
	// unnoticed are the times for which a node ran on, or booted again, in a reboot that is shown as complete.
	unnoticed []stretch
}

type stretch struct{ from, to int64 }

// nodeScore is that of one node's reboots.
type nodeScore struct {
	*cluster
	*score
	*machine
}

func (s *score) of(m *machine) *nodeScore { return &nodeScore{s.cluster, s, m} }

// blamed is a pod that got an Event, and the boot that its reboot led to.
type blamed struct {
	uid  string
	boot int
}

func (m *machine) blame(uid string, boot int) {
	m.log("%s is blamed", uid)
	m.blamed[blamed{uid, boot}] = true
}

// keepWhatWasSaid is for an agent with no journal, whose log goes with it.
func (m *machine) keepWhatWasSaid() {
	if m.journal || len(m.disk.records) == 0 {
		return
	}
	for _, r := range readBack(report.Filter{}, m.logText()).decoded().Reboots {
		if r.BootID == m.bootID() {
			m.said[m.boot] = r
		}
	}
}

func bootNumber(id string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(id, "boot-"))
	return n
}

// score takes a directory for the journals.
func (c *cluster) score(dir string) *score {
	s := &score{cluster: c, counts: map[string]int{}}
	nodes := c.listed(dir)
	whole := c.history(nodes, report.Filter{}).decoded()
	c.log("%s", whole.text)
	readable := slices.DeleteFunc(slices.Clone(c.machines), func(m *machine) bool { return m.unreadable })
	for _, m := range readable {
		s.of(m).checkReboots(whole)
	}
	for _, m := range readable {
		for _, r := range whole.Reboots {
			if r.Node == m.name && r.Measured {
				s.of(m).checkOutages(r)
			}
		}
	}
	s.checkAFilter(nodes, whole)
	s.checkSummary(whole)
	if s.chance(25) {
		s.checkRoundTrip(whole)
	}
	if s.journal && s.chance(10) {
		s.checkAnyOrder(nodes)
	}
	if len(s.faults) > 0 {
		s.counts[failingLives]++
	}
	return s
}

func (s *nodeScore) checkReboots(whole *answer) {
	s.checkEachEndOnce(whole)
	for _, r := range whole.Reboots {
		if r.Node == s.name {
			s.said[bootNumber(r.BootID)] = r
		}
	}
	if s.said[1] != nil {
		s.wrong(1, wrongKinds, "the first boot follows a reboot")
	}
	for ended := 1; ended <= rebootsInALife; ended++ {
		s.checkReboot(ended, s.said[ended+1])
	}
	s.checkBlame()
}

func (s *score) fault(format string, args ...any) {
	s.faults = append(s.faults, fmt.Sprintf(format, args...))
	s.all = append(s.all, s.faults[len(s.faults)-1])
}

func (s *score) count(what, format string, args ...any) {
	s.counts[what]++
	s.all = append(s.all, what+": "+fmt.Sprintf(format, args...))
}

// wasWatched is true of a reboot if there was a journal, and nothing was away in the boots around it.
func (s *nodeScore) wasWatched(ended int) bool {
	wasTroubled := s.troubledIn[ended-1] || s.troubledIn[ended] || s.troubledIn[ended+1]
	truth := s.truth.reboots[ended]
	drainBeganUnseen := truth != nil && truth.bootedCordoned
	return s.journal && !wasTroubled && !drainBeganUnseen
}

// wrong is a fault where an agent with a journal watched throughout.
func (s *nodeScore) wrong(ended int, what, format string, args ...any) {
	s.count(what, fmt.Sprintf("after %s boot-%d, ", s.name, ended)+format, args...)
	if s.wasWatched(ended) {
		s.faults = append(s.faults, s.all[len(s.all)-1])
	}
}

func (s *nodeScore) withOrWithout(what string) string {
	if s.journal {
		return what + with
	}
	return what + without
}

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
