// Package sweep turns terminated pods into verdicts, deletes and records: continuously for the
// agent, or in one pass.
package sweep

import (
	"context"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// drainTime is how long deletes in flight get once we are told to stop.
const drainTime = 1500 * time.Millisecond

// Record is the evidence about a pod, which goes with the pod unless it is logged.
type Record struct {
	Pod     *policy.Pod
	Verdict policy.Verdict
	BootID  string
}

// Recorder hears what happens to each pod, from several goroutines.
type Recorder interface {
	WouldSweep(Record)
	// Deleting comes before a pod's first DELETE, since a process that is killed logs no reply.
	Deleting(Record)
	Swept(Record)
	// Skipped is a pod that was already gone, or had changed since its verdict.
	Skipped(r Record, why kube.Failure, attempt int)
	DeleteFailed(r Record, err *kube.Error, attempt int)
}

// Summary counts a sweep.
type Summary struct {
	Swept, WouldSweep, Gone, Failed, Waiting, Kept int
	Duration                                       time.Duration
}

// send makes one attempt at a delete, and records how it went. Nil means that the server confirmed it.
func send(ctx context.Context, del func(context.Context, *policy.Pod) error, rec Recorder, r Record, attempt int) *kube.Error {
	if attempt == 1 {
		rec.Deleting(r)
	}
	err := del(ctx, r.Pod)
	if err == nil {
		rec.Swept(r)
		return nil
	}
	e := kube.AsError(err)
	if e.Failure == kube.Gone || e.Failure == kube.Conflict {
		rec.Skipped(r, e.Failure, attempt)
	} else {
		rec.DeleteFailed(r, e, attempt)
	}
	return e
}
