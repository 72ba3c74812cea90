// Package history is the agent's part in telling how reboots went. It takes the view's changes to package notes, asks
// package judge what they come to, and writes down each record that is new or has changed. Nothing in it bears on a delete.
package history

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/judge"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// Keeper turns a view's changes into what is to be written. It opens no file and starts no goroutine. One goroutine at a time may use it.
type Keeper struct {
	Options
	feed    *nodewatch.Feed
	taker   *notes.Taker
	written written
	judged  int // how many of the notes have been
	// These tell a blip of Ready from a boot, and from a shutdown that was called off.
	hasBeenReady, wasShuttingDown bool
}

// Options are a Keeper's surroundings.
type Options struct {
	Node   string
	View   *nodewatch.View
	Config func() notes.Config
	// HasJournal is true if the next agent will find what this one leaves.
	HasJournal bool
}

// News is what has come of some changes.
type News struct {
	At time.Time
	// Changes are those of the view's that somebody acts on: the Node's, those of pods that are going, and a skip.
	Changes []nodewatch.Change
	// Lines and Ends are the records to write. An end is many times smaller than its record, and they can come in thousands.
	Lines []record.Line
	Ends  []Written
	// Unclean are the ends that are now to be counted. Each comes once.
	Unclean []judge.End
	// Latest is the reboot that led to the present boot, or nil.
	Latest *record.Reboot
}

// NewKeeper goes on from what the last agent left. It comes before the view's watches.
func NewKeeper(options Options, left notes.Left) *Keeper {
	k := &Keeper{Options: options, feed: options.View.NewFeed(), written: newWritten()}
	if left.Heartbeat != nil && left.Heartbeat.Node != options.Node {
		left = notes.Left{} // The disk was cloned from another node's.
	}
	// A note is saved only after its records, so whatever the saved notes come to has been written.
	k.written.take(judge.Judge(left.Notes), &News{})
	k.taker = notes.NewTaker(left, k.Config, k.View.Moment().Now)
	k.judged = len(k.taker.Notes())
	return k
}

// Changed holds one signal however many changes there are to take.
func (k *Keeper) Changed() <-chan struct{} { return k.feed.Ready() }

// LookAgain is for a change of the config.
func (k *Keeper) LookAgain() {
	k.taker.LookAgain()
	k.takeOutText()
}

// takeOutText waits for the first list, before which every pod would seem to have gone.
func (k *Keeper) takeOutText() {
	if k.taker.HasListed() {
		k.taker.TakeOutText(k.barOn)
	}
}

// barOn takes a pod's note.
func (k *Keeper) barOn(n *notes.Note) notes.Bar {
	config := k.Config()
	if pod := k.View.Pod(n.Pod.UID); pod != nil {
		return config.BarOn(pod)
	}
	return config.BarOnGone(n)
}

// Update is due after any change, and once a second.
func (k *Keeper) Update() *News {
	news := &News{}
	k.takeNotes(news)
	k.judge(news)
	return news
}

// Stop is the last Update of an agent that was told to stop.
func (k *Keeper) Stop() *News {
	news := &News{}
	k.takeNotes(news)
	k.taker.Stop(k.View.Moment())
	k.judge(news)
	return news
}

func (k *Keeper) takeNotes(news *News) {
	k.take(k.feed.Take(), news)
	if k.taker.WantsList() && k.View.Current() {
		changes, snapshot := k.View.CatchUp(k.feed)
		k.take(changes, news)
		k.taker.List(snapshot)
	}
	moment := k.View.Moment()
	k.taker.Tick(moment)
	news.At = stamp(moment.Now)
}

func (k *Keeper) take(changes []nodewatch.Change, news *News) {
	for _, c := range changes {
		k.taker.Take(c)
		if c.Kind == nodewatch.NodeChanged {
			news.Lines = append(news.Lines, k.linesOf(c)...)
		}
		podIsGoing := c.Kind == nodewatch.PodGone || c.DeadPodWent() || deletionBegan(c)
		if c.Kind == nodewatch.NodeChanged || c.Kind == nodewatch.Skipped || podIsGoing {
			news.Changes = append(news.Changes, c)
		}
	}
}

// deletionBegan is true at the first news that a running pod is being deleted, as by a drain.
func deletionBegan(c nodewatch.Change) bool {
	wasDeleting := c.WasPod != nil && c.WasPod.Deleting
	isStopping := c.Kind == nodewatch.PodChanged && c.Pod.Deleting && !c.Pod.Terminated()
	return isStopping && !wasDeleting
}

func (k *Keeper) judge(news *News) {
	hasNewNotes := k.taker.HasListed() && len(k.taker.Notes()) > k.judged
	if hasNewNotes {
		k.takeOutText()
		h := judge.Judge(k.taker.Notes())
		k.written.take(h, news)
		news.Unclean = k.uncleanInAReboot(h)
		news.Latest = h.Latest
		k.taker.Tidy(news.At.Unix(), h.Latest)
		k.judged = len(k.taker.Notes())
	}
	news.Unclean = append(news.Unclean, k.uncleanWhileUp(news.Changes)...)
	if k.taker.HasListed() {
		k.written.restateIfDue(k.taker.BootID(), news)
	}
	for _, l := range news.Lines {
		k.sign(l.Head(), news.At)
	}
	if hasNewNotes {
		k.written.forgetGone(k.taker.Has)
	}
}

func (k *Keeper) sign(h *record.Header, at time.Time) {
	h.Node = k.Node
	if h.TS.IsZero() {
		h.TS = at
	}
}

// RecordOf writes out one of the ends of some news.
func (k *Keeper) RecordOf(end Written, at time.Time) *record.Pod {
	r := k.barOn(end.Note).OnRecord(*end.Record())
	r.Revised = end.Revised
	k.sign(&r.Header, at)
	return r
}

// EndOf returns how a terminated pod ended. It returns false if the judge has yet to see all the container exits that this version shows.
func (k *Keeper) EndOf(pod *nodewatch.Pod) (judge.End, bool) {
	for _, e := range slices.Backward(k.written.ends[pod.UID]) {
		if e.Final && e.Note.Pod.Ends() >= pod.State.Ends() {
			return e.End, true
		}
	}
	return judge.End{}, false
}

// WillNote is false of a pod that has gone, and in a flood so large that dead pods get no notes.
func (k *Keeper) WillNote(pod *nodewatch.Pod) bool {
	return k.View.Has(pod.UID) && !k.taker.HasOverflowed()
}

// Saved is what the next agent needs, should this one end now. It is false until the pods have been listed.
func (k *Keeper) Saved(now time.Time) (_ notes.Saved, ok bool) {
	saved, ok := k.taker.Saved(stamp(now))
	saved.Heartbeat.Node = k.Node
	return saved, ok
}

func stamp(now time.Time) time.Time { return now.UTC().Truncate(time.Millisecond) }
