package downtime

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// A controller makes a pod within reactionTime of its need, if it still wants one.
	reactionTime = 10 * time.Second
	// A StatefulSet makes the replacement only once the old pod has stopped. A node that cannot be read changes no figure for so short a wait.
	usualVacancy = 30*time.Second + reactionTime
	// A pod that is created later than returnTime after the node's return may be the replacement of a replacement.
	returnTime = 30 * time.Second
)

// Cluster is what is known beside the spans. Saved journals have its zero value.
type Cluster struct {
	// Ask may be nil.
	Ask func(namespace, workload string) Now
	// SeesEveryPod is true if the spans come from a watch on every pod, so that no node can be missing from them.
	SeesEveryPod bool
	// SomeUnread is true if a node is known to be missing from them.
	SomeUnread bool
}

// Now is how a workload stands. Its zero value means that nothing is known.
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

func (n Now) wantsNone() bool { return n.Known && n.Wants == 0 }

// leaveOutTheUnwanted is for a workload that was scaled down while the node was cordoned. A drain with no evictions can look
// the same, so a pod that was its last counts as lost, unless the workload is known to want none.
func (l *loss) leaveOutTheUnwanted(spans []*Span) (wanted []*Span, unwanted int) {
	isShortNow := l.now.Known && l.now.Ready < l.now.Wants
	for _, s := range spans {
		looksScaledDown := !s.Removed.IsZero() && !isShortNow && !l.wasFollowedByANewPod(s)
		left, _ := stepAt(l.of.steps, s.To)
		if looksScaledDown && (left.Ready > 0 || l.now.wantsNone()) {
			unwanted++
		} else {
			wanted = append(wanted, s)
		}
	}
	return wanted, unwanted
}

func (l *loss) wasFollowedByANewPod(removed *Span) bool {
	later := l.of.startsBetween(removed.To, l.window.Until)
	return slices.ContainsFunc(later, func(s *Span) bool {
		return s.Pod != removed.Pod && !s.Created.After(removed.Removed.Add(reactionTime))
	})
}

// isAccountedFor is true if the spans show all the pods that the workload wants, and a replacement for each that it lost.
// Otherwise some may have run on a node that has been removed.
func (l *loss) isAccountedFor(o Outage) bool {
	hadAllItWants := !l.now.Known || o.ReadyBefore >= l.now.Wants
	ofFormat3 := l.spans[0].Created.IsZero() // Its spans cannot tell a replacement from any other pod.
	switch {
	case l.cluster.SeesEveryPod:
		return true
	case !hadAllItWants:
		return false
	case ofFormat3:
		return true
	}
	return l.eachWasReplaced(interval{o.followed().from, o.Until().Add(patience)}) // Another node's pod may have ended the outage first.
}

// unseen are the times for which pods of the workload may have been Ready with no span to show it.
// A controller makes no more pods than it wants, so that takes a time in which the spans show too few, and a node that nobody saw.
func (l *loss) unseen(o Outage, isAccountedFor bool) (times intervals) {
	if !isAccountedFor {
		return intervals{{o.followed().from, never()}}
	}
	for _, vacancy := range l.of.vacancies(o.followed(), o.ReadyBefore) {
		if l.cluster.SomeUnread && vacancy.length() > usualVacancy {
			times = append(times, vacancy)
		}
		times = append(times, l.blind.within(vacancy)...)
	}
	return times
}

// vacancies are the times in which it is not known to have had so many pods, Ready or not.
func (w *workload) vacancies(during interval, pods int) (times intervals) {
	step, later := stepAt(w.present, during.from)
	for step.At.Before(during.to) {
		next := Step{At: never()}
		if len(later) > 0 {
			next = later[0]
			later = later[1:]
		}
		if existing := step.Ready; existing < pods {
			times = append(times, interval{step.At, next.At})
		}
		step = next
	}
	return times.merged()
}

// doubt is the chief reason why an outage's bounds are apart.
func (l *loss) doubt(o Outage, isAccountedFor bool) Doubt {
	if !isAccountedFor {
		return NotAccountedFor
	}
	var byUnseenEnds time.Duration
	for _, each := range o.timesWhen(func(s Step) bool { return possiblyDown(s) && !surelyDown(s) }) {
		byUnseenEnds += l.of.unseenEnds.within(each).length()
	}
	down := o.Down()
	if 2*byUnseenEnds >= down.Most-down.Least {
		return EndNotSeen
	}
	return NotWatched
}

// eachWasReplaced is true if each lost pod had a later span in some time, or another pod had one for it.
func (l *loss) eachWasReplaced(during interval) bool {
	candidates := l.of.startsBetween(during.from.Add(-headStart), during.to)
	var taken []record.ID
	for _, lost := range lastOfEachPod(l.spans) {
		canReplace := func(s *Span) bool { return s != lost && !slices.Contains(taken, s.Pod) && l.replaces(s, lost) }
		at := slices.IndexFunc(candidates, func(s *Span) bool { return s.Name == lost.Name && canReplace(s) })
		if at < 0 {
			at = slices.IndexFunc(candidates, canReplace)
		}
		if at < 0 {
			return false
		}
		taken = append(taken, candidates[at].Pod)
	}
	return true
}

// replaces is true of the same pod, and of a pod that was created in its place. A StatefulSet creates each pod only once the pod before it is Ready.
func (l *loss) replaces(s, lost *Span) bool {
	switch {
	case s.Pod == lost.Pod:
		return !s.From.Before(lost.To)
	case s.Created.Before(lost.To.Add(-headStart)):
		return false
	case !s.Created.After(l.window.BackAt.Add(returnTime)):
		return true
	}
	shortlyBefore := s.Created.Add(-reactionTime)
	asItWasCreated := policy.Earlier(s.Created.Add(headStart), s.From.Add(-time.Second))
	awaitedItsTurn := len(l.of.startsBetween(shortlyBefore, asItWasCreated)) > 0
	return s.Name == lost.Name && awaitedItsTurn
}
