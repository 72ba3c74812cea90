package sweep

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// drainTime is how long deletes in flight get once we are told to stop.
	drainTime = time.Second
	// maxWait bounds how long a verdict stands, in case the cluster's clock was stepped. It costs no request.
	maxWait = time.Minute
)

// feed is what differs between an Agent and a Pass.
type feed interface {
	// node is false if the node's present state is unknown, and then nothing is judged.
	node(ctx context.Context, name string) (policy.Node, bool)
	// holds is true if a pod with this verdict, other than delete, is to be judged again later.
	holds(*policy.Pod, policy.Verdict) bool
	// unrecorded hears of a record that could not be written.
	unrecorded(error)
	// failed hears of a delete that failed, and says what is to become of the pod.
	failed(ctx context.Context, p *entry, pod *policy.Pod, err *kube.Error, attempt int) next
	// worked comes after each pod's turn. It and holds are called with the engine locked.
	worked()
}

type next uint8

const (
	giveUp next = iota
	backOff
	park
)

// engine takes each queued pod through its verdict, its record and its delete.
type engine struct {
	server   Server
	recorder Recorder
	feed     feed
	queue    workqueue.TypedRateLimitingInterface[*entry]
	running  sync.WaitGroup

	mu            sync.Mutex // guards the rest, and every entry
	settings      Settings
	pods          store
	gate          gate
	workers, busy int
	tally         tally
}

func newEngine(server Server, recorder Recorder, f feed, s Settings) *engine {
	queue := workqueue.NewTypedRateLimitingQueue[*entry](podBackoff{})
	return &engine{
		server: server, recorder: recorder, feed: f, queue: queue,
		settings: s, pods: store{byUID: map[string]*entry{}}, gate: gate{queue: queue},
	}
}

// hire starts workers until there are as many as deletes may be in flight.
func (e *engine) hire(ctx context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for ; e.workers < e.settings.Concurrency; e.workers++ {
		e.running.Go(func() {
			// A stop does not cut off a delete at once, so that its reply can be logged.
			deletes, cancel := context.WithCancel(context.WithoutCancel(ctx))
			defer cancel()
			defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, cancel) })()
			for e.work(ctx, deletes) {
			}
		})
	}
}

// stop returns once the workers have.
func (e *engine) stop() {
	e.queue.ShutDown()
	e.running.Wait()
}

// work gives one pod its turn. The queue keeps two workers off one pod.
func (e *engine) work(ctx, deletes context.Context) (more bool) {
	p, shutDown := e.queue.Get()
	if shutDown {
		return false
	}
	defer e.queue.Done(p)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.workers > e.settings.Concurrency {
		e.workers--
		e.queue.Add(p)
		return false
	}
	e.busy++
	e.sweep(ctx, deletes, p)
	e.busy--
	e.feed.worked()
	return ctx.Err() == nil
}

func (e *engine) locked(do func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	do()
}

// unlocked is for whatever may wait. Anything may have changed after it.
func (e *engine) unlocked(wait func()) {
	e.mu.Unlock()
	defer e.mu.Lock()
	wait()
}

// sweep judges again after anything that took time, so a delete always follows its verdict at once.
func (e *engine) sweep(ctx, deletes context.Context, p *entry) {
	for p.pod != nil && ctx.Err() == nil {
		var node policy.Node
		name, known := p.pod.Node, false
		e.unlocked(func() { node, known = e.feed.node(ctx, name) })
		pod := p.pod
		if !known || pod == nil || ctx.Err() != nil {
			return
		}
		verdict := e.judge(p, pod, node)
		if verdict.Action != policy.Delete || p.pod == nil {
			return
		}

		r := e.record(p, pod, verdict, node)
		switch paused := time.Until(e.gate.pausedUntil); {
		case paused > 0:
			e.unlocked(func() {
				select {
				case <-ctx.Done():
				case <-time.After(paused):
				}
			})
		case e.settings.DryRun:
			if p.announced = e.write(ctx, p, e.recorder.WouldSweep, r); !p.announced {
				return
			}
		case !p.recorded || r.Ends() > p.ends:
			e.tally.begin()
			if !e.write(ctx, p, e.recorder.Deleting, r) {
				return
			}
			p.recorded, p.ends = true, r.Ends()
		default:
			if e.gate.admits(p, e.settings.Concurrency) {
				e.delete(ctx, deletes, p, pod, r)
			}
			return
		}
	}
}

