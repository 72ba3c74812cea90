package follow

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// workloadState is a workload that had a pod on the node.
type workloadState struct {
	workload.Key
	owner nodewatch.Identity
	// ofNode counts only its pods on this node. A static pod is so too.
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

	pods  []*workload.Pod
	spans []*span
	open  map[string]*span // by the pod's UID
}

func newWorkloadState(g *workload.Group, before *baseline, ignored bool) *workloadState {
	sample := g.Pods[0]
	w := &workloadState{
		Key:        g.Key,
		owner:      sample.State.Identity,
		ofNode:     sample.OfNode(),
		isStatic:   sample.Mirror,
		runsOnce:   g.NotReplaced(),
		ignored:    ignored,
		steadyTime: max(workload.Steady, g.Desired.MinReady),
		lastAnswer: workload.Unknown,
		open:       map[string]*span{},
		elsewhere:  map[string]bool{},
	}
	onlyThisNode := w.ofNode || w.runsOnce
	for _, p := range g.Pods {
		w.elsewhere[p.UID] = p.Node != before.node.Name
		if onlyThisNode && w.elsewhere[p.UID] {
			continue
		}
		if p.Ready() {
			w.openSpan(p, &span{from: before.at.Add(-time.Hour)})
		}
	}
	w.before = len(w.open)
	w.wanted = w.before
	return w
}

func (w *workloadState) openSpan(p *workload.Pod, s *span) {
	s.uid = p.UID
	s.node = p.Node
	s.readySince = p.State.ReadyFrom()
	w.open[p.UID] = s
	w.spans = append(w.spans, s)
}

// noteDesired believes a lower count only when it has been read twice in a row.
func (w *workloadState) noteDesired(desired workload.Desired, now time.Time) {
	w.steadyTime = max(w.steadyTime, desired.MinReady) // It may not have been read beforehand.
	w.wanted = w.before
	if desired.Pods != workload.Unknown && w.lastAnswer != workload.Unknown {
		w.wanted = min(w.before, max(desired.Pods, w.lastAnswer))
	}
	w.lastAnswer = desired.Pods
	w.failure = desired.Failure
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
	for _, s := range w.open {
		if s.lasted(w.steadyTime, now) {
			n++
		}
	}
	return n
}

func (w *workloadState) trouble() string {
	notYetStarted := func(p *workload.Pod) bool { return p.Ready() && w.open[p.UID] == nil }
	if slices.ContainsFunc(w.pods, notYetStarted) {
		return "it has yet to start again"
	}
	return workload.Trouble(w.pods, w.failure)
}
