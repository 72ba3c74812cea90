package observe

import (
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// player is a node's machine, its journal and the agent that runs on it, on the clock of the events.
type player struct {
	now, bootedAt time.Time
	clockBehind   time.Duration

	facts []*record.Line
	alive record.Line

	journal  bool
	view     *nodewatch.View // nil while there is no agent
	feed     *nodewatch.Feed
	observer *Observer
}

// play gives the events to the agents that they start, and returns each history that they ask for.
func play(t *testing.T, events []event) (text string) {
	p := &player{}
	for _, e := range events {
		p.waitUntil(e.At)
		switch e.What {
		case "machine boots":
			p.bootedAt = e.At
			p.clockBehind = time.Duration(e.ClockBehindS) * time.Second
		case "agent starts":
			p.start(e.Journal)
		case "agent stops":
			p.saveSignOfLife(true)
			p.view = nil
		case "power cut":
			p.view = nil
		case "history":
			text += history(p.facts, e.At)
		default:
			p.watch(t, e)
			p.observe()
		}
	}
	return text
}

func (p *player) waitUntil(at time.Time) {
	for p.view != nil && p.now.Before(at) {
		if p.observer.SignOfLifeDue(p.now, p.view.CutOffAt()) {
			p.saveSignOfLife(false)
		}
		p.now = p.now.Add(time.Second)
	}
	p.now = at
}

func (p *player) start(journal bool) {
	if !journal {
		p.facts = nil // The last agent's log is gone.
	}
	p.journal = journal
	p.view = nodewatch.New(nodewatch.Options{
		Node:    "n",
		Now:     func() time.Time { return p.now },
		Wall:    func() time.Time { return p.now.Add(-p.clockBehind) },
		Uptime:  func(string) (time.Duration, bool) { return p.now.Sub(p.bootedAt), true },
		Earlier: record.NewSignOfLife(p.alive),
	})
	p.feed = p.view.NewFeed()
	p.observer = &Observer{}
}

func (p *player) watch(t *testing.T, e event) {
	pods := p.view.PodStore()
	switch e.What {
	case "node":
		p.view.NodeStore().Put(e.Node)
	case "node gone":
		p.view.NodeStore().Remove(e.Node)
	case "pod":
		pods.Put(pods.Shrink(e.Pod))
	case "pod gone":
		pods.Remove(pods.Shrink(e.Pod))
	case "watch cut":
		pods.SetCurrent(false)
	case "list":
		p.view.NodeStore().SetCurrent(true)
		var listed []*record.Pod
		for _, pod := range e.Pods {
			listed = append(listed, pods.Shrink(pod))
		}
		pods.Replace(listed)
		pods.SetCurrent(true)
	default:
		t.Fatalf("no such event: %q", e.What)
	}
}

func (p *player) observe() {
	for _, change := range p.feed.Take() {
		for _, fact := range p.observer.Observe(change, record.Options{Policy: policy.Default()}) {
			fact.V = record.Version
			p.facts = append(p.facts, &fact)
		}
	}
}

func (p *player) saveSignOfLife(stopping bool) {
	alive, ok := p.observer.SignOfLife(p.view.Snapshot(), stopping)
	if ok && p.journal {
		p.alive = alive
		p.alive.V = record.Version
	}
}
