package telemetry

import (
	"cmp"
	"context"
	"math/bits"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/notes"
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
	// Config is asked before each write, since it may have barred the text that a record holds.
	Config func() notes.Config
	Now    func() time.Time
	Log    *logging.Log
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
	return &evidence{deletes: d, of: pod, pod: r, recordedAt: d.now()}
}

func (d *Deletes) now() time.Time { return d.Now().UTC().Truncate(time.Millisecond) }

// FellBehind logs that.
func (d *Deletes) FellBehind() {
	d.Log.Warn("the sweep fell behind the watch", zap.String("remedy", "none is needed, as every pod is judged again; a slow log can cause this"))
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
	deletes    *Deletes
	of         *nodewatch.Pod
	pod        *record.Pod
	recordedAt time.Time
}

// allowed is as much of the record as may be written now.
func (e *evidence) allowed() *record.Pod {
	config := e.deletes.Config()
	return config.BarOn(e.of).OnRecord(*e.pod)
}

func (e *evidence) Journal(ctx context.Context) error {
	line := e.allowed()
	line.TS = e.recordedAt
	line.Msg = record.DeletingPod
	return e.deletes.Journal.Commit(ctx, line)
}

func (e *evidence) Log(ctx context.Context, msg string) error {
	line := e.line(msg)
	line.Time = e.recordedAt
	return e.deletes.Log.Commit(ctx, line)
}

func (e *evidence) line(msg string) logging.Record {
	return logging.Record{Msg: msg, Fields: record.Fields(e.allowed())}
}

func (e *evidence) Swept() {
	whole := e.allowed()
	whole.SweptAt = e.deletes.now()
	e.deletes.Journal.AddDelete(e.pod, e.pod.DeleteLine(record.SweptPod, whole.SweptAt))
	e.deletes.Log.Add(logging.Record{Time: whole.SweptAt, Msg: record.SweptPod, Fields: record.Fields(whole)})
	e.deletes.countSwept(e.pod)
}

func (e *evidence) NotDeleted() {
	line := e.pod.DeleteLine(record.NotDeleted, e.deletes.now())
	line.RecordedAt = e.recordedAt
	e.amend(line)
}

func (e *evidence) NoAnswer() { e.amend(e.pod.DeleteLine(record.NoAnswer, e.deletes.now())) }

func (e *evidence) amend(line *record.Delete) {
	e.deletes.Journal.AddDelete(e.pod, line)
	e.deletes.Log.Add(logging.Record{Time: line.TS, Msg: line.Msg, Fields: record.Fields(line)})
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
		line := e.line(record.DeleteFailed) // It has the whole record, since the pod may be gone where the reply was lost.
		line.Level = zap.WarnLevel
		line.More = []zap.Field{zap.Int("attempt", attempt), zap.String("reason", string(err.Failure)), zap.Error(err), zap.String("remedy", err.Remedy())}
		log.Add(line)
	}
}
