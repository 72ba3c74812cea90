package sweep

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// lastBackoff is the longest wait between two attempts on a pod, and so how soon sweeping resumes once deletes work again.
	lastBackoff = 30 * time.Second
	// maxWait bounds how long a verdict stands, in case the cluster's clock was stepped. It costs no request.
	maxWait = time.Minute
	// maxGone is how many pods may go while they are queued, before the queue takes no more. Nothing can be taken out of it.
	maxGone = 1000
)

// Agent sweeps one node for as long as it runs. It acts on the current state, never on having seen
// a transition: it dies with its node, and usually starts after Ready is already true.
type Agent struct {
	sweeper *sweeper
	view    *nodewatch.View
	feed    *nodewatch.Feed
	queue   workqueue.TypedRateLimitingInterface[string] // of UIDs. It keeps two workers off one pod.
	// unqueued is true if a pod found the queue full, so that every pod must be queued again.
	unqueued atomic.Bool
	inHand   inHand
	ping     chan struct{}
}

// NewAgent comes before the view's watches. Run must be called, once.
func NewAgent(view *nodewatch.View, options Options) *Agent {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstBackoff, lastBackoff)
	return &Agent{
		sweeper: newSweeper(view, options),
		view:    view,
		feed:    view.NewFeed(),
		queue:   workqueue.NewTypedRateLimitingQueue(backoff),
		ping:    make(chan struct{}),
	}
}

// Run sweeps until ctx ends, and then until the deletes in flight are logged.
func (a *Agent) Run(ctx context.Context) {
	var parts sync.WaitGroup
	parts.Go(func() { a.work(ctx) })
	parts.Go(func() { a.reportSweeps(ctx) })
	a.queueChanges(ctx)
	a.queue.ShutDown()
	parts.Wait()
	a.finishSweep()
}

func (a *Agent) queueChanges(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.ping:
			continue // Receiving the ping tells Alive that this loop runs.
		case <-a.feed.Ready():
			for _, change := range a.feed.Take() {
				a.queueChange(change)
			}
		}
	}
}

func (a *Agent) queueChange(c nodewatch.Change) {
	switch {
	case c.Kind == nodewatch.NodeChanged || c.Kind == nodewatch.Connected:
		a.QueueAll()
	case c.Kind == nodewatch.Skipped:
		a.sweeper.Reporter.FellBehind()
		a.forgetGonePods()
		a.QueueAll()
	case c.DeadPodWent():
		// The watch can outrun the reply to our DELETE, so a pod that a worker has is that worker's to see off.
		if left := a.inHand.leaveDeparture(c); !left {
			a.seeOff(c)
		}
	case c.Kind == nodewatch.PodChanged && c.Pod.Terminated():
		// A pod that is being tried has its next attempt queued. A pod that keeps changing must not get round its backoff.
		if a.sweeper.progress.get(c.Pod.UID).attempts == 0 {
			a.enqueue(c.Pod.UID)
		}
	}
}

// QueueAll has every pod judged again, as a change of the settings needs.
func (a *Agent) QueueAll() {
	for _, pod := range a.view.Snapshot().Pods {
		if pod.Terminated() {
			a.enqueue(pod.UID)
		}
	}
}

func (a *Agent) enqueue(uid string) {
	if a.queue.Len() >= a.view.Len()+maxGone {
		a.unqueued.Store(true)
		return
	}
	a.queue.Add(uid)
}

func (a *Agent) work(ctx context.Context) {
	workers := newWorkers(a.sweeper.Settings)
	defer workers.wait()
	for ctx.Err() == nil {
		if a.queue.Len() == 0 && a.unqueued.Swap(false) {
			a.QueueAll()
		}
		uid, shutDown := a.queue.Get()
		if shutDown {
			return
		}
		workers.start(func() {
			defer a.queue.Done(uid)
			a.process(ctx, uid)
		})
	}
}

func (a *Agent) process(ctx context.Context, uid string) {
	a.inHand.take(uid)
	verdict, err := a.sweeper.sync(ctx, uid)
	a.queueNextLook(uid, verdict, err)
	if departure := a.inHand.release(uid); departure != nil {
		a.seeOff(*departure)
	}
}

func (a *Agent) queueNextLook(uid string, verdict policy.Verdict, err error) {
	if err != nil {
		// A 404 is retried too, until the watch shows the pod gone: NodeRestriction gives one for any pod that its own cache lacks.
		a.queue.AddRateLimited(uid)
		return
	}
	a.queue.Forget(uid)
	wasBeingTried := a.sweeper.progress.clearAttempts(uid)
	if wasBeingTried && verdict.Action != policy.Delete {
		a.queue.Add(uid) // A pod's changes are not queued during its retries, so judge it once more.
	}
	if !verdict.DueAt.IsZero() {
		wait := verdict.DueAt.Sub(a.sweeper.Server.Now())
		a.queue.AddAfter(uid, min(wait, maxWait))
	}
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
