// Package sweep holds the only DELETE. The engine takes a pod one step through its verdict, its record
// and its delete. An Agent calls it for what a watch brings, and a Pass for what a list does.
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
}

// Server is what the engine needs of the API server.
type Server interface {
	DeletePod(context.Context, *policy.Pod) error
	Now() time.Time
}

// Evidence is what a delete waits for.
type Evidence struct {
	// Describe makes a pod's record.
	Describe func(*record.Pod, policy.Verdict, policy.Node) record.Record
	// Journal, if there is one, and Log return nil only once the record has been written.
	Journal func(context.Context, record.Record) error
	Log     func(ctx context.Context, msg string, r record.Record) error
}

// The log's messages for those records.
const (
	Deleting   = "deleting pod"
	WouldSweep = "would sweep pod"
)

// Listener hears of each DELETE, from several goroutines, and has no say in it. Sending must not wait.
type Listener interface {
	Sending(uid string, attempt int)
	// Answered has a nil error if the pod was deleted.
	Answered(r record.Record, err *kube.Error, attempt int)
}

// Counts are of pods. Failed are those that were tried and are still there, however often.
type Counts struct{ Swept, WouldSweep, Gone, Failed, Waiting, Kept int }
