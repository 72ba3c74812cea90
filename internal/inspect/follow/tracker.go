package follow

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/status"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/record"
)

// tracker keeps what has been seen of the node and of its workloads. It reads no clock and makes no request.
type tracker struct {
	node       journey
	row        *status.Node // nil until the node is back and swept
	workloads  []*tracked   // by name
	byKey      map[workload.Key]*tracked
	namespaces map[string]bool
	// oldContainers are those of the node's pods, by UID. After a crash they read as ready until the kubelet says otherwise.
	oldContainers map[string]string

	cutAt   time.Time // zero while the watches are open
	blind   []record.Span
	askedAt time.Time
}

func newTracker(before *baseline, ignore Ignored, hasCommand bool) *tracker {
	t := &tracker{
		node:          journey{latest: before.node, oldBootID: before.node.Status.NodeInfo.BootID, notBefore: before.at},
		byKey:         map[workload.Key]*tracked{},
		namespaces:    map[string]bool{},
		oldContainers: map[string]string{},
	}
	if hasCommand {
		t.node.began = before.at
	}
	for _, g := range before.groups {
		w := newTracked(g, before, ignore.Has(g.Key))
		t.workloads = append(t.workloads, w)
		t.byKey[g.Key] = w
		t.namespaces[g.Namespace] = true
		for _, p := range g.Pods {
			t.noteContainers(p)
		}
	}
	return t
}

func (t *tracker) cutOff(now time.Time) {
	if t.cutAt.IsZero() {
		t.cutAt = now
	}
}

// see takes the node, or nil, and every pod of the cluster.
func (t *tracker) see(now time.Time, node *corev1.Node, pods []*workload.Pod, keyOf func(*workload.Pod) workload.Key) {
	var cutAt time.Time
	if nodewatch.IsCutOff(t.cutAt, now) {
		cutAt = t.cutAt
		t.blind = append(t.blind, record.Span{From: cutAt, To: now})
	}
	t.cutAt = time.Time{}
	t.node.see(node, now, cutAt)

	own := map[*tracked][]*workload.Pod{}
	for _, p := range pods {
		if !t.namespaces[p.Namespace] {
			continue
		}
		w := t.byKey[keyOf(p)]
		if w != nil && (!w.ofNode || t.isOnTheNode(p)) {
			own[w] = append(own[w], p)
			t.noteContainers(p)
		}
	}
	sawItHappen := cutAt.IsZero() && !t.node.booted && !t.node.silent
	for _, w := range t.workloads {
		w.pods = own[w]
		t.updateSpans(w, now, sawItHappen)
	}
}

func (t *tracker) isOnTheNode(p *workload.Pod) bool { return p.Node == t.node.latest.Name }

// noteContainers does so until the node goes down.
func (t *tracker) noteContainers(p *workload.Pod) {
	if t.isOnTheNode(p) && t.node.downAt.IsZero() && p.Ready() {
		t.oldContainers[p.UID] = p.Containers
	}
}

// isReady is false of a pod whose node has gone down, whatever its condition still says.
func (t *tracker) isReady(p *workload.Pod) bool {
	if p == nil || !p.Ready() {
		return false
	}
	if !t.isOnTheNode(p) {
		return true
	}
	fromBeforeTheBoot := t.node.booted && p.Containers != "" && p.Containers == t.oldContainers[p.UID]
	return !t.node.silent && !fromBeforeTheBoot
}

func (t *tracker) updateSpans(w *tracked, now time.Time, sawItHappen bool) {
	byUID := map[string]*workload.Pod{}
	for _, p := range w.pods {
		byUID[p.UID] = p
	}
	for uid, s := range w.open {
		p := byUID[uid]
		if t.isReady(p) && p.ReadySince() == s.readySince {
			continue
		}
		s.seenEnd = now
		showsItsEnd := p == nil || !p.Live() || p.FirstExit(s.readySince) != 0
		endWasSeen := sawItHappen && showsItsEnd
		if s.node == t.node.latest.Name && !s.afterBoot && !endWasSeen {
			s.downAt = t.node.downAt
		}
		delete(w.open, uid)
	}
	for _, s := range w.spans {
		if p := byUID[s.uid]; p != nil && s.exitedAt == 0 {
			s.exitedAt = p.FirstExit(s.readySince)
		}
	}
	for _, p := range w.pods {
		if w.open[p.UID] == nil && t.isReady(p) {
			w.openSpan(p, &span{from: now, isNew: true, afterBoot: t.node.booted})
		}
	}
}

// dueToBeAsked are the workloads that have fewer Ready pods than they had, every few seconds.
func (t *tracker) dueToBeAsked(now time.Time) (short []*tracked) {
	if now.Sub(t.askedAt).Abs() < askEvery {
		return nil
	}
	t.askedAt = now
	for _, w := range t.workloads {
		hasNoCount := w.isStatic || w.runsOnce
		wouldMislead := w.ofNode && t.node.taintedForAbsence()
		if len(w.open) < w.before && !hasNoCount && !wouldMislead {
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
		case len(w.open) >= w.wants():
			states = append(states, fmt.Sprintf("%s to stay Ready for %s", w.Key, w.steadyTime))
		default:
			states = append(states, fmt.Sprintf("%s, %d of %d Ready (%s)", w.Key, len(w.open), w.wants(), w.trouble()))
			stuck = append(stuck, w.Key.String())
		}
	}
	if len(stuck) == 0 {
		return strings.Join(states, "; ")
	}
	if t.node.latest.Spec.Unschedulable {
		states = append(states, t.node.latest.Name+" is cordoned")
	}
	return strings.Join(states, "; ") + ". To go on without it another time, add " + flagsFor(stuck)
}
