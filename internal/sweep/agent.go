package sweep

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// maxWait bounds how long a verdict stands, in case the cluster's clock was stepped. It costs no request.
	maxWait = time.Minute
	// tick is how often the agent looks whether a probe or a list is due, while one may be.
	tick = 250 * time.Millisecond
	// maxQueue is more pods than the store can hold. Only pods that have gone fill it, as when the log blocks every worker.
	maxQueue = 32_000
)

// NodeView is the agent's own Node.
type NodeView interface {
	Node() (node policy.Node, current bool)
	Changed() <-chan struct{}
}

// Agent sweeps one node for as long as it runs. It acts on the current state, never on having seen
// a transition: it dies with its node, and usually starts after Ready is already true.
type Agent struct {
	name   string
	view   NodeView
	engine *engine
	store  store
	gate   gate
	queue  workqueue.TypedDelayingInterface[string] // of UIDs. It keeps two workers off one pod.

	settings atomic.Pointer[Settings]
	workers  atomic.Int64
	current  atomic.Bool               // the watch on the pods is open
	listedAt atomic.Pointer[time.Time] // nil while a list is asked for, or under way
	// seenRunning is the watch's own. It has the zero time for a pod that is running, and then when that was last so.
	seenRunning map[string]time.Time
	cutAt       time.Time // since when the watch has been closed; zero while it is open

	wake, relist, ping chan struct{}
}

// NewAgent returns an agent for the named node. Run must be called, once.
func NewAgent(name string, view NodeView, server Server, evidence Evidence, listener Listener, s Settings) *Agent {
	a := &Agent{
		name: name, view: view, engine: newEngine(server, evidence, listener), store: store{entries: map[string]entry{}},
		queue: workqueue.NewTypedDelayingQueue[string](), seenRunning: map[string]time.Time{},
		wake: make(chan struct{}, 1), relist: make(chan struct{}, 1), ping: make(chan struct{}),
	}
	a.gate = gate{queue: a.queue.AddAfter, failures: map[string]failures{}, parked: map[string]bool{}}
	a.settings.Store(&s)
	return a
}

// Run sweeps until ctx ends, and then until the deletes in flight are logged.
func (a *Agent) Run(ctx context.Context) {
	deletes, cancel := outlast(ctx)
	defer cancel()
	var workers sync.WaitGroup
	defer workers.Wait()
	defer a.queue.ShutDown()
	review := time.NewTicker(maxWait / 2)
	defer review.Stop()
	for probed := time.Now(); ctx.Err() == nil; {
		for a.workers.Load() < int64(a.settings.Load().Concurrency) {
			a.workers.Add(1)
			workers.Go(func() { a.work(ctx, deletes) })
		}
		if time.Since(probed) >= probeEvery {
			probed = time.Now()
			a.gate.sendProbe()
		}
		var soon <-chan time.Time // nil at rest
		if a.listIfDue() || a.gate.hasParked() {
			soon = time.After(tick)
		}
		select {
		case <-ctx.Done():
		case <-a.ping:
		case <-a.wake:
		case <-soon:
		case <-review.C:
			a.queueAll()
		case <-a.view.Changed():
			a.store.nodeChanged(a.engine.server.Now())
			a.queueAll()
		}
	}
}

// work returns at a stop, or if there are more workers than deletes may be in flight.
func (a *Agent) work(ctx, deletes context.Context) {
	for ctx.Err() == nil {
		uid, shutDown := a.queue.Get()
		if shutDown {
			return
		}
		if n := a.workers.Load(); n > int64(a.settings.Load().Concurrency) {
			a.queue.Add(uid)
			if a.queue.Done(uid); a.workers.CompareAndSwap(n, n-1) {
				signal(a.wake)
				return
			}
			continue
		}
		for again := true; again && ctx.Err() == nil; {
			again = a.step(ctx, deletes, uid)
		}
		a.tidy(uid)
		a.queue.Done(uid)
	}
}

