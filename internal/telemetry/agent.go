package telemetry

import (
	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// AgentRecorder adds the agent's metrics and Events to the records.
type AgentRecorder struct {
	Records
	Node    string
	Metrics *Metrics
	Events  *Events
}

// Swept logs and counts a confirmed delete.
func (a AgentRecorder) Swept(rec record.Record) {
	a.Records.Swept(rec)
	a.Metrics.swept.WithLabelValues(rec.OwnerKind, string(rec.Cause)).Inc()
}

// DeleteFailed counts every failure, logged or not.
func (a AgentRecorder) DeleteFailed(rec record.Record, err *kube.Error, attempt int) {
	a.Records.DeleteFailed(rec, err, attempt)
	a.Metrics.failures.WithLabelValues(string(err.Failure)).Inc()
}

// SweepFinished reports a sweep that deleted something.
func (a AgentRecorder) SweepFinished(s sweep.Summary) {
	a.Records.SweepFinished(s, zap.String("node", a.Node))
	a.Metrics.lastSweep.SetToCurrentTime()
	a.Events.add(s.Swept)
}
