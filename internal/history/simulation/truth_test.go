package simulation

import (
	"slices"
	"strconv"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

type how int

const (
	graceful how = iota
	crashed
	forced
)

// lastMoment is the seconds before a crash in which a change may not have reached the disk.
const lastMoment = 2

// end is how one reboot really ended one pod.
type end struct {
	pod *pod
	run *run // nil if it never had one
	// It has one of these outcomes. There are two only where whole seconds cannot tell them apart.
	outcomes []record.Outcome
	limit    record.Limit
	drained  bool
	// optional is true of a pod that had not started, or that ended in the last moment.
	optional bool
}

// trueReboot is what really happened.
type trueReboot struct {
	how                  how
	ends                 map[string]*end
	began, downAt, offAt int64 // began is the drain's start, or else downAt
	bootedAt, backAt     int64
	bootedCordoned       bool // Its drain began while the node was off, or before an agent had started.
	powerCut             bool // in its shutdown
	inAHurry             bool // Something changed in its last moment.
}

type trueSpan struct {
	workload         string
	pod              string
	boot             int // 0 for another node
	from, to         int64
	created, started int64
	toldAt           int64 // to stop, by a shutdown
}

// truth is kept apart from all that an agent sees.
type truth struct {
	reboots map[int]*trueReboot // by the boot that each ended
	// Of the reboot that may come next.
	drainBegan        int64
	cordonedSinceBoot bool
	draining          map[*pod]bool
	ends              map[string]*end
	changedAt         map[*pod]int64

	spans          []trueSpan
	readyChangedAt []int64
}

func (t *truth) booted(w *world) {
	if t.reboots == nil {
		t.reboots = map[int]*trueReboot{}
	}
	if r := t.reboots[w.boot-1]; r != nil {
		r.bootedAt = w.bootedAt
	}
	t.draining, t.ends, t.changedAt, t.drainBegan = map[*pod]bool{}, map[string]*end{}, map[*pod]int64{}, 0
	t.cordonedSinceBoot = w.cordoned
}

func (t *truth) changed(w *world, p *pod) { t.changedAt[p] = w.now }

func (t *truth) shown(w *world, p *pod) {
	if p.stored.reason == "UnexpectedAdmissionError" || p.stored.reason == "NodeShutdown" {
		return
	}
	for _, r := range []*run{p.stored.state, p.stored.last} {
		if r != nil && r.ended != 0 && w.boot <= r.boot+1 {
			r.endIsShown = true
		}
	}
}

func (t *truth) deleted(w *world, p *pod) {
	t.noteReadiness(w, p)
	if w.on && w.cordoned && !w.shuttingDown && !p.terminated() {
		t.draining[p] = true
		if t.drainBegan == 0 {
			t.drainBegan = w.cordonedAt
		}
	}
	t.changed(w, p)
}

func (t *truth) drainCalledOff() {
	clear(t.draining)
	clear(t.ends)
	t.drainBegan, t.cordonedSinceBoot = 0, false
}

func (t *truth) shutdownCalledOff(w *world) {
	for uid, e := range t.ends {
		if !e.drained || !w.cordoned {
			delete(t.ends, uid)
		}
	}
}

// stopped takes whether a run was under way.
func (t *truth) stopped(w *world, p *pod, wasRunning bool) {
	t.changed(w, p)
	if p.isAgent || (!w.shuttingDown && !t.draining[p]) {
		return
	}
	e := &end{pod: p, run: p.latest, drained: t.draining[p]}
	t.ends[p.uid] = e
	if !wasRunning {
		t.judgeIdle(w, e)
		return
	}
	switch p.latest.code {
	case 0, 143:
		e.outcomes = []record.Outcome{record.Clean}
	case 137:
		e.outcomes = []record.Outcome{record.Killed}
		e.limit = limitOf(p, w.now-p.latest.stopBegan)
	default:
		e.outcomes = []record.Outcome{record.Failed}
	}
}

func limitOf(p *pod, took int64) record.Limit {
	switch {
	case took == p.grace:
		return record.PodLimit
	case p.deletedAt != 0 && took == p.deletionGrace:
		return record.DrainLimit
	}
	return record.NodeLimit
}

// judgeIdle is for a pod that had no run under way.
func (t *truth) judgeIdle(w *world, e *end) {
	r := e.pod.latest
	switch {
	case r == nil || r.boot != w.boot:
		// It had yet to start, or to start again.
		e.optional, e.outcomes = true, record.Outcomes()
	case !e.pod.loops:
		e.outcomes = record.Outcomes() // It was between two runs, for a second.
	case r.ended >= w.stopBegan(e.pod)-lastMoment-1:
		e.outcomes = []record.Outcome{record.AlreadyFailing, record.Failed, record.Clean, record.Lost}
	default:
		e.outcomes = []record.Outcome{record.AlreadyFailing}
	}
}

func (w *world) stopBegan(p *pod) int64 {
	if w.shuttingDown && p.deletedAt == 0 {
		return w.shutdownAt
	}
	return w.now
}

func (t *truth) wentDown(w *world, how how) {
	r := &trueReboot{how: how, ends: t.ends, downAt: w.now, offAt: w.now, powerCut: w.cutPowerAt == w.now}
	if how == graceful {
		r.downAt = w.shutdownAt
	}
	r.began = r.downAt
	r.bootedCordoned = t.cordonedSinceBoot
	if t.drainBegan != 0 {
		r.began = t.drainBegan
	}
	r.inAHurry = how != graceful && w.cordonedAt >= w.now-lastMoment
	t.reboots[w.boot] = r

	for _, p := range w.pods {
		if !p.isAgent && !p.terminated() && r.ends[p.uid] == nil {
			r.ends[p.uid] = t.endOfThePower(w, p, r)
		}
	}
	for p, at := range t.changedAt {
		if (at < w.now-lastMoment && !p.unposted) || how == graceful || p.isAgent {
			continue
		}
		r.inAHurry = true
		if r.ends[p.uid] == nil {
			r.ends[p.uid] = &end{pod: p, run: p.latest}
		}
		r.ends[p.uid].optional = r.ends[p.uid].optional || !p.running() || p.latest.started >= w.now-lastMoment
		r.ends[p.uid].outcomes = record.Outcomes()
	}
}

func (t *truth) endOfThePower(w *world, p *pod, r *trueReboot) *end {
	e := &end{pod: p, run: p.latest, drained: t.draining[p], outcomes: []record.Outcome{record.Lost}}
	switch {
	case !p.running() || p.latest.boot != w.boot:
		t.judgeIdle(w, e)
	case r.how == graceful && p.deletedAt != 0:
		// It outlasted the shutdown, and then the machine stopped under it.
		e.outcomes = append(e.outcomes, record.Killed)
		e.limit = record.NodeLimit
	}
	return e
}

// noteReadiness opens or closes the pod's span.
func (t *truth) noteReadiness(w *world, p *pod) {
	ready := w.on && p.ready && p.running() && p.deletedAt == 0
	switch {
	case ready && p.readyAt == 0:
		t.changed(w, p)
		p.readyAt = w.now
		t.spans = append(t.spans, trueSpan{workload: p.kind + "/" + p.name, pod: p.uid, boot: w.boot, from: w.now, created: p.created, started: p.latest.started})
	case !ready && p.readyAt != 0:
		t.changed(w, p)
		p.readyAt = 0
		open := slices.IndexFunc(t.spans, func(s trueSpan) bool { return s.pod == p.uid && s.to == 0 })
		t.spans[open].to = w.now
		if p.deletedAt == 0 {
			t.spans[open].toldAt = p.latest.stopBegan
		}
	}
}

// startElsewhere gives a workload a pod on another node, which stays Ready.
func (t *truth) startElsewhere(w *world, s spec, created int64) {
	w.log("%s has a pod on another node", s.name)
	w.serial++
	name := s.name + "-elsewhere-" + strconv.Itoa(w.serial)
	t.spans = append(t.spans, trueSpan{workload: s.kind + "/" + s.name, pod: name, from: w.now, created: created, started: max(created, w.now-s.readyAfter)})
}

// readyAt counts a workload's Ready pods in one second.
func (t *truth) readyAt(workload string, second int64) (n int) {
	for _, s := range t.spans {
		if s.workload == workload && s.from <= second && (s.to == 0 || second < s.to) {
			n++
		}
	}
	return n
}
