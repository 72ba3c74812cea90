package telemetry

import (
	"cmp"
	"context"
	"math/bits"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// Deletes is a sweep.Reporter. It writes each pod's record, and logs what became of the pod.
type Deletes struct {
	Describe func(*nodewatch.Pod, *nodewatch.Node) *record.Pod
	Now      func() time.Time
	Log      *logging.Log
	// These are nil in a sweep that is not an agent's.
	Journal *journal.Journal
	Sweeps  *Sweeps

	mu       sync.Mutex
	outcomes map[record.Outcome]int // of the sweep under way
}

// RecordOf takes the cause and the end from the verdict, so that the record shows what the delete went by.
func (d *Deletes) RecordOf(pod *nodewatch.Pod, node *nodewatch.Node, verdict policy.Verdict) sweep.Record {
	r := d.Describe(pod, node)
	r.Cause = cmp.Or(verdict.Cause, r.Cause)
	if !verdict.FinishedAt.IsZero() {
		r.FinishedAt = verdict.FinishedAt.UTC().Format(time.RFC3339)
	}
	return &evidence{deletes: d, pod: r}
}

// SweepFinished logs a sweep's totals.
func (d *Deletes) SweepFinished(s sweep.Summary) {
	d.mu.Lock()
	counts := d.outcomes
	d.outcomes = nil
	d.mu.Unlock()

	var outcomes []zap.Field
	for _, outcome := range record.Outcomes() {
		outcomes = append(outcomes, zap.Int(string(outcome), counts[outcome]))
	}
	node := zap.Skip()
	if d.Sweeps != nil {
		node = zap.String("node", d.Sweeps.events.Node)
		d.Sweeps.finished(s)
	}
	d.Log.Info("sweep finished",
		node,
		zap.Int("swept", s.Swept),
		zap.Int("failed", s.Failed),
		zap.Dict("outcomes", outcomes...),
		zap.Int("waiting", s.Waiting),
		zap.Duration("seconds", s.Duration.Round(time.Millisecond)))
}

func (d *Deletes) countSwept(pod *record.Pod) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.outcomes == nil {
		d.outcomes = map[record.Outcome]int{}
	}
	d.outcomes[pod.Outcome]++
	if d.Sweeps != nil {
		d.Sweeps.swept(pod)
	}
}

// evidence is a sweep.Record.
type evidence struct {
	deletes *Deletes
	pod     *record.Pod
}

func (e *evidence) Journal(ctx context.Context) error {
	line := *e.pod
	line.TS = e.deletes.Now().UTC().Truncate(time.Millisecond)
	line.Msg = record.DeletingPod
	return e.deletes.Journal.Commit(ctx, &line)
}

func (e *evidence) Log(ctx context.Context, msg string) error {
	return e.deletes.Log.Commit(ctx, e.line(msg))
}

func (e *evidence) line(msg string) logging.Record {
	return logging.Record{Msg: msg, Fields: record.Fields(e.pod)}
}

func (e *evidence) Swept() {
	e.deletes.Log.Add(e.line("swept pod"))
	e.deletes.countSwept(e.pod)
}

func (e *evidence) RemovedByAnother() { e.deletes.Log.Add(e.line("pod removed by another")) }

// DeleteFailed counts every failure. It logs only attempts 1, 2, 4, 8 and so on, so that a pod which always fails cannot fill the log.
func (e *evidence) DeleteFailed(err *kube.Error, attempt int) {
	if e.deletes.Sweeps != nil && !err.IsStale() {
		e.deletes.Sweeps.metrics.failures.WithLabelValues(string(err.Failure)).Inc()
	}
	if powerOfTwo := bits.OnesCount(uint(attempt)) == 1; !powerOfTwo {
		return
	}
	log := e.deletes.Log
	names := []zap.Field{zap.String("node", e.pod.Node), zap.String("namespace", e.pod.Namespace), zap.String("pod", e.pod.Pod), zap.String("uid", e.pod.UID)}
	switch {
	case err.Failure == kube.Gone:
		log.Info("pod not found", names...)
	case err.Failure == kube.Conflict:
		log.Info("pod changed before its delete", names...)
	case log.Level().Enabled(zap.WarnLevel):
		line := e.line("delete failed") // It has the whole record, since the pod may be gone where the reply was lost.
		line.Level = zap.WarnLevel
		line.More = []zap.Field{zap.Int("attempt", attempt), zap.String("reason", string(err.Failure)), zap.Error(err), zap.String("remedy", err.Remedy())}
		log.Add(line)
	}
}
