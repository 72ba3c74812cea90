// Package sweep holds the only DELETE. sync takes one pod through its verdict, its record, a second
// verdict and its delete. An Agent calls it on a watched view, and RunPass on a listed view.
package sweep

import (
	"context"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// Settings are what an operator chooses.
type Settings struct {
	Policy      policy.Policy
	DryRun      bool
	Concurrency int
}

// Options are a sweep's surroundings.
type Options struct {
	// Settings is asked at each verdict.
	Settings func() Settings
	Server   Server
	Reporter Reporter
}

// Server is what a delete needs of the API server.
type Server interface {
	DeletePod(context.Context, *policy.Pod) error
	Now() time.Time
}

// Reporter writes down what a sweep does, from several goroutines. It can stop a delete, and cannot cause one.
type Reporter interface {
	// RecordOf takes a pod that has ended, on its node.
	RecordOf(*nodewatch.Pod, *nodewatch.Node, policy.Verdict) Record
	// SweepFinished hears of each sweep that deleted something.
	SweepFinished(Summary)
	// FellBehind hears that an agent has missed some of the view's changes.
	FellBehind()
}

// Record is the evidence of one pod. A sweep knows nothing of what it holds.
type Record interface {
	// Each of these returns nil only once the record is safe there.
	Journal(context.Context) error
	Log(ctx context.Context, msg string) error

	// These hear what became of the pod.
	Swept()
	DeleteFailed(err *kube.Error, attempt int)
	RemovedByAnother()
	// NotDeleted takes the record back. NoAnswer makes it stand again, after a DELETE that may have taken effect.
	NotDeleted()
	NoAnswer()
}

// The log's messages for a record.
const (
	Deleting   = "deleting pod"
	WouldSweep = "would sweep pod"
)
