package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// brief is sweep's log for a person at a terminal: one short line before each delete, and another only if it fails.
type brief struct{ log *logging.Log }

// Commit returns nil once the line is out.
func (b brief) Commit(ctx context.Context, msg string, r record.Record) error {
	ending := string(r.Outcome)
	if code := r.Culprit().ExitCode; code != nil {
		ending += fmt.Sprint(", exit ", *code)
	}
	return b.log.Out.Commit(ctx, briefLine(strings.TrimSuffix(msg, " pod"), r, ending))
}

func (b brief) DeleteFailed(r record.Record, err *kube.Error, attempt int) {
	switch {
	case err.Failure == kube.Gone:
		_, _ = b.log.Out.Write(briefLine("skipped", r, "not found"))
	case err.Failure == kube.Conflict:
		_, _ = b.log.Out.Write(briefLine("skipped", r, "it has changed"))
	case attempt == 1:
		_, _ = b.log.Out.Write(briefLine("delete failed", r, err.Error()+"; "+err.Remedy()))
	}
}

// The line before the delete and the summary on standard output say all of this.
func (brief) Swept(record.Record)            {}
func (brief) RemovedByAnother(record.Record) {}
func (brief) SweepFinished(sweep.Summary)    {}

func briefLine(verb string, r record.Record, detail string) []byte {
	return []byte(printable.String(fmt.Sprintf("%s %s/%s: %s", verb, r.Namespace, r.Pod, detail)) + "\n")
}
