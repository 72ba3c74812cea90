package follow

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/status"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// tracker keeps what has been seen of the node and of its workloads. It reads no clock and makes no request.
type tracker struct {
	node       nodeState
	swept      *status.Node     // nil unless the node is back and swept
	workloads  []*workloadState // by name
	byKey      map[workload.Key]*workloadState
	namespaces map[string]bool
	// oldContainers are those of the node's pods, by UID. After a crash they read as ready until the kubelet says otherwise.
	oldContainers map[string]sighting

	notebook notebook

	cutAt   time.Time // zero while the watches are open
	blind   []record.Stretch
	askedAt time.Time
}

// sighting is a pod's containers, and when those were first seen. That is zero if they were there from the start.
type sighting struct {
	containers string
	at         time.Time
}

// bootReportLag is how long before its new boot ID a kubelet may report the pods that it has started.
const bootReportLag = 10 * time.Second

func newTracker(before *workload.Cluster, gate Gate, hasCommand bool) *tracker {
	node := named(before.Nodes, gate.Node)
	t := &tracker{
		node:          nodeState{latest: node, oldBootID: node.Status.NodeInfo.BootID, notBefore: before.Now},
		notebook:      notebook{},
		byKey:         map[workload.Key]*workloadState{},
		namespaces:    map[string]bool{},
		oldContainers: map[string]sighting{},
	}
	if hasCommand {
		t.node.began = before.Now
	}
	var followed []*workload.Pod
	for _, g := range before.GroupsOn(gate.Node) {
		w := newWorkloadState(g, gate.Node, gate.Ignore.Has(g.Key))
		t.workloads = append(t.workloads, w)
		t.byKey[g.Key] = w
		t.namespaces[g.Namespace] = true
		for _, p := range g.Pods {
			t.noteContainers(p, time.Time{})
			w.has[record.IDOf(p.UID)] = t.countsFor(w, p)
		}
		followed = append(followed, g.Pods...)
	}
	t.notebook.see(before.Now, before.Nodes, followed)
	return t
}

func (t *tracker) cutOff(now time.Time) {
	if t.cutAt.IsZero() {
		t.cutAt = now
	}
}

// isCutOff is false of watches that are open, or were only renewed.
func isCutOff(closedAt, now time.Time) bool {
	return !closedAt.IsZero() && now.Sub(closedAt) > notes.RenewalTime
}

// see takes every node and every pod of the cluster.
func (t *tracker) see(now time.Time, nodes []*corev1.Node, pods []*workload.Pod, keyOf func(*workload.Pod) workload.Key) {
	t.blind = t.blindTimes(now)
	t.cutAt = time.Time{}
	var lastBlind record.Stretch
	if len(t.blind) > 0 {
		lastBlind = t.blind[len(t.blind)-1]
	}
	t.node.see(named(nodes, t.node.latest.Name), now, lastBlind)

	own := map[*workloadState][]*workload.Pod{}
	var followed []*workload.Pod
	for _, p := range pods {
		if !t.namespaces[p.Namespace] {
			continue
		}
		w := t.byKey[keyOf(p)]
		if w != nil && t.countsFor(w, p) {
			own[w] = append(own[w], p)
			followed = append(followed, p)
			t.noteContainers(p, now)
		}
	}
	t.notebook.see(now, nodes, followed)
	for _, w := range t.workloads {
		w.see(own[w], t.isReady, now)
	}
}

func (t *tracker) isOnTheNode(p *workload.Pod) bool { return p.Node == t.node.latest.Name }

// countsFor takes one of the workload's pods, on any node.
func (t *tracker) countsFor(w *workloadState, p *workload.Pod) bool {
	switch {
	case w.ofNode:
		return t.isOnTheNode(p)
	case w.runsOnce && t.swept != nil: // What is made from now on replaces nothing. It may be a pipeline's next step.
		return slices.ContainsFunc(w.pods, func(known *workload.Pod) bool { return known.UID == p.UID })
	case w.runsOnce:
		return !w.elsewhere[p.UID]
	}
	return true
}

// noteContainers keeps oldContainers up to date, until the node goes down.
func (t *tracker) noteContainers(p *workload.Pod, now time.Time) {
	isNews := p.Ready() && p.Containers != t.oldContainers[p.UID].containers
	if isNews && t.isOnTheNode(p) && t.node.downAt.IsZero() {
		t.oldContainers[p.UID] = sighting{p.Containers, now}
	}
}

// showsOldContainers is true of a pod whose status dates from before the boot.
func (t *tracker) showsOldContainers(p *workload.Pod) bool {
	old, known := t.oldContainers[p.UID]
	seenBeforeTheBoot := t.node.booted && old.at.Before(t.node.bootSeenAt.Add(-bootReportLag))
	return known && seenBeforeTheBoot && p.Containers == old.containers
}

// isReady is false of a pod whose node has gone down, whatever its condition still says.
func (t *tracker) isReady(p *workload.Pod) bool {
	if p == nil || !p.Ready() {
		return false
	}
	if !t.isOnTheNode(p) {
		return true
	}
	return !t.node.silent && !t.showsOldContainers(p)
}

// dueToBeAsked are the workloads that are not back to as many pods as they had, every few seconds.
func (t *tracker) dueToBeAsked(now time.Time) (short []*workloadState) {
	if now.Sub(t.askedAt).Abs() < askEvery {
		return nil
	}
	t.askedAt = now
	for _, w := range t.workloads {
		hasNoCount := w.isStatic || w.runsOnce
		wouldMislead := w.ofNode && t.node.taintedForAbsence()
		if w.steady(now) < w.before && !hasNoCount && !wouldMislead {
			short = append(short, w)
		}
	}
	return short
}

// awaited is for a node that is back and swept. It is empty once every workload is back.
func (t *tracker) awaited(now time.Time) string {
	var states, stuck []string
	for _, w := range t.workloads {
		switch {
		case w.ignored || w.steady(now) >= w.wants():
			continue
		case len(w.ready) >= w.wants():
			states = append(states, fmt.Sprintf("%s to stay Ready for %s", w.Key, w.steadyTime))
		default:
			states = append(states, fmt.Sprintf("%s, %d of %d Ready (%s)", w.Key, len(w.ready), w.wants(), w.trouble()))
			stuck = append(stuck, w.String())
		}
	}
	if len(stuck) == 0 {
		return strings.Join(states, "; ")
	}
	if t.node.latest.Spec.Unschedulable {
		states = append(states, t.node.latest.Name+" is cordoned")
	}
	return strings.Join(states, "; ") + ". To skip it, run again with " + workload.IgnoreFlags(stuck...)
}
