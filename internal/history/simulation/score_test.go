package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/internal/inspect/report"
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
