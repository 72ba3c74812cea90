package simulation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// spec is how a workload's pods behave.
type spec struct {
	kind, name string // A bare pod has no kind.
	pinnedTo   string // a node, if it can run on no other
	grace      int64
	critical   bool
	// On SIGTERM it exits with that code after so many seconds.
	code  int32
	takes int64
	// readyAfter is its probe's delay.
	readyAfter int64
	isAgent    bool
	// An init container runs before the app, and a sidecar beside it.
	hasInit, hasSidecar bool
}

const (
	ignoresSIGTERM = 1_000_000
	lostCode       = 255
)

// run is one of a pod's only app container.
type run struct {
	boot           int
	started, ended int64 // ended is 0 while it runs
	code           int32
	stopBegan      int64 // 0 if nothing stopped it
	restarts       int32
	sandbox        int64 // when the pod first started in this boot
	endIsShown     bool  // to an agent
}

// status is a pod's as the kubelet knows it.
type status struct {
	phase                   corev1.PodPhase
	reason                  string
	admitted                int64
	state, last             *run
	backingOff              bool
	stateMadeUp, lastMadeUp bool
	restarts                int32
	ready                   bool
	readySince, markedAt    int64
}

type pod struct {
	spec
	uid     string
	created int64
	loops   bool

	status
	latest   *run // as the runtime has it
	stopping bool
	unposted bool
	readyAt  int64 // the start of its true span, or 0
	span     int   // the index of that

	// The server's.
	stored                   status
	postedAt                 int64
	version                  int
	deletedAt, deletionGrace int64
	evictedBy                string
	gone, replaced           bool
}

func (s *status) terminated() bool {
	return s.phase == corev1.PodSucceeded || s.phase == corev1.PodFailed
}
func (p *pod) running() bool  { return p.latest != nil && p.latest.ended == 0 }
func (p *pod) runsOnce() bool { return p.kind == "Job" }

// bind puts a new pod on the node. Its container starts when its image has been pulled.
func (m *machine) bind(s spec, pull int64) { m.bindCreatedAt(s, pull, m.now) }

func (m *machine) bindCreatedAt(s spec, pull, created int64) {
	m.serial++
	p := &pod{spec: s, uid: fmt.Sprint(s.name, "-", m.serial), created: created}
	p.phase = corev1.PodPending
	p.stored = p.status
	m.pods = append(m.pods, p)
	m.log("%s is bound: %+v", p.uid, s)
	m.truth.changed(m, p)
	m.publish(p)
	if m.kubeletUp {
		m.admit(p, pull)
	}
}

func (m *machine) admit(p *pod, pull int64) {
	p.admitted = m.now
	if m.shuttingDown {
		p.phase, p.reason = corev1.PodFailed, "NodeShutdown"
	}
	m.post(p)
	m.onThisBoot(pull, func() { m.start(p) })
}

func (m *machine) start(p *pod) {
	if p.gone || p.terminated() || p.stopping || p.running() || m.shuttingDown {
		return
	}
	m.log("%s starts", p.uid)
	if p.state != nil {
		p.last, p.lastMadeUp = p.state, false
	}
	if p.phase == corev1.PodRunning {
		p.restarts++
	}
	r := &run{boot: m.boot, started: m.now, sandbox: m.now, restarts: p.restarts}
	if p.latest != nil && p.latest.boot == m.boot {
		r.sandbox = p.latest.sandbox
	}
	p.latest, p.state, p.phase, p.backingOff = r, r, corev1.PodRunning, false
	m.truth.changed(m, p)
	m.post(p)
	if p.isAgent {
		m.startAgent(p)
	}
	m.onThisBoot(p.readyAfter, func() {
		if r.ended == 0 && !p.stopping {
			m.setPodReady(p, true)
		}
	})
	if p.loops {
		m.onThisBoot(m.between(3, 12), func() { m.exitByItself(p, r, 1) })
	}
}

func (m *machine) setPodReady(p *pod, ready bool) {
	if p.ready != ready {
		p.ready, p.readySince = ready, m.now
	}
	m.truth.noteReadiness(m, p)
	m.post(p)
}

func (m *machine) endRun(p *pod, code int32) {
	m.log("%s exits %d", p.uid, code)
	p.latest.ended, p.latest.code = m.now, code
	if p.ready {
		p.ready, p.readySince = false, m.now
	}
	m.truth.noteReadiness(m, p)
	m.truth.changed(m, p)
	if p.isAgent && m.agent != nil && m.agent.pod == p {
		m.endAgent(code == 0)
	}
}

// exitByItself ends a Job's pod. Any other starts again, after a backoff if it is in a loop.
func (m *machine) exitByItself(p *pod, r *run, code int32) {
	if r == nil || r.ended != 0 || p.stopping {
		return
	}
	m.endRun(p, code)
	if p.runsOnce() {
		p.phase = phaseOf(code)
		m.post(p)
		return
	}
	m.post(p)
	if !p.loops {
		m.onThisBoot(1, func() { m.start(p) })
		return
	}
	m.onThisBoot(2, func() {
		if !p.terminated() && !p.running() {
			p.last, p.state, p.lastMadeUp, p.backingOff = r, nil, false, true
			m.post(p)
		}
	})
	m.onThisBoot(m.between(10, 60), func() { m.start(p) })
}

func phaseOf(code int32) corev1.PodPhase {
	if code == 0 {
		return corev1.PodSucceeded
	}
	return corev1.PodFailed
}

