package simulation

import (
	"cmp"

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
	kubeletAt, backAt    int64 // when it started, and posted the new boot ID
	unwatchedFor         int64 // before the power went
	bootedCordoned       bool  // Its drain began while the node was off, or before an agent had started.
	powerCut             bool  // in its shutdown
	inAHurry             bool  // Something changed in its last moment.
}

type trueSpan struct {
	workload         string
	pod              string
	on               *machine
	boot             int
	from, to         int64
	created, started int64
	toldAt           int64 // to stop, by a shutdown
	// A pod gets no requests until its readiness is posted.
	posted                           bool
	beganUnwatched, beganInAShutdown bool
}

type trueChange struct {
	workload string
	at       int64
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

	watchedUntil   int64
	readyChangedAt []int64
}

func (t *truth) booted(m *machine) {
	if t.reboots == nil {
		t.reboots = map[int]*trueReboot{}
	}
	if r := t.reboots[m.boot-1]; r != nil {
		r.kubeletAt = m.now
	}
	t.draining, t.ends, t.changedAt, t.drainBegan = map[*pod]bool{}, map[string]*end{}, map[*pod]int64{}, 0
	t.cordonedSinceBoot = m.cordoned
}

func (t *truth) posted(m *machine) {
	if r := t.reboots[m.boot-1]; r != nil {
		r.backAt = cmp.Or(r.backAt, m.now)
	}
}

func (t *truth) changed(m *machine, p *pod) { t.changedAt[p] = m.now }

func (t *truth) shown(m *machine, p *pod) {
	if !m.registered || p.stored.reason == "UnexpectedAdmissionError" || p.stored.reason == "NodeShutdown" {
		return
	}
	for _, r := range []*run{p.stored.state, p.stored.last} {
		if r != nil && r.ended != 0 && m.boot <= r.boot+1 {
			r.endIsShown = true
		}
	}
}

func (t *truth) deleted(m *machine, p *pod) {
	t.noteReadiness(m, p)
	if m.on && m.cordoned && !m.shuttingDown && !p.terminated() {
		t.draining[p] = true
		if t.drainBegan == 0 {
			t.drainBegan = m.cordonedAt
		}
	}
	t.changed(m, p)
}

func (t *truth) drainCalledOff() {
	clear(t.draining)
	clear(t.ends)
	t.drainBegan, t.cordonedSinceBoot = 0, false
}

func (t *truth) shutdownCalledOff(m *machine) {
	for uid, e := range t.ends {
		if !e.drained || !m.cordoned {
			delete(t.ends, uid)
		}
	}
}

// stopped takes whether a run was under way.
func (t *truth) stopped(m *machine, p *pod, wasRunning bool) {
	t.changed(m, p)
	if p.isAgent || (!m.shuttingDown && !t.draining[p]) {
		return
	}
	e := &end{pod: p, run: p.latest, drained: t.draining[p]}
	t.ends[p.uid] = e
	if !wasRunning {
		t.judgeIdle(m, e)
		return
	}
	switch p.latest.code {
	case 0, 143:
		e.outcomes = []record.Outcome{record.Clean}
	case 137:
		e.outcomes = []record.Outcome{record.Killed}
		e.limit = limitOf(p, m.now-p.latest.stopBegan)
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
func (t *truth) judgeIdle(m *machine, e *end) {
	r := e.pod.latest
	switch {
	case r == nil || r.boot != m.boot:
		// It had yet to start, or to start again.
		e.optional, e.outcomes = true, record.Outcomes()
	case !e.pod.loops:
		e.outcomes = record.Outcomes() // It was between two runs, for a second.
	case r.ended >= m.stopBegan(e.pod)-lastMoment-1:
		e.outcomes = []record.Outcome{record.AlreadyFailing, record.Failed, record.Clean, record.Lost}
	default:
		e.outcomes = []record.Outcome{record.AlreadyFailing}
	}
}

func (m *machine) stopBegan(p *pod) int64 {
	if m.shuttingDown && p.deletedAt == 0 {
		return m.shutdownAt
	}
	return m.now
}

func (t *truth) wentDown(m *machine, how how) {
	r := &trueReboot{how: how, ends: t.ends, downAt: m.now, offAt: m.now, powerCut: m.cutPowerAt == m.now}
	if how == graceful {
		r.downAt = m.shutdownAt
	}
	if !m.isWatched() {
		r.unwatchedFor = m.now - t.watchedUntil
	}
	r.began = r.downAt
	r.bootedCordoned = t.cordonedSinceBoot
	if t.drainBegan != 0 {
		r.began = t.drainBegan
	}
	r.inAHurry = how != graceful && m.cordonedAt >= m.now-lastMoment
	t.reboots[m.boot] = r

	for _, p := range m.pods {
		if !p.isAgent && !p.terminated() && r.ends[p.uid] == nil {
			r.ends[p.uid] = t.endOfThePower(m, p, r)
		}
	}
	for p, at := range t.changedAt {
		if (at < m.now-lastMoment && !p.unposted) || how == graceful || p.isAgent {
			continue
		}
		r.inAHurry = true
		m.lastMoments = append(m.lastMoments, trueChange{p.key(), m.now})
		if r.ends[p.uid] == nil {
			r.ends[p.uid] = &end{pod: p, run: p.latest}
		}
		r.ends[p.uid].optional = r.ends[p.uid].optional || !p.running() || p.latest.started >= m.now-lastMoment
		r.ends[p.uid].outcomes = record.Outcomes()
	}
}

func (t *truth) endOfThePower(m *machine, p *pod, r *trueReboot) *end {
	e := &end{pod: p, run: p.latest, drained: t.draining[p], outcomes: []record.Outcome{record.Lost}}
	switch {
	case !p.running() || p.latest.boot != m.boot:
		t.judgeIdle(m, e)
	case r.how == graceful && p.deletedAt != 0:
		// It outlasted the shutdown, and then the machine stopped under it.
		e.outcomes = append(e.outcomes, record.Killed)
		e.limit = record.NodeLimit
	}
	return e
}

// noteReadiness opens or closes the pod's span.
func (t *truth) noteReadiness(m *machine, p *pod) {
	ready := m.on && p.ready && p.running() && p.deletedAt == 0
	switch {
	case ready && p.readyAt == 0:
		t.changed(m, p)
		p.readyAt = m.now
		p.span = len(m.spans)
		m.spans = append(m.spans, trueSpan{workload: p.key(), pod: p.uid, on: m, boot: m.boot, from: m.now, created: p.created, started: p.latest.started})
		m.spans[p.span].beganUnwatched, m.spans[p.span].beganInAShutdown = !m.isWatched(), m.shuttingDown
	case !ready && p.readyAt != 0:
		t.changed(m, p)
		p.readyAt = 0
		m.spans[p.span].to = m.now
		if p.deletedAt == 0 {
			m.spans[p.span].toldAt = p.latest.stopBegan
		}
	}
}
