package doctor

import (
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// This file has the checks before a reboot for work that it would cut off.

// stoppedByAReboot are the pods that run on the nodes which were asked about.
func (s *RebootState) stoppedByAReboot(o Options) []*workload.Pod {
	return workload.Those(s.Pods, func(p *workload.Pod) bool {
		nodeIsUp := p.Node != "" && !s.IsDown(p.Node)
		return p.Live() && nodeIsUp && o.covers(p.Node)
	})
}

// onTheirLastTry has the UID of each Job with no retry left.
func (s *RebootState) onTheirLastTry() map[string]bool {
	lastTry := map[string]bool{}
	for _, j := range s.jobs {
		lastTry[string(j.UID)] = j.Spec.BackoffLimit != nil && j.Status.Failed >= *j.Spec.BackoffLimit
	}
	return lastTry
}

func controllerTarget(p *workload.Pod) target {
	return targetOf(workload.ControllerOf(&p.State.Identity).Key)
}

func notReplaced(s *RebootState, o Options) (findings []Finding) {
	lastTry := s.onTheirLastTry()
	for _, p := range s.stoppedByAReboot(o) {
		group := s.GroupOf(p)
		switch {
		case p.Bare():
			findings = append(findings, podTarget(p).findingOn(p.Node, o, "It has no controller, so nothing starts it again after a shutdown or a drain."))
		case lastTry[p.State.OwnerUID]:
			why := "It is running with no retry left in its backoffLimit, so a reboot fails it. Let it finish first."
			findings = append(findings, controllerTarget(p).findingOn(p.Node, o, why))
		case !p.Mirror && group != nil && group.NotReplaced():
			why := "Its pod runs once, and it keeps no count of replicas, so it may not make another after a reboot. Let it finish first."
			findings = append(findings, controllerTarget(p).findingOn(p.Node, o, why))
		}
	}
	return findings
}

// runningJobs leaves those with no retry left to notReplaced.
func runningJobs(s *RebootState, o Options) (findings []Finding) {
	const why = "It is running, and a reboot or a drain interrupts it. Let it finish first. nodesweep follow names it, and does not wait."
	lastTry := s.onTheirLastTry()
	for _, p := range s.stoppedByAReboot(o) {
		if s.IsRunningAJob(p) && !lastTry[p.State.OwnerUID] {
			findings = append(findings, controllerTarget(p).findingOn(p.Node, o, why))
		}
	}
	return findings
}
