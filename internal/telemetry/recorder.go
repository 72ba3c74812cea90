// Package telemetry is how the agent tells what it has done and seen: facts, log lines, metrics, probes and Events.
// No delete waits for anything here.
package telemetry

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/journal"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/observe"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Recorder takes each change of the view through the observer, and writes the facts down. It has the clock and the files that the observer does not.
type Recorder struct {
	RecorderOptions
	feed     *nodewatch.Feed
	observer observe.Observer
	// signs holds the newest sign of life that is yet to be saved, so that a slow sync does not hold up the facts.
	signs chan record.Line
}

// RecorderOptions are a Recorder's surroundings.
type RecorderOptions struct {
	Node     string
	View     *nodewatch.View
	Records  func() record.Options
	Log      *logging.Log
	Journal  *journal.Journal
	Reporter *Reporter
}

// NewRecorder comes before the view's watches. Run must be called, once.
func NewRecorder(options RecorderOptions) *Recorder {
	return &Recorder{RecorderOptions: options, feed: options.View.NewFeed(), signs: make(chan record.Line, 1)}
}

// Run records until ctx ends. Its last sign of life says that the agent was told to stop.
func (r *Recorder) Run(ctx context.Context) {
	var saving sync.WaitGroup
	defer saving.Wait()
	defer close(r.signs)
	saving.Go(func() {
		for alive := range r.signs {
			_ = r.Journal.SaveAlive(context.WithoutCancel(ctx), alive) // A failure shows as the journal's problem.
		}
	})

	minute := time.NewTicker(observe.SignOfLifeEvery)
	defer minute.Stop()
	for {
		select {
		case <-r.feed.Ready():
			if signDue := r.catchUp(); signDue {
				r.giveSignOfLife(false)
			}
		case <-minute.C:
			r.giveSignOfLife(false)
		case <-ctx.Done():
			r.giveSignOfLife(true)
			return
		}
	}
}

// catchUp records every change so far, and is true if one of them calls for a new sign of life.
func (r *Recorder) catchUp() (signDue bool) {
	for _, change := range r.feed.Take() {
		if r.record(change) {
			signDue = true
		}
	}
	return signDue
}

func (r *Recorder) record(c nodewatch.Change) (signDue bool) {
	options := r.Records()
	seen := r.observer.Observe(c, options)
	for _, fact := range seen.Facts {
		r.Journal.Add(fact)
		// A flood of pods that never started is logged as it is swept, which is often enough.
		if fact.Outcome != record.NeverStarted {
			r.Log.Fact(fact)
		}
	}
	r.Reporter.Observed(c, seen.Facts, options)

	switch c.Kind {
	case nodewatch.NodeChanged:
		r.logNode(c.WasNode, c.Node)
	case nodewatch.PodChanged:
		if evictionBegan(c) {
			r.Journal.HoldLogs(c.Pod.Running())
		}
	case nodewatch.PodGone:
		r.Journal.ReleaseLogs(c.Pod.UID)
	}
	return seen.SignOfLifeDue
}

func evictionBegan(c nodewatch.Change) bool {
	wasEvicted := c.WasPod != nil && c.WasPod.Witnessed.EvictedAt != 0
	return c.Pod.Witnessed.EvictedAt != 0 && !wasEvicted
}

// logNode is for the changes that are no part of the history.
func (r *Recorder) logNode(was, node *record.Node) {
	name := zap.String("node", r.Node)
	switch {
	case !node.Exists:
		r.Log.Error("node not found", name, zap.String("remedy",
			"nothing is deleted until it registers; check that --node or NODE_NAME is a name from kubectl get nodes"))
	case node.Paused && !was.Paused:
		r.Log.Info("node is paused", name)
	case was.Paused && !node.Paused:
		r.Log.Info("node is no longer paused", name)
	}
}

// giveSignOfLife takes the snapshot first. So any pod that it no longer shows as running has its record before the sign of life is saved.
func (r *Recorder) giveSignOfLife(stopping bool) {
	snapshot := r.View.Snapshot()
	for r.catchUp() {
		snapshot = r.View.Snapshot()
	}
	alive, ok := r.observer.SignOfLife(snapshot, stopping)
	if !ok {
		return
	}
	select {
	case <-r.signs: // This one replaces it.
	default:
	}
	r.signs <- alive
}
