package simulation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// disk is the journal. With none, records is the present agent's log.
type disk struct {
	full    bool
	records []record.Line
	left    notes.Left
}

// agent wires the real view and keeper as cmd/agent does. A nil one hears nothing.
type agent struct {
	*machine
	pod       *pod
	view      *nodewatch.View
	keeper    *history.Keeper
	connected bool
	// hasNews is true if it has heard something since its last tick.
	hasNews   bool
	unwritten []record.Line
	beat      record.Heartbeat
}

// clock is a little way into the cluster's second, and a little later for each change, so that records have an order.
func (c *cluster) clock() time.Time {
	if c.clockSecond != c.now {
		c.clockSecond, c.clockTicks = c.now, 0
	}
	return time.Unix(c.now, int64(300+min(c.clockTicks, 600))*int64(time.Millisecond))
}

func (m *machine) startAgent(p *pod) {
	if !m.journal {
		m.disk.records = nil
	}
	a := &agent{machine: m, pod: p}
	a.view = nodewatch.New(nodewatch.Options{
		Node:   m.name,
		Now:    m.clock,
		Wall:   func() time.Time { return m.clock().Add(-time.Duration(m.behind(m.now)) * time.Second) },
		Uptime: func(string) (time.Duration, bool) { return m.clock().Sub(time.Unix(m.bootedAt, 0)), true },
	})
	config := notes.Config{Policy: policy.Default()}
	a.keeper = history.NewKeeper(history.Options{Node: m.name, View: a.view, Config: func() notes.Config { return config }, HasJournal: m.journal}, m.disk.left)
	m.agent = a
	a.connect()
	m.onThisBoot(12, a.sweep)
}

// endAgent takes whether it was told to stop. What a full disk has not taken goes with it.
func (m *machine) endAgent(stopped bool) {
	a := m.agent
	switch {
	case a == nil:
		return
	case stopped:
		a.take(a.keeper.Stop())
	default:
		a.tick()
	}
	m.keepWhatWasSaid()
	if a.connected {
		m.truth.watchedUntil = m.now
	}
	m.agent = nil
}

func (a *agent) connect() {
	if a == nil || a.connected || !a.apiUp {
		return
	}
	a.log("the agent lists")
	a.connected = true
	a.view.NodeStore().Put(a.node)
	a.view.NodeStore().SetCurrent(true)
	var listed []*nodewatch.Pod
	for _, p := range a.pods {
		listed = append(listed, a.shrink(p))
	}
	a.view.PodStore().Replace(listed)
	a.view.PodStore().SetCurrent(true)
	a.tick()
}

func (a *agent) cut() {
	if a != nil && a.connected {
		a.connected = false
		a.truth.watchedUntil = a.now
		a.view.NodeStore().SetCurrent(false)
		a.view.PodStore().SetCurrent(false)
	}
}

func (a *agent) shrink(p *pod) *nodewatch.Pod {
	a.truth.shown(a.machine, p)
	return a.view.PodStore().Shrink(a.object(p))
}

func (a *agent) hearOfNode() {
	if a != nil && a.connected {
		a.view.NodeStore().Put(a.node)
		a.heard()
	}
}

func (a *agent) hearOfPod(p *pod) {
	if a != nil && a.connected {
		a.view.PodStore().Put(a.shrink(p))
		a.heard()
	}
}

func (a *agent) hearOfRemoval(p *pod) {
	if a != nil && a.connected {
		a.view.PodStore().Remove(a.shrink(p))
		a.heard()
	}
}

// heard leaves the changes of one second to be judged together, unless the agent is a quick one.
func (a *agent) heard() {
	a.clockTicks++
	a.hasNews = true
	if a.quick {
		a.tick()
	}
}

// tickIfDue leaves out the ticks that would do nothing, of which an absence of days has many.
func (a *agent) tickIfDue() {
	if a == nil {
		return
	}
	isAtRest := a.connected && !a.hasNews && !a.disk.full && len(a.unwritten) == 0 && !a.disk.left.SomeAreLost
	if !isAtRest || a.now >= a.beat.TS.Unix()+int64(record.HeartbeatEvery.Seconds()) {
		a.tick()
	}
}

func (a *agent) tick() {
	if a != nil {
		a.hasNews = false
		a.take(a.keeper.Update())
	}
}

func (a *agent) take(news *history.News) {
	a.clockTicks++
	for _, end := range news.Ends {
		a.write(a.keeper.RecordOf(end, news.At))
	}
	for _, l := range news.Lines {
		a.write(l)
	}
	for _, end := range news.Unclean {
		if end.OfAReboot() && !end.Note.Pod.IsAgent {
			a.blame(end.Note.Pod.UID, cmp.Or(bootNumber(end.Reboot), a.boot+1))
		}
	}
	a.save()
}

func (a *agent) write(l record.Line) {
	if a.trace != nil {
		a.log("    %s", record.Encode(l))
	}
	a.unwritten = append(a.unwritten, l)
}

// save does as a journal does.
func (a *agent) save() {
	if !a.disk.full {
		a.disk.records = append(a.disk.records, a.unwritten...)
		a.unwritten = a.unwritten[:0]
	}
	saved, hasListed := a.keeper.Saved(a.clock())
	if !hasListed {
		return
	}
	if !a.journal {
		a.beat = saved.Heartbeat
		return
	}
	next := saved.Heartbeat
	isDue := next.BootID != a.beat.BootID || !next.WatchedUntil.Equal(a.beat.WatchedUntil) || next.TS.Sub(a.beat.TS) >= record.HeartbeatEvery
	if a.disk.full {
		if len(saved.Notes) == len(a.disk.left.Notes) && !isDue {
			return
		}
		next.WatchedUntil = cmp.Or(a.beat.WatchedUntil, a.beat.TS, next.TS)
		isDue = true
	} else {
		a.disk.left.Notes = saved.Notes
	}
	a.disk.left.SomeAreLost = a.disk.full
	if isDue {
		next.V = record.Version
		a.beat = next
		a.disk.left.Heartbeat = new(next)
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
	a.tick()
	for _, p := range slices.Clone(a.pods) {
		if p.kind != "ReplicaSet" || !p.stored.terminated() {
			continue
		}
		pod, _, _ := a.view.Get(context.Background(), p.uid)
		if end, isKnown := a.keeper.EndOf(pod); isKnown {
			r := a.keeper.RecordOf(history.Written{End: end}, a.clock().UTC())
			r.Msg = record.DeletingPod
			a.write(r)
		}
		a.remove(p)
	}
}
