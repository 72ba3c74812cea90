package record

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file is about the pods that live through a boot: what the sign of life notes of them, and which of their ends is the reboot's.

const (
	// mostListed of a pod's containers are in a sign of life.
	mostListed = 16
	// An end that no agent can vouch for counts if it came at most recentEnd before the boot.
	recentEnd = time.Hour
	// shortRun is the seconds within which a restarted container's error is taken for a crash loop.
	shortRun = 120
)

// Running is a watched pod that has not terminated, for a sign of life.
func (p *Pod) Running(node *Node) Running {
	running := Running{Identity: p.Identity(), Pending: !p.Witnessed.Started, Drained: node.Drains(p)}
	if p.CanBeDown() {
		running.ReadyFrom = p.ReadyFrom(node.Boot.AtByNode)
	}
	stopping := p.Deleting || node.Shutdown.UnderWay
	for _, c := range p.live {
		if c.role == app && len(running.Containers) < mostListed {
			running.Containers = append(running.Containers, c.name)
			running.Runs = append(running.Runs, c.knownRun(node.Boot, stopping))
		}
	}
	return running
}

func (c *container) knownRun(boot *Boot, stopping bool) KnownRun {
	known := KnownRun{From: max(0, boot.AtByNode.Unix())} // Any earlier run belongs to an earlier reboot.
	for _, r := range c.runs() {
		known.From = max(known.From, r.StartedAt)
	}
	end := c.state.Terminated
	justFailed := reported(end) && end.ExitCode != 0 && unix(end.StartedAt) == known.From
	known.Failing = c.backingOff() || (justFailed && !stopping)
	return known
}

// runOf is false of a container that the sign of life says nothing of. The pod may be nil.
func (r *Running) runOf(container string) (KnownRun, bool) {
	if r == nil {
		return KnownRun{}, false
	}
	at := slices.Index(r.Containers, container)
	if at < 0 || at >= len(r.Runs) {
		return KnownRun{}, false
	}
	return r.Runs[at], true
}

// Before is a watched pod that has lived through a boot, with each container's last run before it.
func (p *Pod) Before(boot *Boot) *Pod {
	before := *p
	before.Runs = make([]Run, len(p.live))
	for i, c := range p.live {
		r := c.runBefore(boot.AtByNode.Unix())
		known, isKnown := boot.Earlier.Pod(p.UID).runOf(c.name)
		if isKnown {
			r = r.afterLastSeen(known)
		}
		if !isKnown || !boot.Earlier.Watched() {
			r = r.unwitnessed(boot)
		}
		before.Runs[i] = r
	}
	return &before
}

// runBefore is the last run before a boot. It has no end if the kubelet has yet to report one, or a
// later restart has overwritten it. In the second case its number is lost too, and Restarts is -1.
func (c *container) runBefore(boot int64) Run {
	beforeBoot := func(t metav1.Time) bool { return unix(t) != 0 && unix(t) < boot }
	running := c.state.Running
	present := c.state.Terminated
	last := c.last.Terminated

	r := c.newRun()
	switch {
	case !c.hasStatus:
		return r
	case running != nil && beforeBoot(running.StartedAt):
		r.StartedAt = unix(running.StartedAt)
		r.ran = true
	case reported(present) && beforeBoot(present.StartedAt):
		r = c.ended(present)
	case reported(last) && beforeBoot(last.StartedAt) && c.state.Waiting != nil:
		r = c.ended(last)
		r.looping = c.backingOff()
	case reported(last) && beforeBoot(last.StartedAt):
		r = c.ended(last)
		r.Restarts = max(0, c.restarts-1) // It has started again since.
	default:
		r.Restarts = -1
		r.ran = c.restarts > 0 || last != nil
	}
	return r
}

// afterLastSeen holds a run against what the last agent saw of its container.
func (r Run) afterLastSeen(known KnownRun) Run {
	noLaterEnd := !r.Exited || r.StartedAt <= known.From
	if known.Failing && (noLaterEnd || r.failedByItself()) {
		r.looping = true
		r.ran = true
		return r
	}
	if r.Exited && r.StartedAt < known.From {
		return r.withNoEnd()
	}
	return r
}

// unwitnessed keeps the end of a run that no agent watched, unless it may be an older one's.
func (r Run) unwitnessed(boot *Boot) Run {
	if !r.Exited || r.looping {
		return r
	}
	if boot.RuntimeForgets || r.EndedAt < boot.AtByNode.Add(-recentEnd).Unix() {
		return r.withNoEnd()
	}
	r.looping = r.failedByItself() && r.Restarts > 0 && r.EndedAt-r.StartedAt < shortRun
	return r
}

// failedByItself is true of an error that no stop accounts for.
func (r *Run) failedByItself() bool {
	stopped := r.ExitCode == sigterm || (r.ExitCode == sigkill && !r.reportsOOM())
	failed := r.Exited && r.ExitCode != 0
	return failed && !stopped && !r.lostWithMachine()
}

func (r Run) withNoEnd() Run {
	return Run{Name: r.Name, Image: r.Image, Restarts: -1, role: r.role, preStop: r.preStop, ran: true}
}