// step gives the engine the newest pod, node and settings. It is true if the pod is to have another at once.
func (a *Agent) step(ctx, deletes context.Context, uid string) bool {
	pod, _ := a.store.get(uid)
	node, known := a.node()
	settings := a.settings.Load()
	if pod != nil && !known {
		return false
	}
	if pod == nil || !a.judge(pod, node, settings, a.store.refile) {
		a.gate.unpark(uid)
		return false
	}
	attempt, admitted := a.gate.enter(uid, settings.Concurrency)
	if !admitted {
		return false
	}
	result, err := a.engine.step(ctx, deletes, pod, node, *settings, attempt.number)
	a.gate.leave(attempt, result, err)
	if result == deleted {
		a.store.refile(pod, swept, time.Time{})
	}
	return result != deleted
}

// judge files a pod by its verdict, and is true if it is the engine's to deal with now.
func (a *Agent) judge(pod *record.Pod, node policy.Node, s *Settings, file func(*record.Pod, state, time.Time)) bool {
	now := a.engine.server.Now()
	v, to := policy.Decide(&pod.Pod, &node, s.Policy, now), dormant
	switch written, _ := a.engine.state(pod.UID); {
	case v.Action == policy.Keep:
	case v.Action == policy.Wait:
		to = waiting
	case s.DryRun && written.forDryRun:
		to = logged
	case s.DryRun:
		to = due
		a.gate.unpark(pod.UID)
	default:
		to = due + state(min(a.gate.attempts(pod.UID), 2))
	}
	file(pod, to, v.DueAt)
	if held, _ := a.store.get(pod.UID); held != nil && !v.DueAt.IsZero() && v.DueAt.Sub(now) <= maxWait {
		a.queue.AddAfter(pod.UID, v.DueAt.Sub(now))
	}
	return v.Action == policy.Delete && to != logged
}

// tidy forgets what was noted of a pod that the store has let go of, and wakes the loop if it has work.
func (a *Agent) tidy(uid string) {
	if _, has := a.store.get(uid); !has {
		a.engine.setRecorded(uid, recorded{})
		a.gate.forget(uid)
	}
	if missing, _ := a.store.needsList(time.Time{}, 0); missing || a.gate.hasParked() {
		signal(a.wake)
	}
}

// listIfDue is true while there are pods that did not fit.
func (a *Agent) listIfDue() bool {
	listedAt := a.listedAt.Load()
	if listedAt == nil {
		return false
	}
	missing, list := a.store.needsList(a.engine.server.Now(), time.Since(*listedAt))
	if list && a.listedAt.CompareAndSwap(listedAt, nil) {
		a.AskForList()
	}
	return missing
}

// SetSettings applies to the very next verdict, even in the middle of a sweep.
func (a *Agent) SetSettings(s Settings) {
	a.settings.Store(&s)
	a.queueAll()
	a.AskForList() // The pods that the old policy kept are not held.
	signal(a.wake)
}

// Counts has the pods that wait, that have failed, and that a dry run spares.
func (a *Agent) Counts() Counts { return a.store.counts() }

// Connected is true while the watches on the Node and on its pods are both open.
func (a *Agent) Connected() bool {
	_, known := a.node()
	return known
}

// Alive is true if the loop answers before ctx ends. The API server has no part in that.
func (a *Agent) Alive(ctx context.Context) bool {
	select {
	case a.ping <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (a *Agent) node() (node policy.Node, known bool) {
	node, current := a.view.Node()
	return node, current && a.current.Load()
}

func (a *Agent) queueAll() {
	for _, uid := range a.store.uids() {
		a.enqueue(uid)
	}
}

// enqueue leaves a pod to the next review if the queue is full.
func (a *Agent) enqueue(uid string) {
	if pod, _ := a.store.get(uid); pod != nil && a.queue.Len() < maxQueue {
		a.queue.Add(uid)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
