package sweep

import (
	"context"
	"sync"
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
)

// Agent sweeps one node for as long as it runs. It acts on the current state, never on having seen
// a transition: it dies with its node, and usually starts after Ready is already true.
type Agent struct {
	sweeper *sweeper
	view    *nodewatch.View
	feed    *nodewatch.Feed
	queue   workqueue.TypedRateLimitingInterface[string] // of UIDs. It keeps two workers off one pod.
	went    departures
	ping    chan struct{}
}

// departures holds the change in which a pod went, until a worker takes the pod from the queue and sees it off.
type departures struct{ byUID sync.Map }

func (d *departures) put(uid string, c nodewatch.Change) { d.byUID.Store(uid, c) }

func (d *departures) take(uid string) (nodewatch.Change, bool) {
	c, went := d.byUID.LoadAndDelete(uid)
	if !went {
		return nodewatch.Change{}, false
	}
	return c.(nodewatch.Change), true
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
			continue // Taking it is the answer.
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
	case c.DeadPodWent():
		a.queueDeparture(c)
	case c.Kind == nodewatch.PodChanged && c.Pod.Terminated():
		// A pod that is being tried has its next attempt queued. One that keeps changing must not get round its backoff.
		if a.sweeper.notes.get(c.Pod.UID).attempts == 0 {
			a.queue.Add(c.Pod.UID)
		}
	}
}

func (a *Agent) queueDeparture(c nodewatch.Change) {
	uid := c.Pod.UID
	if a.sweeper.notes.get(uid).deleted {
		c = nodewatch.Change{} // There is nothing to say of it, and in a flood it would be held until every other pod had gone.
	}
	a.went.put(uid, c)
	a.queue.Add(uid)
}

// QueueAll has every pod judged again, as a change of the settings needs.
func (a *Agent) QueueAll() {
	for _, pod := range a.view.Snapshot().Pods {
		if pod.Terminated() {
			a.queue.Add(pod.UID)
		}
	}
}

func (a *Agent) work(ctx context.Context) {
	workers := newWorkers(a.sweeper.Settings)
	defer workers.wait()
	for ctx.Err() == nil {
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
	verdict, err := a.sweeper.sync(ctx, uid)
	if change, went := a.went.take(uid); went {
		a.seeOff(uid, change)
		return
	}
	if err != nil {
		// A 404 is retried too, until the watch shows the pod gone: NodeRestriction gives one for any pod that its own cache lacks.
		a.queue.AddRateLimited(uid)
		return
	}
	a.queue.Forget(uid)
	wasBeingTried := a.sweeper.notes.clearAttempts(uid)
	if wasBeingTried && verdict.Action != policy.Delete {
		a.queue.Add(uid) // A pod's changes are not queued during its retries, so judge it once more.
	}
	if !verdict.DueAt.IsZero() {
		wait := verdict.DueAt.Sub(a.sweeper.Server.Now())
		a.queue.AddAfter(uid, min(wait, maxWait))
	}
}

// seeOff forgets a pod that has gone, and says so if that was not our doing. The watch can outrun the
// reply to our DELETE, so this comes through the queue, which holds it back until that reply is in.
func (a *Agent) seeOff(uid string, c nodewatch.Change) {
	note := a.sweeper.notes.get(uid)
	a.sweeper.notes.forget(uid)
	a.queue.Forget(uid)

	ours := note.deleted || note.maybeDeleted
	if ours || c.Pod == nil {
		return
	}
	settings := a.sweeper.Settings()
	if settings.Policy.Candidate(&c.Pod.Pod) {
		ending := policy.Ending(&c.Pod.Pod, &c.Node.Node, c.Now)
		a.sweeper.Reporter.RemovedByAnother(settings.Records.Describe(c.Pod, c.Node, ending))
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
