package downtime

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// A controller makes a pod within reactionTime of its need, if it still wants one.
	reactionTime = 10 * time.Second
	// One that is created later than returnTime after the node's return may be the replacement of a replacement.
	returnTime = 30 * time.Second
)

// Cluster is what is known beside the spans. Its zero value is that of saved journals.
type Cluster struct {
	// Ask may be nil.
	Ask func(namespace, workload string) Now
	// SomeUnread is true if some node's journal cannot be read.
	SomeUnread bool
	// Watched is true if the spans come from a watch on every pod, so that no node can be missing from them.
	Watched bool
}

// Now is how a workload stands. Its zero value is that this is not known.
type Now struct {
	Known        bool
	Wants, Ready int
}

func (c Cluster) now(key workloadKey) Now {
	if c.Ask == nil {
		return Now{}
	}
	return c.Ask(key.namespace, key.workload)
}

// NoFigure is why an outage has none.
type NoFigure string

// The reasons.
const (
	NoLongerWanted NoFigure = "no-longer-wanted"
	JournalNotRead NoFigure = "journal-not-read"
)

// leaveOutTheUnwanted is for a workload that was scaled down or removed while the node was cordoned. That is no outage.
func (l *loss) leaveOutTheUnwanted() {
	if l.isShortNow() {
		return
	}
	var wanted []*Span
	for _, s := range l.spans {
		if s.Removed.IsZero() || l.wasFollowedByANewPod(s) {
			wanted = append(wanted, s)
		} else {
			l.unwanted = append(l.unwanted, s)
		}
	}
	l.spans = wanted
}

// isShortNow goes by the spans where its controller cannot be asked.
func (l *loss) isShortNow() bool {
	if l.now.Known {
		return l.now.Ready < l.now.Wants
	}
	steps := l.steps[l.key]
	return steps[len(steps)-1].Ready == 0
}

func (l *loss) wasFollowedByANewPod(removed *Span) bool {
	later := l.startsBetween(l.key, removed.To, l.window.Until)
	return slices.ContainsFunc(later, func(s *Span) bool {
		return s.Pod != removed.Pod && !s.Created.After(removed.Removed.Add(reactionTime))
	})
}

// account takes the first of these that fits.
func (l *loss) account(o *Outage, c Cluster) {
	during := interval{l.ends().from, o.Until()}
	mayHaveMissedAPod := l.doubts[workloadKey{}].overlap(during)
	o.Uncertain = l.window.Uncertain || o.IsStillDown() || l.doubts[l.key].overlap(during)
	ofFormat3 := l.spans[0].Created.IsZero()
	hasAllItWants := !l.now.Known || o.ReadyBefore >= l.now.Wants
	replacements := l.replacements(o.Until())
	switch {
	case c.Watched:
		o.Uncertain = o.Uncertain || mayHaveMissedAPod
	case o.IsStillDown() && l.now.Known && l.now.Wants == 0:
		o.dropFigure(NoLongerWanted)
	case !ofFormat3 && hasAllItWants && len(replacements) == o.LostOnNode:
		// It is accounted for. Only the nodes that its replacements ran on can cast doubt.
		mayHaveBeenReadySooner := func(s *Span) bool { return l.unwatched[s.Node].overlap(interval{during.from, s.From}) }
		o.Uncertain = o.Uncertain || slices.ContainsFunc(replacements, mayHaveBeenReadySooner)
	case c.SomeUnread:
		o.dropFigure(JournalNotRead)
	case ofFormat3:
		o.Uncertain = o.Uncertain || mayHaveMissedAPod
	default:
		o.Uncertain = true // A node may have been removed, or the workload scaled.
	}
}

func (o *Outage) dropFigure(why NoFigure) {
	o.NoFigure = why
	o.Uncertain = true
	o.Steps = nil
	o.Parts = Parts{}
}

// replacements has the first span of another pod, or a later one of the same, for as many of the lost pods as had one by some time.
func (l *loss) replacements(until time.Time) (found []*Span) {
	candidates := slices.Clone(l.startsBetween(l.key, l.ends().from.Add(-headStart), until))
	for _, lost := range lastOfEachPod(l.spans) {
		at := slices.IndexFunc(candidates, func(s *Span) bool { return s != lost && s.Name == lost.Name && l.replaces(s, lost) })
		if at < 0 {
			at = slices.IndexFunc(candidates, func(s *Span) bool { return s != lost && l.replaces(s, lost) })
		}
		if at < 0 {
			continue
		}
		replacement := candidates[at]
		found = append(found, replacement)
		candidates = slices.DeleteFunc(candidates, func(s *Span) bool { return s.Pod == replacement.Pod })
	}
	return found
}

// replaces is true of the same pod, and of one that was created for it. A StatefulSet creates each only once the one before is Ready.
func (l *loss) replaces(s, lost *Span) bool {
	switch {
	case s.Pod == lost.Pod:
		return !s.From.Before(lost.To)
	case s.Created.Before(lost.To.Add(-headStart)):
		return false
	case !s.Created.After(l.window.BackAt.Add(returnTime)):
		return true
	}
	awaitedItsTurn := len(l.startsBetween(l.key, s.Created.Add(-reactionTime), policy.Earlier(s.Created.Add(headStart), s.From.Add(-time.Second)))) > 0
	return s.Name == lost.Name && awaitedItsTurn
}