// stop sends SIGTERM, and SIGKILL after the grace. It returns the seconds that this takes.
func (m *machine) stop(p *pod, grace int64, byShutdown bool) int64 {
	if p.terminated() || p.stopping {
		return 0
	}
	p.stopping = true
	takes, code := int64(0), p.code
	if p.running() {
		p.latest.stopBegan = m.now
		takes = min(p.takes, grace)
	}
	if p.takes > grace {
		code = 137
	}
	m.onThisBoot(takes, func() {
		stopped := p.running()
		if stopped {
			m.endRun(p, code)
		}
		m.truth.stopped(m, p, stopped)
		p.phase = corev1.PodFailed
		if stopped {
			p.phase = phaseOf(code)
		}
		if p.backingOff && m.chance(50) {
			p.backingOff, p.stateMadeUp = false, true
		}
		if byShutdown {
			p.markedAt = m.now
			if p.phase == corev1.PodFailed {
				p.reason = "Terminated"
			}
		}
		m.post(p)
	})
	return takes
}

// post is the kubelet's. With the API server away, or the kubelet stopped, the status stays on the node.
func (m *machine) post(p *pod) {
	p.unposted = !m.apiUp || !m.kubeletUp
	if p.unposted || p.gone {
		return
	}
	p.stored, p.postedAt = p.status, m.now
	if p.readyAt != 0 {
		m.spans[p.span].posted = true
	}
	for _, r := range []**run{&p.stored.state, &p.stored.last} {
		if *r != nil && (*r).ended == 0 {
			// The run may end, and that must not show until it is posted.
			*r = &run{boot: (*r).boot, started: (*r).started, sandbox: (*r).sandbox}
		}
	}
	m.publish(p)
	if p.terminated() {
		m.afterEnd(p)
	}
}

func (m *machine) publish(p *pod) {
	p.version++
	m.agent.hearOfPod(p)
}

// The kubelet's two groups get these seconds.
const ordinaryTime, criticalTime = 20, 10

// stopGroup returns the seconds until the group is done, or out of time. A pod that is Terminating keeps its own deadline.
func (m *machine) stopGroup(critical bool, limit int64) (seconds int64) {
	for _, p := range slices.Clone(m.pods) {
		if p.critical != critical || p.admitted == 0 {
			continue
		}
		if p.stopping && p.running() {
			seconds = max(seconds, min(limit, p.latest.stopBegan+min(p.takes, p.deletionGrace)-m.now))
		}
		seconds = max(seconds, m.stop(p, min(p.grace, limit), true))
	}
	return seconds
}

// powerOff leaves the runtime to find out at the next boot.
func (m *machine) powerOff() {
	m.log("the power is off")
	m.on, m.kubeletUp, m.shuttingDown = false, false, false
	m.endAgent(false)
	for _, p := range m.pods {
		m.truth.noteReadiness(m, p)
	}
}

// recoverPod is the kubelet's first look at a pod after a boot. It knows what the server has, and what the runtime kept.
func (m *machine) recoverPod(p *pod) {
	p.status, p.stopping, p.unposted = p.stored, false, false
	if p.running() {
		p.latest.ended, p.latest.code = m.now, lostCode
	}
	switch {
	case p.terminated():
		m.onThisBoot(m.between(1, 20), func() { m.rewriteLeftover(p) })
	case p.admitted == 0 && p.deletedAt == 0:
		m.admit(p, m.between(1, 4))
	case p.deletedAt != 0:
		m.onThisBoot(1, func() { m.reportOldRun(p) })
	default:
		m.onThisBoot(m.between(1, 8), func() { m.reportOldRun(p) })
	}
}

func (m *machine) rewriteLeftover(p *pod) {
	if p.state != nil && (m.crio || m.chance(10)) {
		p.state, p.stateMadeUp = nil, true
		m.post(p)
	}
}

func (m *machine) reportOldRun(p *pod) {
	if p.stopping {
		return
	}
	if p.ready {
		p.ready, p.readySince = false, m.now
	}
	wasRunning := p.state != nil && p.state.ended == 0
	switch {
	case !m.crio && p.latest != nil:
		if p.state != nil && p.state.started != p.latest.started {
			p.last = p.state.orNil()
		}
		p.restarts = p.latest.restarts
		p.state, p.phase, p.backingOff = p.latest, corev1.PodRunning, false
	case wasRunning && (p.runsOnce() || p.deletedAt != 0):
		p.state, p.stateMadeUp = nil, true
	case wasRunning:
		// An older lastState stays, and otherwise the kubelet makes one up.
		p.state, p.lastMadeUp = nil, p.last == nil
	}

	switch {
	case p.stateMadeUp || (p.deletedAt != 0 && p.state == nil):
		p.phase = corev1.PodFailed
	case p.state != nil && (p.runsOnce() || p.deletedAt != 0):
		p.phase = phaseOf(p.state.code)
	case p.phase == corev1.PodRunning && !p.isAgent && m.chance(2):
		p.phase, p.reason = corev1.PodFailed, "UnexpectedAdmissionError"
	}
	m.truth.changed(m, p)
	m.post(p)
	m.onThisBoot(m.between(1, 3), func() { m.start(p) })
}

// orNil is nil for a run whose end the runtime no longer has.
func (r *run) orNil() *run {
	if r.ended == 0 {
		return nil
	}
	return r
}
