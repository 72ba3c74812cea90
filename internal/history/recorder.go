package history

import (
	"context"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/judge"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// restTime between two updates lets changes that come together share one judgement, and one write.
const restTime = 100 * time.Millisecond

// Output is where a Recorder's records go, beside the journal.
type Output interface {
	// Log takes each record but the spans.
	Log(record.Line)
	// NodeChanged is for the changes that are no part of the history.
	NodeChanged(was, node *nodewatch.Node)
	// Rebooted takes the reboot that led to the present boot, as often as it is judged.
	Rebooted(record.Reboot)
	// Unclean takes each such pod once, with the boot ID that its reboot led to if there is one.
	Unclean(pod *record.Pod, reboot string)
}

// Recorder runs a Keeper, and writes its news down. It has the goroutines and the files that the Keeper does not.
type Recorder struct {
	Options
	journal *journal.Journal // nil for none
	output  Output

	mu        sync.Mutex // It is never held while anything is written.
	keeper    *Keeper
	unwritten []*News
}

// NewRecorder comes before the view's watches. Run must be called, once.
func NewRecorder(keeper *Keeper, j *journal.Journal, output Output) *Recorder {
	return &Recorder{Options: keeper.Options, keeper: keeper, journal: j, output: output}
}

// Run records until ctx ends. Its last note says that the agent was told to stop.
func (r *Recorder) Run(ctx context.Context) {
	// toSave holds the newest notes that are yet to be saved, so that a slow disk does not hold up the records.
	toSave := make(chan notes.Saved, 1)
	var saving sync.WaitGroup
	defer saving.Wait()
	defer close(toSave)
	saving.Go(func() {
		for saved := range toSave {
			r.journal.Save(context.WithoutCancel(ctx), saved)
		}
	})

	everySecond := time.Tick(time.Second)
	for ctx.Err() == nil {
		select {
		case <-r.keeper.Changed():
		case <-everySecond:
		case <-ctx.Done():
		}
		r.round(r.keeper.Update, toSave)
		select {
		case <-time.After(restTime):
		case <-ctx.Done():
		}
	}
	r.round(r.keeper.Stop, toSave)
}

func (r *Recorder) round(update func() *News, toSave chan notes.Saved) {
	r.mu.Lock()
	r.unwritten = append(r.unwritten, update())
	all := r.unwritten
	r.unwritten = nil
	saved, hasListed := r.keeper.Saved(r.View.Moment().Now)
	r.mu.Unlock()

	for _, news := range all {
		r.write(news)
	}
	if hasListed {
		select {
		case <-toSave: // These replace them.
		default:
		}
		toSave <- saved
	}
}

func (r *Recorder) write(news *News) {
	for _, c := range news.Changes {
		if deletionBegan(c) {
			r.journal.HoldLogs(&c.Pod.State)
		}
	}
	for _, end := range news.Ends {
		r.writeLine(r.keeper.RecordOf(end, news.At))
	}
	for _, l := range news.Lines {
		r.writeLine(l)
	}
	if news.Latest != nil {
		r.output.Rebooted(*news.Latest)
	}
	for _, end := range news.Unclean {
		r.output.Unclean(r.keeper.RecordOf(Written{End: end}, news.At), end.Reboot)
	}
	for _, c := range news.Changes {
		r.followUp(c)
	}
}

func (r *Recorder) writeLine(l record.Line) {
	r.journal.Add(l)
	pod, isPod := l.(*record.Pod)
	// A flood of pods that never started is logged as it is swept, which is often enough.
	inAFlood := isPod && pod.Outcome == record.NeverStarted
	if !inAFlood && !record.IsOfSpans(l) {
		r.output.Log(l)
	}
}

func (r *Recorder) followUp(c nodewatch.Change) {
	switch c.Kind {
	case nodewatch.NodeChanged:
		r.output.NodeChanged(c.WasNode, c.Node)
	case nodewatch.PodGone:
		r.journal.ReleaseLogs(c.Pod.UID)
	case nodewatch.Skipped: // Any pod may have gone.
		r.journal.ReleaseAllLogs()
	}
}

// LookAgain is for a change of the config.
func (r *Recorder) LookAgain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keeper.LookAgain()
	r.unwritten = append(r.unwritten, r.keeper.Update())
}

// RecordOf is a terminated pod's, as the judge has it. It waits for no write.
func (r *Recorder) RecordOf(pod *nodewatch.Pod, node *nodewatch.Node) *record.Pod {
	r.mu.Lock()
	defer r.mu.Unlock()
	end, isKnown := r.keeper.EndOf(pod)
	if !isKnown && r.keeper.WillNote(pod) {
		r.unwritten = append(r.unwritten, r.keeper.Update())
		end, isKnown = r.keeper.EndOf(pod)
	}
	if !isKnown {
		return RecordAlone(r.Config(), pod, node)
	}
	return r.keeper.RecordOf(Written{End: end}, time.Time{})
}

// RecordAlone is a terminated pod's by its own status, for a command that has no notes. It has no time yet.
func RecordAlone(config notes.Config, pod *nodewatch.Pod, node *nodewatch.Node) *record.Pod {
	end := judge.Alone(config.NoteOf(pod))
	r := end.Record()
	r.Node = pod.Node
	r.BootID = node.State.BootID
	return r
}
