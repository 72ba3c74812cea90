package main

import (
	"context"
	"fmt"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/sweep"
)

// brief is sweep's log for a person at a terminal: one short line before each delete, and another only if it fails.
type brief struct {
	describe func(*nodewatch.Pod, *nodewatch.Node) *record.Pod
	log      *logging.Log
}

func (b brief) RecordOf(pod *nodewatch.Pod, node *nodewatch.Node, _ policy.Verdict) sweep.Record {
	return briefRecord{pod: b.describe(pod, node), out: b.log.Out}
}

type briefRecord struct {
	pod *record.Pod
	out *logging.Writer
}

// Log returns nil once the line is out.
func (r briefRecord) Log(ctx context.Context, msg string) error {
	ending := string(r.pod.Outcome)
	if code := r.pod.Culprit().ExitCode; code != nil {
		ending += fmt.Sprint(", exit ", *code)
	}
	verb := "deleting"
	if msg == sweep.WouldSweep {
		verb = "would sweep"
	}
	return r.out.Commit(ctx, r.line(verb, ending))
}

func (r briefRecord) DeleteFailed(err *kube.Error, attempt int) {
	switch {
	case err.Failure == kube.Gone:
		_, _ = r.out.Write(r.line("skipped", "not found"))
	case err.Failure == kube.Conflict:
		_, _ = r.out.Write(r.line("skipped", "it has changed"))
	case attempt == 1:
		_, _ = r.out.Write(r.line(record.DeleteFailed, err.Error()+"; "+err.Remedy()))
	}
}

func (r briefRecord) line(verb, detail string) []byte {
	return []byte(printable.String(fmt.Sprintf("%s %s/%s: %s", verb, r.pod.Namespace, r.pod.Pod, detail)) + "\n")
}

// The line before the delete and the summary on standard output say all of this.
func (briefRecord) Journal(context.Context) error { return nil }
func (briefRecord) Swept()                        {}
func (briefRecord) RemovedByAnother()             {}
func (briefRecord) NotDeleted()                   {}
func (briefRecord) NoAnswer()                     {}
func (brief) FellBehind()                         {}
func (brief) SweepFinished(sweep.Summary)         {}
