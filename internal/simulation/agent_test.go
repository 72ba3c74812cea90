package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/observe"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// disk is the journal. With none, facts is the present agent's log.
type disk struct {
	full         bool
	facts        []*record.Line
	whole, brief record.Line
}

func (d *disk) signOfLife() record.Line { return d.whole.AmendedBy(&d.brief) }

// agent wires the real view and observer as cmd/agent does. A nil one hears nothing.
type agent struct {
	*world
	pod       *pod
	view      *nodewatch.View
	feed      *nodewatch.Feed
	observer  observe.Observer
	connected bool
	cutOffAt  time.Time
	unwritten []*record.Line
}

func options() record.Options { return record.Options{Policy: policy.Default()} }

// clock is half a second into the world's second, and a little later for each change, so that facts have an order.
func (w *world) clock() time.Time {
	if w.clockSecond != w.now {
		w.clockSecond, w.clockTicks = w.now, 0
	}
	return time.Unix(w.now, int64(300+min(w.clockTicks, 600))*int64(time.Millisecond))
}

func (w *world) startAgent(p *pod) {
	if !w.journal {
		w.disk.facts = nil
	}
	a := &agent{world: w, pod: p}
	a.view = nodewatch.New(nodewatch.Options{
		Node:    "n",
		Now:     w.clock,
		Wall:    func() time.Time { return w.clock().Add(-time.Duration(w.skew) * time.Second) },
		Uptime:  func(string) (time.Duration, bool) { return w.clock().Sub(time.Unix(w.bootedAt, 0)), true },
		Earlier: record.NewSignOfLife(w.disk.signOfLife()),
	})
	a.feed = a.view.NewFeed()
	w.agent = a
	a.connect()
	w.onThisBoot(12, a.sweep)
}

// endAgent takes whether it was told to stop. What a full disk has not taken goes with it.
func (w *world) endAgent(stopped bool) {
	a := w.agent
	if a == nil {
		return
	}
	if stopped {
		a.write(a.observer.Stopping(a.view.Snapshot(), options()))
		a.giveSignOfLife(true)
	}
	w.truth.checkEvents(w)
	w.agent = nil
}

func (a *agent) connect() {
	if a == nil || a.connected || !a.apiUp {
		return
	}
	a.log("the agent lists")
	a.connected = true
	if r := a.truth.reboots[a.boot-1]; r != nil && r.listedAt == 0 {
		r.listedAt = a.now
	}
	a.view.NodeStore().Put(a.node)
	a.view.NodeStore().SetCurrent(true)
	var listed []*record.Pod
	for _, p := range a.pods {
		listed = append(listed, a.shrink(p))
	}
	a.view.PodStore().Replace(listed)
	a.view.PodStore().SetCurrent(true)
	a.cutOffAt = time.Time{}
	a.observe()
	a.truth.checkEvents(a.world)
}

func (a *agent) cut() {
	if a != nil && a.connected {
		a.connected = false
		a.view.NodeStore().SetCurrent(false)
		a.view.PodStore().SetCurrent(false)
		a.cutOffAt = a.view.CutOffAt()
	}
}

func (a *agent) shrink(p *pod) *record.Pod {
	a.truth.shown(a.world, p)
	return a.view.PodStore().Shrink(a.object(p))
}

func (a *agent) hearOfNode() {
	if a != nil && a.connected {
		a.view.NodeStore().Put(a.node)
		a.observe()
	}
}

func (a *agent) hearOfPod(p *pod) {
	if a != nil && a.connected {
		a.view.PodStore().Put(a.shrink(p))
		a.observe()
	}
}

func (a *agent) hearOfRemoval(p *pod) {
	if a != nil && a.connected {
		a.view.PodStore().Remove(a.shrink(p))
		a.observe()
	}
}

func (a *agent) observe() {
	for _, change := range a.feed.Take() {
		a.write(a.observer.Observe(change, options()))
	}
	a.clockTicks++
	a.tick()
}

func (a *agent) write(facts []record.Line) {
	for i := range facts {
		facts[i].V = record.Version
		if a.trace != nil {
			a.log("    fact %s", facts[i].Encode())
		}
		a.unwritten = append(a.unwritten, &facts[i])
	}
	if !a.disk.full {
		a.disk.facts = append(a.disk.facts, a.unwritten...)
		a.unwritten = a.unwritten[:0]
	}
}

func (a *agent) tick() {
	if a == nil || !a.journal {
		return
	}
	a.write(nil)
	if a.observer.SignOfLifeDue(a.clock(), a.cutOffAt) {
		a.giveSignOfLife(false)
	}
}

func (a *agent) giveSignOfLife(stopping bool) {
	a.clockTicks++
	alive, ok := a.observer.SignOfLife(a.view.Snapshot(), stopping)
	alive.V = record.Version
	switch {
	case !ok || !a.journal:
	case a.disk.full:
		a.disk.brief = alive.Unsaved()
	default:
		a.disk.whole, a.disk.brief = alive, alive.Briefly()
	}
}

// sweep records each leftover again, as the real one does before its delete.
func (a *agent) sweep() {
	if a.agent != a {
		return
	}
	a.onThisBoot(30, a.sweep)
	if !a.connected || a.disk.full || !a.nodeReady() {
		return
	}
	for _, p := range slices.Clone(a.pods) {
		if p.kind != "ReplicaSet" || !p.stored.terminated() {
			continue
		}
		pod, node, _ := a.view.Get(context.Background(), p.uid)
		end := options().Describe(pod, node, policy.Ending(&pod.Pod, &node.Node, a.clock()))
		a.write([]record.Line{{TS: a.clock().UTC(), Msg: record.PodEnded, Record: end}})
		a.remove(p)
	}
}
