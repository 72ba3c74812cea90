package simulation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history"
	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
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
	*world
	pod       *pod
	view      *nodewatch.View
	keeper    *history.Keeper
	connected bool
	unwritten []record.Line
	beat      record.Heartbeat
}

// clock is a little way into the world's second, and a little later for each change, so that records have an order.
func (w *world) clock() time.Time {
	if w.clockSecond != w.now {
		w.clockSecond, w.clockTicks = w.now, 0
	}
	return time.Unix(w.now, int64(300+min(w.clockTicks, 600))*int64(time.Millisecond))
}

func (w *world) startAgent(p *pod) {
	if !w.journal {
		w.disk.records = nil
	}
	a := &agent{world: w, pod: p}
	a.view = nodewatch.New(nodewatch.Options{
		Node:   "n",
		Now:    w.clock,
		Wall:   func() time.Time { return w.clock().Add(-time.Duration(w.behind(w.now)) * time.Second) },
		Uptime: func(string) (time.Duration, bool) { return w.clock().Sub(time.Unix(w.bootedAt, 0)), true },
	})
	config := notes.Config{Policy: policy.Default()}
	a.keeper = history.NewKeeper(history.Options{Node: "n", View: a.view, Config: func() notes.Config { return config }, HasJournal: w.journal}, w.disk.left)
	w.agent = a
	a.connect()
	w.onThisBoot(12, a.sweep)
}

// endAgent takes whether it was told to stop. What a full disk has not taken goes with it.
func (w *world) endAgent(stopped bool) {
	a := w.agent
	switch {
	case a == nil:
		return
	case stopped:
		a.take(a.keeper.Stop())
	default:
		a.tick()
	}
	w.keepWhatWasSaid()
	w.agent = nil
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
		a.view.NodeStore().SetCurrent(false)
		a.view.PodStore().SetCurrent(false)
	}
}

func (a *agent) shrink(p *pod) *nodewatch.Pod {
	a.truth.shown(a.world, p)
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
	if a.quick {
		a.tick()
	}
}

func (a *agent) tick() {
	if a != nil {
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
	l.Head().V = record.Version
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
	if !a.journal || !hasListed {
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
			a.write(a.keeper.RecordOf(history.Written{End: end}, a.clock().UTC()))
		}
		a.remove(p)
	}
}

// periods is the history since some time, as from this node's records and a perfect journal of another node's.
func (w *world) periods(since time.Time) []*group.Period {
	records := group.Records{Since: since}
	for _, l := range w.disk.records {
		records.Add(l)
	}
	if w.disk.left.Heartbeat != nil {
		records.Add(w.disk.left.Heartbeat)
	}
	w.addTheOtherNode(&records)
	periods := records.Periods()
	records.Measure(periods, downtime.Cluster{}, time.Unix(w.now, 0))
	return periods
}

func (w *world) addTheOtherNode(records *group.Records) {
	header := func(msg string, at int64) record.Header {
		return record.Header{V: record.Version, TS: record.Time(at), Msg: msg, Node: "other"}
	}
	records.Add(&record.Span{Header: header(record.NotWatched, 1), Stretch: record.Stretch{From: record.Time(1), To: record.Time(1), First: true}})
	records.Add(&record.Heartbeat{Header: header(record.NodeAlive, w.now)})
	for _, s := range w.truth.spans {
		if s.boot == 0 {
			id := record.IDOf(s.pod)
			records.Add(&record.Span{Header: header(record.PodWasReady, s.from), Stretch: record.Stretch{
				Namespace: "shop", Workload: s.workload, Pod: id, Name: id, Created: record.Time(s.created), Started: record.Time(s.started), From: record.Time(s.from),
			}})
		}
	}
}
