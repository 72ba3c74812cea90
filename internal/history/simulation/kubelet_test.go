package simulation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// spec is how a workload's pods behave.
type spec struct {
	kind, name string // A bare pod has no kind.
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
func (w *world) bind(s spec, pull int64) { w.bindCreatedAt(s, pull, w.now) }

func (w *world) bindCreatedAt(s spec, pull, created int64) {
	w.serial++
	p := &pod{spec: s, uid: fmt.Sprint(s.name, "-", w.serial), created: created}
	p.phase = corev1.PodPending
	p.stored = p.status
	w.pods = append(w.pods, p)
	w.log("%s is bound: %+v", p.uid, s)
	w.truth.changed(w, p)
	w.publish(p)
	if w.kubeletUp {
		w.admit(p, pull)
	}
}

func (w *world) admit(p *pod, pull int64) {
	p.admitted = w.now
	if w.shuttingDown {
		p.phase, p.reason = corev1.PodFailed, "NodeShutdown"
	}
	w.post(p)
	w.onThisBoot(pull, func() { w.start(p) })
}

func (w *world) start(p *pod) {
	if p.gone || p.terminated() || p.stopping || p.running() || w.shuttingDown {
		return
	}
	w.log("%s starts", p.uid)
	if p.state != nil {
		p.last, p.lastMadeUp = p.state, false
	}
	if p.phase == corev1.PodRunning {
		p.restarts++
	}
	r := &run{boot: w.boot, started: w.now, sandbox: w.now, restarts: p.restarts}
	if p.latest != nil && p.latest.boot == w.boot {
		r.sandbox = p.latest.sandbox
	}
	p.latest, p.state, p.phase, p.backingOff = r, r, corev1.PodRunning, false
	w.truth.changed(w, p)
	w.post(p)
	if p.isAgent {
		w.startAgent(p)
	}
	w.onThisBoot(p.readyAfter, func() {
		if r.ended == 0 && !p.stopping {
			w.setPodReady(p, true)
		}
	})
	if p.loops {
		w.onThisBoot(w.between(3, 12), func() { w.exitByItself(p, r, 1) })
	}
}

func (w *world) setPodReady(p *pod, ready bool) {
	if p.ready != ready {
		p.ready, p.readySince = ready, w.now
	}
	w.truth.noteReadiness(w, p)
	w.post(p)
}

func (w *world) endRun(p *pod, code int32) {
	w.log("%s exits %d", p.uid, code)
	p.latest.ended, p.latest.code = w.now, code
	if p.ready {
		p.ready, p.readySince = false, w.now
	}
	w.truth.noteReadiness(w, p)
	w.truth.changed(w, p)
	if p.isAgent && w.agent != nil && w.agent.pod == p {
		w.endAgent(code == 0)
	}
}

// exitByItself ends a Job's pod. Any other starts again, after a backoff if it is in a loop.
func (w *world) exitByItself(p *pod, r *run, code int32) {
	if r == nil || r.ended != 0 || p.stopping {
		return
	}
	w.endRun(p, code)
	if p.runsOnce() {
		p.phase = phaseOf(code)
		w.post(p)
		return
	}
	w.post(p)
	if !p.loops {
		w.onThisBoot(1, func() { w.start(p) })
		return
	}
	w.onThisBoot(2, func() {
		if !p.terminated() && !p.running() {
			p.last, p.state, p.lastMadeUp, p.backingOff = r, nil, false, true
			w.post(p)
		}
	})
	w.onThisBoot(w.between(10, 60), func() { w.start(p) })
}

func phaseOf(code int32) corev1.PodPhase {
	if code == 0 {
		return corev1.PodSucceeded
	}
	return corev1.PodFailed
}

// stop sends SIGTERM, and SIGKILL after the grace. It returns the seconds that this takes.
func (w *world) stop(p *pod, grace int64, byShutdown bool) int64 {
	if p.terminated() || p.stopping {
		return 0
	}
	p.stopping = true
	takes, code := int64(0), p.code
	if p.running() {
		p.latest.stopBegan = w.now
		takes = min(p.takes, grace)
	}
	if p.takes > grace {
		code = 137
	}
	w.onThisBoot(takes, func() {
		stopped := p.running()
		if stopped {
			w.endRun(p, code)
		}
		w.truth.stopped(w, p, stopped)
		p.phase = corev1.PodFailed
		if stopped {
			p.phase = phaseOf(code)
		}
		if p.backingOff && w.chance(50) {
			p.backingOff, p.stateMadeUp = false, true
		}
		if byShutdown {
			p.markedAt = w.now
			if p.phase == corev1.PodFailed {
				p.reason = "Terminated"
			}
		}
		w.post(p)
	})
	return takes
}

// post is the kubelet's. With the API server away, or the kubelet stopped, the status stays on the node.
func (w *world) post(p *pod) {
	p.unposted = !w.apiUp || !w.kubeletUp
	if p.unposted || p.gone {
		return
	}
	p.stored, p.postedAt = p.status, w.now
	for _, r := range []**run{&p.stored.state, &p.stored.last} {
		if *r != nil && (*r).ended == 0 {
			// The run may end, and that must not show until it is posted.
			*r = &run{boot: (*r).boot, started: (*r).started, sandbox: (*r).sandbox}
		}
	}
	w.publish(p)
	if p.terminated() {
		w.afterEnd(p)
	}
}

func (w *world) publish(p *pod) {
	p.version++
	w.agent.hearOfPod(p)
}

// The kubelet's two groups get these seconds.
const ordinaryTime, criticalTime = 20, 10

// stopGroup returns the seconds until the group is done, or out of time. A pod that is Terminating keeps its own deadline.
func (w *world) stopGroup(critical bool, limit int64) (seconds int64) {
	for _, p := range slices.Clone(w.pods) {
		if p.critical != critical || p.admitted == 0 {
			continue
		}
		if p.stopping && p.running() {
			seconds = max(seconds, min(limit, p.latest.stopBegan+min(p.takes, p.deletionGrace)-w.now))
		}
		seconds = max(seconds, w.stop(p, min(p.grace, limit), true))
	}
	return seconds
}

// powerOff leaves the runtime to find out at the next boot.
func (w *world) powerOff() {
	w.log("the power is off")
	w.on, w.kubeletUp, w.shuttingDown = false, false, false
	w.endAgent(false)
	for _, p := range w.pods {
		w.truth.noteReadiness(w, p)
	}
}

// recoverPod is the kubelet's first look at a pod after a boot. It knows what the server has, and what the runtime kept.
func (w *world) recoverPod(p *pod) {
	p.status, p.stopping, p.unposted = p.stored, false, false
	if p.running() {
		p.latest.ended, p.latest.code = w.now, lostCode
	}
	switch {
	case p.terminated():
		w.onThisBoot(w.between(1, 20), func() { w.rewriteLeftover(p) })
	case p.admitted == 0 && p.deletedAt == 0:
		w.admit(p, w.between(1, 4))
	case p.deletedAt != 0:
		w.onThisBoot(1, func() { w.reportOldRun(p) })
	default:
		w.onThisBoot(w.between(1, 8), func() { w.reportOldRun(p) })
	}
}

func (w *world) rewriteLeftover(p *pod) {
	if p.state != nil && (w.crio || w.chance(10)) {
		p.state, p.stateMadeUp = nil, true
		w.post(p)
	}
}

func (w *world) reportOldRun(p *pod) {
	if p.stopping {
		return
	}
	if p.ready {
		p.ready, p.readySince = false, w.now
	}
	wasRunning := p.state != nil && p.state.ended == 0
	switch {
	case !w.crio && p.latest != nil:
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
	case p.phase == corev1.PodRunning && !p.isAgent && w.chance(2):
		p.phase, p.reason = corev1.PodFailed, "UnexpectedAdmissionError"
	}
	w.truth.changed(w, p)
	w.post(p)
	w.onThisBoot(w.between(1, 3), func() { w.start(p) })
}

// orNil is nil for a run whose end the runtime no longer has.
func (r *run) orNil() *run {
	if r.ended == 0 {
		return nil
	}
	return r
}