// judge applies the rule, and files the pod by its verdict.
func (e *engine) judge(p *entry, pod *policy.Pod, node policy.Node) policy.Verdict {
	now := e.server.Now()
	v := policy.Decide(pod, &node, e.settings.Policy, now)
	switch {
	case v.Action == policy.Keep:
		e.pods.place(p, pod, kept, e.feed.holds(pod, v))
	case v.Action == policy.Wait:
		e.pods.place(p, pod, waiting, e.feed.holds(pod, v))
		if p.pod != nil && !v.DueAt.IsZero() && v.DueAt.Sub(now) <= maxWait {
			e.queue.AddAfter(p, v.DueAt.Sub(now))
		}
	case e.settings.DryRun && p.announced:
		e.pods.place(p, pod, spared, false)
	case !e.settings.DryRun && p.attempts > 0:
		e.pods.place(p, pod, failing, !p.abandoned)
	default:
		e.pods.place(p, pod, due, true)
	}
	return v
}

func (e *engine) record(p *entry, pod *policy.Pod, v policy.Verdict, node policy.Node) record.Record {
	r := record.New(pod, v, node, p.watchedIn != "" && p.watchedIn == node.BootID)
	if !e.settings.TerminationMessages {
		r.DropMessages()
	}
	return r
}

// write is true if the record was written. If not, no pod is tried for a while.
func (e *engine) write(ctx context.Context, p *entry, to func(context.Context, record.Record) error, r record.Record) bool {
	var err error
	e.unlocked(func() {
		if err = to(ctx, r); err != nil {
			e.feed.unrecorded(err)
		}
	})
	if err != nil {
		e.gate.pause(firstBackoff)
		e.queue.Add(p)
	}
	return err == nil
}

// delete makes one attempt, and records how it went.
func (e *engine) delete(ctx, deletes context.Context, p *entry, pod *policy.Pod, r record.Record) {
	var failure *kube.Error
	attempt, leave := int(p.attempts)+1, e.gate.enter(p)
	e.tally.begin()
	p.sending = true
	e.unlocked(func() {
		if err := e.server.DeletePod(deletes, pod); err != nil {
			failure = kube.AsError(err)
		}
	})
	leave(failure)
	e.tally.note(r.Outcome, failure == nil, attempt)
	if failure == nil {
		if p.state != absent { // The watch can bring the pod's removal before the reply comes.
			e.pods.place(p, nil, swept, false)
		}
		e.unlocked(func() { e.recorder.Swept(r) })
		return
	}

	then := giveUp
	e.unlocked(func() {
		// A 404 is final only once the feed agrees: NodeRestriction gives one for any pod that its own cache lacks.
		if failure.Failure == kube.Gone || failure.Failure == kube.Conflict {
			e.recorder.Skipped(r, failure.Failure, attempt)
		} else {
			e.recorder.DeleteFailed(r, failure, attempt)
		}
		then = e.feed.failed(ctx, p, pod, failure, attempt)
	})
	p.attempts, p.abandoned = p.attempts+1, then == giveUp
	if p.pod != nil && p.state != waiting && p.state != kept {
		e.pods.place(p, p.pod, failing, !p.abandoned)
	}
	if !p.abandoned {
		e.gate.retry(p, then == park)
	}
}

// put takes the newest version of a pod.
func (e *engine) put(p *entry, pod *policy.Pod, node policy.Node) {
	if p.listed = true; p.state != swept {
		e.judge(p, pod, node)
	}
}

// replace calls list, which puts every pod there is, and then calls forget with each of the others.
func (e *engine) replace(list func() error, forget func(*entry)) (err error) {
	for _, p := range e.pods.byUID {
		p.listed = false
	}
	e.pods.passedOver, e.pods.crowdedOut = [states]int{}, [states]int{}
	if e.unlocked(func() { err = list() }); err != nil {
		return err
	}
	for _, p := range e.pods.byUID {
		if !p.listed {
			forget(p)
		}
	}
	return nil
}
