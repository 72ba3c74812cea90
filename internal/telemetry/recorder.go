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
	Now      func() time.Time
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

	var everySecond <-chan time.Time
	if r.Journal != nil {
		everySecond = time.Tick(time.Second)
	}
	for {
		select {
		case <-r.feed.Ready():
			r.record(r.feed.Take())
			r.giveSignOfLifeIfDue()
		case <-everySecond:
			r.giveSignOfLifeIfDue()
		case <-ctx.Done():
			snapshot := r.catchUp()
			r.write(r.observer.Stopping(snapshot, r.Records()))
			r.giveSignOfLife(snapshot, true)
			return
		}
	}
}

// catchUp records every change so far, and returns the view that they led to.
func (r *Recorder) catchUp() nodewatch.Snapshot {
	changes, snapshot := r.View.CatchUp(r.feed)
	r.record(changes)
	return snapshot
}

func (r *Recorder) record(changes []nodewatch.Change) {
	for _, c := range changes {
		r.recordOne(c)
	}
}

func (r *Recorder) recordOne(c nodewatch.Change) {
	options := r.Records()
	facts := r.observer.Observe(c, options)
	r.write(facts)
	r.Reporter.Observed(c, facts, options)

	switch c.Kind {
	case nodewatch.NodeChanged:
		r.logNode(c.WasNode, c.Node)
	case nodewatch.PodChanged:
		if deletionBegan(c) {
			r.Journal.HoldLogs(c.Pod.Running(c.Node))
		}
	case nodewatch.PodGone:
		r.Journal.ReleaseLogs(c.Pod.UID)
	}
}

func (r *Recorder) write(facts []record.Line) {
	for _, fact := range facts {
		r.Journal.Add(fact)
		// A flood of pods that never started is logged as it is swept, which is often enough.
		if fact.Outcome != record.NeverStarted && fact.Span == nil {
			r.Log.Fact(fact)
		}
	}
}

// deletionBegan is true at the first news that a running pod is being deleted, as by a drain.
func deletionBegan(c nodewatch.Change) bool {
	wasDeleting := c.WasPod != nil && c.WasPod.Deleting
	return c.Pod.Deleting && !wasDeleting && !c.Pod.Terminated()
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

func (r *Recorder) giveSignOfLifeIfDue() {
	if r.Journal != nil && r.observer.SignOfLifeDue(r.Now(), r.View.CutOffAt()) {
		r.giveSignOfLife(r.catchUp(), false)
	}
}

func (r *Recorder) giveSignOfLife(snapshot nodewatch.Snapshot, stopping bool) {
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
