package telemetry

import (
	"math/bits"
	"time"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// DeleteLog is a sweep.Reporter that only logs.
type DeleteLog struct {
	Log *logging.Log
	// Node is empty for a sweep that is not an agent's.
	Node string
}

// Swept logs the pod's record.
func (d DeleteLog) Swept(r record.Record) { d.Log.Always.Info("swept pod", logging.Record(r)) }

// RemovedByAnother logs the pod's record.
func (d DeleteLog) RemovedByAnother(r record.Record) {
	d.Log.Always.Info("pod removed by another", logging.Record(r))
}

// DeleteFailed logs only attempts 1, 2, 4, 8 and so on, so that a pod which always fails cannot fill the log.
func (d DeleteLog) DeleteFailed(r record.Record, err *kube.Error, attempt int) {
	if powerOfTwo := bits.OnesCount(uint(attempt)) == 1; !powerOfTwo {
		return
	}
	switch err.Failure {
	case kube.Gone:
		d.Log.Info("pod not found", logging.Identity(r))
	case kube.Conflict:
		d.Log.Info("pod changed before its delete", logging.Identity(r))
	default:
		// It has the whole record, since the pod may be gone where the reply was lost.
		d.Log.Warn("delete failed", logging.Record(r), zap.Int("attempt", attempt),
			zap.String("reason", string(err.Failure)), zap.Error(err), zap.String("remedy", err.Remedy()))
	}
}

// SweepFinished logs a sweep's totals.
func (d DeleteLog) SweepFinished(s sweep.Summary) {
	var outcomes []zap.Field
	for _, outcome := range record.Outcomes() {
		outcomes = append(outcomes, zap.Int(string(outcome), s.Outcomes[outcome]))
	}
	node := zap.Skip()
	if d.Node != "" {
		node = zap.String("node", d.Node)
	}
	d.Log.Info("sweep finished",
		node,
		zap.Int("swept", s.Swept),
		zap.Int("failed", s.Failed),
		zap.Dict("outcomes", outcomes...),
		zap.Int("waiting", s.Waiting),
		zap.Duration("seconds", s.Duration.Round(time.Millisecond)))
}
