package telemetry

import (
	"context"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// Records logs what happens to each pod.
type Records struct{ Log *Log }

// WouldSweep logs a pod that a dry run spared.
func (r Records) WouldSweep(ctx context.Context, rec record.Record) error {
	return r.Log.commit(ctx, "would sweep pod", evidence(rec))
}

// Deleting logs the evidence while the pod still exists.
func (r Records) Deleting(ctx context.Context, rec record.Record) error {
	return r.Log.commit(ctx, "deleting pod", evidence(rec))
}

// Swept logs a delete that the server confirmed.
func (r Records) Swept(rec record.Record) { r.Log.Info("swept pod", evidence(rec)) }

// Skipped logs a delete that found nothing to do.
func (r Records) Skipped(rec record.Record, why kube.Failure, attempt int) {
	switch {
	case !worthLogging(attempt):
	case why == kube.Gone:
		r.Log.Info("pod not found", zap.Inline(identity(rec)))
	default:
		r.Log.Info("pod changed before its delete", zap.Inline(identity(rec)))
	}
}

// DeleteFailed logs the evidence too: where the reply was lost, the pod may be gone.
func (r Records) DeleteFailed(rec record.Record, err *kube.Error, attempt int) {
	if worthLogging(attempt) {
		r.Log.Warn("delete failed", evidence(rec), zap.Int("attempt", attempt),
			zap.String("reason", string(err.Failure)), zap.Error(err), zap.String("remedy", err.Remedy()))
	}
}

// SweepFinished logs a sweep's totals.
func (r Records) SweepFinished(s sweep.Summary, more ...zap.Field) {
	var outcomes []zap.Field
	for _, o := range record.Outcomes() {
		outcomes = append(outcomes, zap.Int(string(o), s.Outcomes[o]))
	}
	r.Log.Info("sweep finished", append(more, zap.Int("swept", s.Swept), zap.Int("failed", s.Failed), zap.Dict("outcomes", outcomes...),
		zap.Int("waiting", s.Waiting), zap.Duration("seconds", s.Duration.Round(time.Millisecond)))...)
}

// worthLogging picks attempts 1, 2, 4, 8 and so on, so that a pod which always fails cannot fill the log.
func worthLogging(attempt int) bool { return attempt&(attempt-1) == 0 }

type identity record.Record

func (r identity) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddString("node", r.Node)
	enc.AddString("namespace", r.Namespace)
	enc.AddString("pod", r.Pod)
	enc.AddString("uid", r.UID)
	return nil
}

// evidence gives a line the record's own JSON fields, so that the line can be read back as one.
func evidence(r record.Record) zap.Field {
	return zap.Inline(zapcore.ObjectMarshalerFunc(func(enc zapcore.ObjectEncoder) error {
		_ = identity(r).MarshalLogObject(enc)
		enc.AddString("bootID", r.BootID)
		enc.AddString("seen", string(r.Seen))
		enc.AddString("workload", r.Workload)
		enc.AddString("ownerKind", r.OwnerKind)
		enc.AddString("ownerName", r.OwnerName)
		enc.AddString("phase", r.Phase)
		enc.AddString("cause", string(r.Cause))
		enc.AddString("outcome", string(r.Outcome))
		enc.AddString("statusReason", r.StatusReason)
		enc.AddString("statusMessage", r.StatusMessage)
		enc.AddString("finishedAt", r.FinishedAt)
		return enc.AddReflected("containers", r.Containers)
	}))
}
