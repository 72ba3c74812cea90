// Package sweep holds the only DELETE. sync takes one pod through its verdict, its record, a second
// verdict and its delete. An Agent calls it on a watched view, and RunPass on a listed one.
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
	Records     record.Options
	DryRun      bool
	Concurrency int
}

// Options are a sweep's surroundings.
type Options struct {
	// Settings is asked at each verdict.
	Settings func() Settings
	Server   Server
	Journal  Journal
	Log      Log
	Reporter Reporter
}

// Server is what a delete needs of the API server.
type Server interface {
	DeletePod(context.Context, *policy.Pod) error
	Now() time.Time
}

// Journal returns nil only once the record is on the disk.
type Journal interface {
	Commit(context.Context, record.Record) error
}

// NoJournal is the Journal of a sweep that has only its log.
type NoJournal struct{}

// Commit keeps nothing.
func (NoJournal) Commit(context.Context, record.Record) error { return nil }

// Log returns nil only once the record is out.
type Log interface {
	Commit(ctx context.Context, msg string, r record.Record) error
}

// The log's messages for those records.
const (
	Deleting   = "deleting pod"
	WouldSweep = "would sweep pod"
)

// Reporter hears what became of each pod, from several goroutines, and has no say in it.
type Reporter interface {
	Swept(record.Record)
	DeleteFailed(r record.Record, err *kube.Error, attempt int)
	RemovedByAnother(record.Record)
	// SweepFinished hears of each sweep that deleted something.
	SweepFinished(Summary)
}
