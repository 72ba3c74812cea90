package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

// brief is sweep's log for a person at a terminal: one short line before each delete, and another only if it fails.
type brief struct{ log *logging.Log }

// Keep returns nil once the line is out.
func (b brief) Keep(ctx context.Context, msg string, r record.Record) error {
	ending := string(r.Outcome)
	if code := r.Culprit().ExitCode; code != nil {
		ending += fmt.Sprint(", exit ", *code)
	}
	return b.log.Out.Commit(ctx, briefLine(strings.TrimSuffix(msg, " pod"), r, ending))
}

func (brief) Sending(string, int) {}

func (b brief) Answered(r record.Record, err *kube.Error, attempt int) {
	switch {
	case err == nil:
	case err.Failure == kube.Gone || err.Failure == kube.Conflict:
		_, _ = b.log.Out.Write(briefLine("skipped", r, map[kube.Failure]string{kube.Gone: "not found", kube.Conflict: "it has changed"}[err.Failure]))
	case attempt == 1:
		_, _ = b.log.Out.Write(briefLine("delete failed", r, err.Error()+"; "+err.Remedy()))
	}
}

func briefLine(verb string, r record.Record, detail string) []byte {
	return []byte(printable.String(fmt.Sprintf("%s %s/%s: %s", verb, r.Namespace, r.Pod, detail)) + "\n")
}
