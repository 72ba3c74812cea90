package telemetry

import (
	"context"
	"fmt"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Brief is Records for a person at a terminal: one short line before each delete, and another only if it fails.
type Brief struct{ Log *Log }

// WouldSweep shows a pod that a dry run spared.
func (b Brief) WouldSweep(ctx context.Context, r record.Record) error {
	return b.Log.sink.commit(ctx, briefLine("would sweep", r, ending(r)))
}

// Deleting shows how the pod ended, while it still exists.
func (b Brief) Deleting(ctx context.Context, r record.Record) error {
	return b.Log.sink.commit(ctx, briefLine("deleting", r, ending(r)))
}

// Swept has nothing to add.
func (Brief) Swept(record.Record) {}

// Skipped shows a delete that found nothing to do.
func (b Brief) Skipped(r record.Record, why kube.Failure, _ int) {
	_, _ = b.Log.sink.Write(briefLine("skipped", r, map[kube.Failure]string{kube.Gone: "not found", kube.Conflict: "it has changed"}[why]))
}

// DeleteFailed shows why.
func (b Brief) DeleteFailed(r record.Record, err *kube.Error, attempt int) {
	if attempt == 1 {
		_, _ = b.Log.sink.Write(briefLine("delete failed", r, err.Error()+"; "+err.Remedy()))
	}
}

func ending(r record.Record) string {
	if code := r.Culprit().ExitCode; code != nil {
		return fmt.Sprintf("%s, exit %d", r.Outcome, *code)
	}
	return string(r.Outcome)
}

func briefLine(verb string, r record.Record, detail string) []byte {
	return []byte(printable.String(fmt.Sprintf("%s %s/%s: %s", verb, r.Namespace, r.Pod, detail)) + "\n")
}
