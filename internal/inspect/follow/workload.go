package follow

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// workloadState is a workload that had a pod on the node.
type workloadState struct {
	workload.Key
	owner nodewatch.Identity
	// With ofNode, only its pods on this node count. isStatic implies ofNode.
	ofNode, isStatic bool
	// runsOnce is true if its pods do, and its owner keeps no count of them.
	runsOnce, ignored bool
	// steadyTime is how long a new pod must stay Ready to count.
	steadyTime time.Duration

	before             int // its Ready pods
	wanted, lastAnswer int
	noneWantedAt       time.Time
	failure            string // why its controller cannot make a pod

	// elsewhere are the pods that it had on other nodes, by UID.
	elsewhere map[string]bool

	pods []*workload.Pod
	// has is true of each pod that has been one of them.
	has   map[record.ID]bool
	ready map[string]readyPod // by UID
	// fewest is the least that steady has been. It stands in where there are no spans, as for a DaemonSet.
	fewest int
}

// readyPod is a pod that is Ready now.
type readyPod struct {
	// from is its own account of since when, by its node's clock. That changes if it was not Ready between two looks.
	from int64
	// seenAt is zero for a pod that was Ready before the reboot.
	seenAt time.Time
}

func newWorkloadState(g *workload.Group, node string, ignored bool) *workloadState {
	sample := g.Pods[0]
	w := &workloadState{
		Key:        g.Key,
		owner:      sample.State.Identity,
		ofNode:     sample.OfNode(),
		isStatic:   sample.Mirror,
		runsOnce:   g.NotReplaced(),
		ignored:    ignored,
		steadyTime: max(workload.Steady, g.Controller.MinReady),
		lastAnswer: workload.Unknown,
		has:        map[record.ID]bool{},
		ready:      map[string]readyPod{},
		elsewhere:  map[string]bool{},
	}
	onlyThisNode := w.ofNode || w.runsOnce
	for _, p := range g.Pods {
		w.elsewhere[p.UID] = p.Node != node
		if onlyThisNode && w.elsewhere[p.UID] {
			continue
		}
		if p.Ready() {
			w.ready[p.UID] = readyPod{from: p.State.ReadyFrom()}
		}
	}
	w.before = len(w.ready)
	w.fewest = w.before
	w.wanted = w.before
	return w
}

func (w *workloadState) see(pods []*workload.Pod, isReady func(*workload.Pod) bool, now time.Time) {
	wasReady := w.ready
	w.pods = pods
	w.ready = map[string]readyPod{}
	for _, p := range pods {
		w.has[record.IDOf(p.UID)] = true
		was, isKnown := wasReady[p.UID]
		switch {
		case !isReady(p):
			continue
		case isKnown && was.from == p.State.ReadyFrom():
			w.ready[p.UID] = was
		default:
			w.ready[p.UID] = readyPod{from: p.State.ReadyFrom(), seenAt: now}
		}
	}
	w.fewest = min(w.fewest, w.steady(now))
}

// noteController believes a lower count only when it has been read twice in a row.
func (w *workloadState) noteController(c workload.Controller, now time.Time) {
	w.steadyTime = max(w.steadyTime, c.MinReady) // It may not have been read beforehand.
	w.wanted = w.before
	if c.Wants != workload.Unknown && w.lastAnswer != workload.Unknown {
		w.wanted = min(w.before, max(c.Wants, w.lastAnswer))
	}
	w.lastAnswer = c.Wants
	w.failure = c.Failure
	switch {
	case w.wanted > 0:
		w.noneWantedAt = time.Time{}
	case w.noneWantedAt.IsZero():
		w.noneWantedAt = now
	}
}

// wants is how many Ready pods it must have to be back. Where pods run once, only those that their owner has made again count.
func (w *workloadState) wants() int {
	if w.runsOnce {
		return min(w.before, workload.Count(w.pods, (*workload.Pod).Live))
	}
	return w.wanted
}

func (w *workloadState) notReplaced() bool {
	return w.runsOnce && !slices.ContainsFunc(w.pods, (*workload.Pod).Live)
}

// steady counts its pods that are Ready, and have stayed so.
func (w *workloadState) steady(now time.Time) (n int) {
	for _, p := range w.ready {
		if now.Sub(p.seenAt) >= w.steadyTime {
			n++
		}
	}
	return n
}

// lastReadyAt is when the last of its Ready pods was first seen Ready.
func (w *workloadState) lastReadyAt() (last time.Time) {
	for _, p := range w.ready {
		last = policy.Later(last, p.seenAt)
	}
	return last
}

func (w *workloadState) trouble() string {
	notYetStarted := func(p *workload.Pod) bool {
		_, counts := w.ready[p.UID]
		return p.Ready() && !counts
	}
	if slices.ContainsFunc(w.pods, notYetStarted) {
		return "it has yet to start again"
	}
	return workload.Trouble(w.pods, w.failure)
}
