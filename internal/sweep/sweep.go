// Package sweep holds the only DELETE. One engine judges, records and deletes; an Agent feeds it
// from watches, and a Pass from a list.
package sweep

import (
	"context"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Settings are what an operator chooses.
type Settings struct {
	Policy      policy.Policy
	DryRun      bool
	Concurrency int
	// TerminationMessages puts them in the records.
	TerminationMessages bool
}

// Server is what the engine needs of the API server.
type Server interface {
	DeletePod(context.Context, *policy.Pod) error
	Now() time.Time
}

// Recorder hears what happens to each pod, from several goroutines.
type Recorder interface {
	// Deleting comes before a pod's first DELETE, and again if more of its end is known by a later one.
	// Unless it returns nil, having written the record, there is no DELETE.
	Deleting(context.Context, record.Record) error
	// WouldSweep takes its place in a dry run.
	WouldSweep(context.Context, record.Record) error
	Swept(record.Record)
	// Skipped is a pod that was already gone, or had changed since its verdict.
	Skipped(r record.Record, why kube.Failure, attempt int)
	DeleteFailed(r record.Record, err *kube.Error, attempt int)
}

// Summary counts pods. Failed are those that were tried and are still there, however often.
type Summary struct {
	Swept, WouldSweep, Gone, Failed, Waiting, Kept int
	Outcomes                                       map[record.Outcome]int // of those swept
	Duration                                       time.Duration
}
