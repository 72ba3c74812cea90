package sweep

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// quietTime without a delete ends a sweep, so that pods which fall due together make one.
	quietTime = time.Second
	// maxSweep ends a sweep that a create-and-reject loop would hold open for ever, unreported.
	maxSweep = 5 * time.Minute
	// maxWait bounds how long a verdict stands, in case the cluster's clock was stepped. It costs no request.
	maxWait = time.Minute
)

// NodeView is the agent's own Node.
type NodeView interface {
	Node() (node policy.Node, current bool)
	Changed() <-chan struct{}
}

// Server is what the agent needs of the API server, beside its watches.
type Server interface {
	DeletePod(context.Context, *policy.Pod) error
	Now() time.Time
}

// AgentRecorder also hears of the agent's sweeps as a whole.
type AgentRecorder interface {
	Recorder
	SweepFinished(Summary)
}

// Agent sweeps one node for as long as it runs. It acts on the current state, never on having seen
// a transition: it dies with its node, and usually starts after Ready is already true.
type Agent struct {
	Pods *Pods

	name         string
	node         NodeView
	server       Server
	recorder     AgentRecorder
	config       atomic.Pointer[config.Config]
	reconfigured chan struct{}
	ping         chan struct{}
	results      chan result
	waitingCount atomic.Int64

	// Only Run's goroutine touches the rest.
	waiting        map[string]bool
	attempts       map[string]*attempts
	retries        retries
	inFlight       int
	sweep          Summary
	started, ended time.Time // of the sweep under way; zero between sweeps
	quiet          *time.Timer
}

type result struct {
	pod *policy.Pod
	err *kube.Error
}

// NewAgent returns an agent for the named node. Run must be called, once.
func NewAgent(name string, node NodeView, server Server, recorder AgentRecorder, c config.Config) *Agent {
	a := &Agent{
		Pods: newPods(), name: name, node: node, server: server, recorder: recorder,
		reconfigured: make(chan struct{}, 1), ping: make(chan struct{}), results: make(chan result),
		waiting: map[string]bool{}, attempts: map[string]*attempts{}, quiet: time.NewTimer(quietTime),
	}
	a.retries.queue = a.Pods.queue
	a.config.Store(&c)
	return a
}

// SetConfig applies to the very next verdict, even in the middle of a sweep.
func (a *Agent) SetConfig(c config.Config) {
	a.config.Store(&c)
	signal(a.reconfigured)
}

// Waiting counts the pods whose verdict is wait.
func (a *Agent) Waiting() int { return int(a.waitingCount.Load()) }

// Alive is true if the loop answers before ctx ends. The API server has no part in that.
func (a *Agent) Alive(ctx context.Context) bool {
	select {
	case a.ping <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// Run sweeps until ctx ends, and then until the deletes in flight are logged.
func (a *Agent) Run(ctx context.Context) {
	deletes, cancel := kube.Outlast(ctx, drainTime)
	defer cancel()
	queued := make(chan string)
	go a.Pods.feed(queued, ctx.Done())
	defer a.Pods.queue.ShutDown()

	for ctx.Err() == nil {
		// A pod is judged only when its delete could leave at once, so no verdict ever goes stale in a queue.
		next := queued
		if a.inFlight >= a.config.Load().Concurrency || a.retries.paused != nil {
			next = nil
		}
		select {
		case <-ctx.Done():
		case <-a.ping:
		case <-a.reconfigured:
			a.Pods.queueAll()
		case <-a.node.Changed():
			a.Pods.queueAll()
		case <-a.Pods.changed:
			a.Pods.queueAll()
		case uid := <-next:
			if ctx.Err() == nil {
				a.judge(deletes, uid)
			}
		case r := <-a.results:
			a.settle(r)
		case <-a.retries.paused:
			a.retries.paused = nil
		case <-a.retries.probe:
			a.retries.probeServer()
		case <-a.quiet.C:
			if a.inFlight > 0 || a.retries.paused != nil {
				a.quiet.Reset(quietTime)
			} else {
				a.finish()
			}
		}
	}
	for a.inFlight > 0 {
		a.settle(<-a.results)
	}
	a.finish()
}

// judge gives one pod its verdict, and starts its delete if that is the verdict.
func (a *Agent) judge(ctx context.Context, uid string) {
	pod := a.Pods.get(uid)
	// The server was asked for this node's pods only. That is checked again, since it is our whole scope.
	if pod == nil || pod.Node != a.name {
		a.forget(uid)
		return
	}
	node, current := a.node.Node()
	if !current || !a.Pods.Current() {
		return // Every pod is queued again when the view returns.
	}
	c, now := a.config.Load(), a.server.Now()
	verdict := policy.Decide(pod, &node, c.Policy, now)
	a.setWaiting(uid, verdict.Action == policy.Wait)
	if verdict.Action == policy.Wait && verdict.Reason != policy.NodeNotReady {
		wait := maxWait
		if !verdict.DueAt.IsZero() {
			wait = min(wait, verdict.DueAt.Sub(now))
		}
		a.Pods.queue.AddAfter(uid, wait)
	}
	if verdict.Action != policy.Delete {
		return
	}

	past := a.attempts[uid]
	if past == nil {
		past = &attempts{}
		a.attempts[uid] = past
	}
	record := Record{Pod: pod, Verdict: verdict, BootID: node.BootID}
	switch {
	case !a.retries.allow(pod, past):
	case c.DryRun:
		if !past.announced {
			past.announced = true
			a.recorder.WouldSweep(record)
		}
	default:
		if a.started.IsZero() {
			a.started = time.Now()
		}
		past.count++
		past.inFlight = true
		a.inFlight++
		go func(attempt int) {
			a.results <- result{pod, send(ctx, a.server.DeletePod, a.recorder, record, attempt)}
		}(past.count)
	}
}

func (a *Agent) settle(r result) {
	past := a.attempts[r.pod.UID]
	past.inFlight = false
	a.inFlight--
	a.retries.note(r.pod, past, r.err)
	switch {
	case r.err == nil:
		a.sweep.Swept++
	case r.err.Failure != kube.Gone && r.err.Failure != kube.Conflict:
		a.sweep.Failed++
	}
	// The watch can bring the pod's removal before the reply comes.
	if a.Pods.get(r.pod.UID) == nil {
		a.forget(r.pod.UID)
	}
	// Failures do not prolong a sweep, or one pod that always fails would hold it open.
	if r.err == nil || a.ended.IsZero() {
		a.ended = time.Now()
		a.quiet.Reset(quietTime)
		if a.ended.Sub(a.started) > maxSweep {
			a.finish()
			a.started = time.Now()
		}
	}
}

func (a *Agent) finish() {
	if a.sweep.Swept > 0 {
		a.sweep.Waiting, a.sweep.Duration = len(a.waiting), a.ended.Sub(a.started)
		a.recorder.SweepFinished(a.sweep)
	}
	a.sweep, a.started, a.ended = Summary{}, time.Time{}, time.Time{}
}

func (a *Agent) forget(uid string) {
	a.setWaiting(uid, false)
	if past := a.attempts[uid]; past != nil && !past.inFlight {
		past.parked = false
		delete(a.attempts, uid)
	}
}

func (a *Agent) setWaiting(uid string, waiting bool) {
	if waiting {
		a.waiting[uid] = true
	} else {
		delete(a.waiting, uid)
	}
	a.waitingCount.Store(int64(len(a.waiting)))
}
