package telemetry

import (
	"context"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// Journal keeps records on the node's disk.
type Journal interface {
	Add(record.Record)
	Keep(context.Context, record.Record) error
}

// AgentRecorder adds the agent's journal, metrics and Events to the records.
type AgentRecorder struct {
	Records
	Node    string
	Journal Journal // nil for none
	Metrics *Metrics
	Events  *Events
}

// Ended writes the pod to the journal, since its controller may remove it within milliseconds.
func (a AgentRecorder) Ended(rec record.Record) {
	if a.Journal != nil {
		a.Journal.Add(rec)
	}
}

// Deleting returns nil once the record is in the journal and in the log.
func (a AgentRecorder) Deleting(ctx context.Context, rec record.Record) error {
	if a.Journal != nil {
		if err := a.Journal.Keep(ctx, rec); err != nil {
			return err
		}
	}
	return a.Records.Deleting(ctx, rec)
}

// Removed reports a pod that went without our sweeping it.
func (a AgentRecorder) Removed(rec record.Record, byAnother bool) {
	if byAnother {
		a.Log.Info("pod removed by another", evidence(rec))
	}
	a.Ended(rec)
	a.went(rec)
}

// went counts a pod when it goes, which is once, where each new agent would see it end again.
func (a AgentRecorder) went(rec record.Record) {
	if rec.Outcome.Unclean() {
		a.Metrics.countUnclean(rec)
		a.Events.warnOwner(rec)
	}
}

// Swept logs and counts a confirmed delete.
func (a AgentRecorder) Swept(rec record.Record) {
	a.Records.Swept(rec)
	a.Metrics.swept.WithLabelValues(rec.OwnerKind, string(rec.Cause)).Inc()
	a.Events.noteSwept(rec)
	a.went(rec)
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
	a.Events.sweepFinished(s.Swept)
}
