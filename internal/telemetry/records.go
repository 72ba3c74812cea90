package telemetry

import (
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// Records logs what happens to each pod.
type Records struct{ Log *zap.Logger }

// WouldSweep logs a pod that a dry run spared.
func (r Records) WouldSweep(rec sweep.Record) { r.Log.Info("would sweep pod", evidence(rec)...) }

// Deleting logs the evidence while the pod still exists.
func (r Records) Deleting(rec sweep.Record) { r.Log.Info("deleting pod", evidence(rec)...) }

// Swept logs a delete that the server confirmed.
func (r Records) Swept(rec sweep.Record) { r.Log.Info("swept pod", evidence(rec)...) }

// Skipped logs a delete that found nothing to do.
func (r Records) Skipped(rec sweep.Record, why kube.Failure, attempt int) {
	switch {
	case !worthLogging(attempt):
	case why == kube.Gone:
		r.Log.Info("pod not found", identity(rec.Pod)...)
	default:
		r.Log.Info("pod changed before its delete", identity(rec.Pod)...)
	}
}

// DeleteFailed logs the evidence too: where the reply was lost, the pod may be gone.
func (r Records) DeleteFailed(rec sweep.Record, err *kube.Error, attempt int) {
	if worthLogging(attempt) {
		r.Log.Warn("delete failed", append(evidence(rec), zap.Int("attempt", attempt),
			zap.String("reason", string(err.Failure)), zap.Error(err), zap.String("remedy", err.Remedy()))...)
	}
}

// SweepFinished logs a sweep's totals.
func (r Records) SweepFinished(s sweep.Summary, more ...zap.Field) {
	r.Log.Info("sweep finished", append(more, zap.Int("swept", s.Swept), zap.Int("failed", s.Failed),
		zap.Int("waiting", s.Waiting), zap.Duration("seconds", s.Duration.Round(time.Millisecond)))...)
}

// worthLogging picks attempts 1, 2, 4, 8 and so on, so that a pod which always fails cannot fill the log.
func worthLogging(attempt int) bool { return attempt&(attempt-1) == 0 }

func identity(pod *policy.Pod) []zap.Field {
	return []zap.Field{
		zap.String("node", pod.Node), zap.String("namespace", pod.Namespace),
		zap.String("pod", pod.Name), zap.String("uid", pod.UID),
	}
}

func evidence(rec sweep.Record) []zap.Field {
	pod, finishedAt := rec.Pod, ""
	if t := rec.Verdict.FinishedAt; !t.IsZero() {
		finishedAt = t.Format(time.RFC3339)
	}
	return append(identity(pod),
		zap.String("bootID", rec.BootID),
		zap.String("ownerKind", pod.Owner.Kind), zap.String("ownerName", pod.OwnerName),
		zap.String("phase", pod.Phase), zap.String("cause", string(rec.Verdict.Cause)),
		zap.String("statusReason", pod.StatusReason), zap.String("statusMessage", pod.StatusMessage),
		zap.String("finishedAt", finishedAt), zap.Array("containers", containers(pod.Containers)),
	)
}

type containers []policy.Container

func (cs containers) MarshalLogArray(array zapcore.ArrayEncoder) error {
	for _, c := range cs {
		err := array.AppendObject(zapcore.ObjectMarshalerFunc(func(enc zapcore.ObjectEncoder) (err error) {
			enc.AddString("name", c.Name)
			if c.Exited {
				enc.AddInt32("exitCode", c.ExitCode)
			} else {
				err = enc.AddReflected("exitCode", nil)
			}
			enc.AddString("reason", c.Reason)
			enc.AddInt32("restarts", c.Restarts)
			return err
		}))
		if err != nil {
			return err
		}
	}
	return nil
}
