package judge

import (
	"cmp"
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// pod is one pod's timeline: its last version, and what earlier ones showed that this no longer does.
type pod struct {
	*nodewatch.State
	note       *notes.Note
	containers []*container
	spans      []*span

	firstSeenIn            *boot
	firstSeen              int64
	admitted, refused      int64
	deleted, deletionGrace int64
	evicted                bool
	marked                 int64 // by a shutdown
	// seenOver is when a note first showed it terminated or gone, and gone the latter.
	seenOver, gone int64

	// lastStart is the latest start of any of its containers, by the node's clock.
	lastStart       int64
	lastStartSeenIn *boot

	// judgedUntil is for a pod of a flood that a list found. Its notes were not kept, so only this says that an earlier end has its record.
	judgedUntil int64
	// accountedFor is true once a window has its last end.
	accountedFor bool
}

type container struct {
	name string
	role nodewatch.Role
	runs []*run // oldest first
	// ranUntimed is true if it ran before any of those, with no time to show for it.
	ranUntimed bool
	// awaitedItsFirstRun is true if its latest status shows no run before its present one.
	awaitedItsFirstRun bool
}

// run is one run of a container.
type run struct {
	*nodewatch.Run
	start, end int64
	number     int32
	// backedOff is true if the kubelet was seen waiting to start the next.
	backedOff bool
	// mayNotBeLast is true if a later run may have left no times.
	mayNotBeLast bool
}

// exited takes nil for no run.
func (r *run) exited() bool { return r != nil && r.HasEnd() && !r.Lost() }

func newPod(n *notes.Note, in *boot) *pod {
	return &pod{State: n.Pod, firstSeen: n.At, firstSeenIn: in}
}

// take takes the pod's next version, and whether its node's runtime forgets containers at a boot.
func (p *pod) take(n *notes.Note, forgets bool) {
	if p.refused == 0 && n.Pod.RefusedAt != 0 {
		p.refused = p.timeOfRefusal(n)
	}
	p.State = n.Pod
	p.note = n
	p.admitted = cmp.Or(p.admitted, n.Date(p.AdmittedAt))
	p.evicted = p.evicted || p.Mark == "EvictionByEvictionAPI"
	// Only the first version that is being deleted has the start of that. The kubelet's own delete overwrites it.
	deletedWhileItRan := p.seenOver == 0 && (p.DeletionGrace > 0 || !p.Terminated())
	if p.deleted == 0 && deletedWhileItRan {
		p.deleted = p.DeletedAt
		p.deletionGrace = p.DeletionGrace
	}
	for i := range p.Containers {
		p.takeContainer(&p.Containers[i], n, forgets)
	}
	if p.Terminated() {
		p.seenOver = cmp.Or(p.seenOver, n.At)
	}
	if p.Cause == policy.Shutdown && p.marked == 0 {
		p.marked = p.timeOfMark(n)
	}
}

// timeOfRefusal is no earlier than the last note that showed the pod alive.
func (p *pod) timeOfRefusal(n *notes.Note) int64 {
	if p.note != nil && n.Pod.RefusedAt < p.note.At-slack {
		return n.At
	}
	return n.Pod.RefusedAt
}

// timeOfMark allows for a pod that was refused, or that an older kubelet ended. Neither has the condition.
func (p *pod) timeOfMark(n *notes.Note) int64 {
	if p.Reason == "NodeShutdown" {
		return cmp.Or(p.admitted, p.refused, n.At)
	}
	return cmp.Or(n.Date(p.MarkedAt), p.lastEnd(never), n.Date(p.ReadySince), n.At)
}

func (p *pod) takeContainer(status *nodewatch.Container, n *notes.Note, forgets bool) {
	c := p.container(status.Name)
	c.role = status.Role
	hasStatus := status.Now != nil || status.Waiting != ""
	ranBefore := status.Restarts > 0 || status.Last != nil
	c.awaitedItsFirstRun = hasStatus && !ranBefore && !status.Now.MadeUp()
	runsWithNoStatus := !hasStatus && p.Phase == "Running"
	if len(c.runs) == 0 && (ranBefore || runsWithNoStatus) {
		c.ranUntimed = true
	}

	numberOfLast := status.Restarts
	if status.Now != nil && !status.Now.MadeUp() {
		numberOfLast-- // It has started again since.
	}
	if last := c.takeRun(status.Last, max(0, numberOfLast), n); last != nil {
		// The kubelet soon covers a crash loop's waiting with a made-up end. That the pod was never Ready again still shows the loop.
		neverReadyAgain := !p.Ready && p.ReadySince != 0 && p.ReadySince <= last.End
		coveredLoop := status.Now.MadeUp() && last.Code != 0 && neverReadyAgain
		last.backedOff = last.backedOff || status.Waiting == "CrashLoopBackOff" || coveredLoop
		last.mayNotBeLast = last.mayNotBeLast || status.Now.MadeUp() || forgets
	}
	c.takeRun(status.Now, status.Restarts, n)
	// Nothing starts in a pod that is over, whatever a rewritten status seems to say.
	c.runs = slices.DeleteFunc(c.runs, func(r *run) bool { return p.seenOver != 0 && r.start > p.seenOver+slack })
}

func (p *pod) container(name string) *container {
	for _, c := range p.containers {
		if c.name == name {
			return c
		}
	}
	p.containers = append(p.containers, &container{name: name})
	return p.containers[len(p.containers)-1]
}

// takeRun knows a run by its start, and keeps the first end that is reported of it. It is nil if none is shown.
func (c *container) takeRun(shown *nodewatch.Run, number int32, n *notes.Note) *run {
	if shown == nil || shown.MadeUp() {
		return nil
	}
	start := n.Date(cmp.Or(shown.Start, shown.End))
	i, known := slices.BinarySearchFunc(c.runs, start, func(r *run, start int64) int { return cmp.Compare(r.start, start) })
	if !known {
		c.runs = slices.Insert(c.runs, i, &run{start: start, number: number})
	}
	r := c.runs[i]
	if !r.HasEnd() {
		r.Run = shown
		r.end = n.Date(shown.End)
	}
	return r
}

// apps yields its app containers.
func (p *pod) apps(yield func(*container) bool) {
	for _, c := range p.containers {
		if c.role == nodewatch.App && !yield(c) {
			return
		}
	}
}

// lastRun is the last to start before some time, or nil.
func (c *container) lastRun(before int64) *run {
	for _, r := range slices.Backward(c.runs) {
		if r.start < before {
			return r
		}
	}
	return nil
}

// lastEnd is when the last of its app containers ended, of the runs before some time. It is 0 unless each shows that.
func (p *pod) lastEnd(before int64) (end int64) {
	for c := range p.apps {
		r := c.lastRun(before)
		if r == nil || r.end == 0 {
			return 0
		}
		end = max(end, r.end)
	}
	return end
}

func (p *pod) ranSince(at int64) bool {
	return slices.ContainsFunc(p.containers, func(c *container) bool { return c.lastRun(never) != c.lastRun(at) })
}

func (p *pod) wasThereBefore(b *boot) bool {
	notedBefore := p.firstSeenIn != b && p.firstSeen <= b.began
	cameAt := cmp.Or(p.admitted, p.marked, never)
	return notedBefore || cameAt < b.began
}

func (p *pod) deletedBy(at int64) bool { return p.deleted != 0 && p.deleted <= at }

func (p *pod) grace() int64 {
	return *cmp.Or(p.Grace, new(int64(nodewatch.DefaultGrace)))
}

// endsByItself is true of a pod that needs no deletion or refusal to terminate.
func (p *pod) endsByItself() bool {
	endedUnprompted := p.Terminated() && p.refused == 0 && p.deleted == 0
	return p.RunsOnce || endedUnprompted
}

// over is when the pod ended for good: by its own times, or else when that was first seen.
func (p *pod) over() int64 {
	if p.seenOver == 0 {
		return never
	}
	end := p.lastEnd(never)
	switch {
	case p.marked != 0 && p.marked+slack >= end:
		return p.marked
	case end != 0 && p.endsByItself():
		return end
	case end != 0 && p.deleted != 0:
		return max(end, p.deleted)
	case p.refused != 0:
		return min(p.refused, p.seenOver)
	}
	return p.seenOver
}
