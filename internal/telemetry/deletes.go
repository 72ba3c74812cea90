package telemetry

import (
	"time"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/observe"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// Deletes logs what became of each.
type Deletes struct{ Log *logging.Log }

// Sending has nothing to add to the record that came before.
func (Deletes) Sending(string, int) {}

// Answered logs only attempts 1, 2, 4, 8 and so on of a pod that fails, so that it cannot fill the log.
func (d Deletes) Answered(r record.Record, err *kube.Error, attempt int) {
	switch {
	case err == nil:
		d.Log.Info("swept pod", logging.Record(r))
	case attempt&(attempt-1) != 0:
	case err.Failure == kube.Gone:
		d.Log.Info("pod not found", logging.Identity(r))
	case err.Failure == kube.Conflict:
		d.Log.Info("pod changed before its delete", logging.Identity(r))
	default: // Where the reply was lost, the pod may be gone.
		d.Log.Warn("delete failed", logging.Record(r), zap.Int("attempt", attempt),
			zap.String("reason", string(err.Failure)), zap.Error(err), zap.String("remedy", err.Remedy()))
	}
}

// SweepFinished logs a sweep's totals.
func (d Deletes) SweepFinished(s observe.Sweep, left sweep.Counts, more ...zap.Field) {
	var outcomes []zap.Field
	for _, o := range record.Outcomes() {
		outcomes = append(outcomes, zap.Int(string(o), s.Outcomes[o]))
	}
	d.Log.Info("sweep finished", append(more, zap.Int("swept", s.Swept), zap.Int("failed", left.Failed), zap.Dict("outcomes", outcomes...),
		zap.Int("waiting", left.Waiting), zap.Duration("seconds", s.Duration.Round(time.Millisecond)))...)
}

// Listeners hear of each delete in turn.
type Listeners []sweep.Listener

// Sending passes it on.
func (all Listeners) Sending(uid string, attempt int) {
	for _, l := range all {
		l.Sending(uid, attempt)
	}
}

// Answered passes it on.
func (all Listeners) Answered(r record.Record, err *kube.Error, attempt int) {
	for _, l := range all {
		l.Answered(r, err, attempt)
	}
}
