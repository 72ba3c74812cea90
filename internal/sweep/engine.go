package sweep

import (
	"context"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// drainTime is how long deletes in flight get once we are told to stop.
	drainTime    = time.Second
	firstBackoff = time.Second
)

// engine judges, records and deletes. It holds no pod.
type engine struct {
	server   Server
	evidence Evidence
	listener Listener

	mu          sync.Mutex
	pausedUntil time.Time
	recorded    map[string]recorded // by UID
}

// recorded is what has been written of a pod.
type recorded struct {
	forDelete, forDryRun bool
	ends                 int // how many containers' ends the record for its delete had
}

func newEngine(server Server, evidence Evidence, listener Listener) *engine {
	return &engine{server: server, evidence: evidence, listener: listener, recorded: map[string]recorded{}}
}

// result is what one step did.
type result uint8

const (
	notDue      result = iota
	tookTime           // It waited, or wrote a record. The verdict is stale now, so step again with the newest state.
	spared             // by a dry run
	notRecorded        // with the error
	notDeleted         // with the error
	deleted
)

// step does at most one thing that can take time, so a DELETE always follows its verdict at once.
// The context deletes outlasts ctx, so that a reply in flight at a stop can be logged.
func (e *engine) step(ctx, deletes context.Context, pod *record.Pod, node policy.Node, s Settings, attempt int) (result, error) {
	verdict := policy.Decide(&pod.Pod, &node, s.Policy, e.server.Now())
	if verdict.Action != policy.Delete {
		return notDue, nil
	}
	written, paused := e.state(pod.UID)
	switch {
	case s.DryRun && written.forDryRun:
		return spared, nil
	case paused > 0:
		sleep(ctx, paused)
		return tookTime, nil
	case s.DryRun || !written.forDelete || pod.Ends() > written.ends:
		if err := e.write(ctx, e.evidence.Describe(pod, verdict, node), s.DryRun); err != nil {
			e.pause(firstBackoff)
			return notRecorded, err
		}
		e.setRecorded(pod.UID, recorded{forDelete: !s.DryRun, forDryRun: s.DryRun, ends: pod.Ends()})
		return tookTime, nil
	}

	e.listener.Sending(pod.UID, attempt)
	err := e.server.DeletePod(deletes, &pod.Pod)
	if err == nil {
		e.listener.Answered(e.evidence.Describe(pod, verdict, node), nil, attempt)
		return deleted, nil
	}
	failure := kube.AsError(err)
	if e.pause(failure.RetryAfter); failure.Failure == kube.Throttled {
		e.pause(firstBackoff)
	}
	e.listener.Answered(e.evidence.Describe(pod, verdict, node), failure, attempt)
	return notDeleted, failure
}

// write returns nil once the record is on the journal's disk, and out of the log.
func (e *engine) write(ctx context.Context, r record.Record, dryRun bool) error {
	if dryRun {
		return e.evidence.Log(ctx, WouldSweep, r)
	}
	if e.evidence.Journal != nil {
		if err := e.evidence.Journal(ctx, r); err != nil {
			return err
		}
	}
	return e.evidence.Log(ctx, Deleting, r)
}

// state is what has been written of a pod, and how long every pod must still wait.
func (e *engine) state(uid string) (recorded, time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.recorded[uid], time.Until(e.pausedUntil)
}

// setRecorded forgets the pod if given the zero value.
func (e *engine) setRecorded(uid string, r recorded) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.recorded[uid] = r; r == (recorded{}) {
		delete(e.recorded, uid)
	}
}

// pause holds every record and delete.
func (e *engine) pause(d time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if until := time.Now().Add(d); until.After(e.pausedUntil) {
		e.pausedUntil = until
	}
}

// outlast returns a context that ends drainTime after ctx does.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, cancel) })
	return later, func() { stop(); cancel() }
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
