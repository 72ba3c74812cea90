// Package downtime works out outages from every node's spans, for history and for follow. It does no I/O and reads no clock.
//
// An outage is the time for which a workload had no Ready pod. Its pods are counted twice: those that surely were Ready
// give the most that it was down, and those that possibly were give the least.
//
//	readiness.go   adds the spans up, into both counts over time
//	loss.go        cuts one reboot's outage out of that
//	account.go     says for which times pods may have run unseen
//	parts.go       says where its time went
//	outage.go      the answer, and what may be claimed of it
package downtime

import (
	"time"
)

// Tolerance is how far apart two bounds may be, and count as one figure. Times are whole seconds.
const Tolerance = 2 * time.Second

// Outage is how a workload that lost a Ready pod in a reboot got through it. It may never have been down.
type Outage struct {
	Namespace, Workload string
	// ReadyBefore is how many Ready pods it surely had, and ReadyNow how many its spans end with.
	ReadyBefore, ReadyNow int
	// LostOnNode is how many of its Ready pods the node took with it.
	LostOnNode int
	// Back is when it surely had as many as before. It is zero if nothing shows that.
	Back time.Time
	// Steps begin with its first loss. The last is where it is no longer followed. There are none if it is NoLongerWanted.
	Steps          []Step
	NoLongerWanted bool
	// Doubt is why its bounds are apart, if they are.
	Doubt Doubt
	Parts
}

// Doubt is something that can hide whether a pod was Ready.
type Doubt string

// The doubts.
const (
	EndNotSeen      Doubt = "end-not-seen"
	NotWatched      Doubt = "not-watched"
	NotAccountedFor Doubt = "not-accounted-for"
)

// Bounds are the least and the most time for which a workload had no Ready pod.
type Bounds struct{ Least, Most time.Duration }

// AreApart is false of what counts as one figure.
func (b Bounds) AreApart() bool { return b.Most-b.Least > Tolerance }

// WasDown is true only if that is sure.
func (b Bounds) WasDown() bool { return b.Least > 0 }

// Down is the time for which it had no Ready pod. Unlike TotalDown it allocates nothing, since tables are sorted by it.
func (o Outage) Down() (down Bounds) {
	for i := 1; i < len(o.Steps); i++ {
		step := o.Steps[i-1]
		lasted := o.Steps[i].At.Sub(step.At)
		if surelyDown(step) {
			down.Least += lasted
		}
		if possiblyDown(step) {
			down.Most += lasted
		}
	}
	return down
}

// TotalDown is for one workload's outages. What two reboots share counts once.
func TotalDown(outages []Outage) Bounds {
	var least, most intervals
	for _, o := range outages {
		least = append(least, o.timesWhen(surelyDown)...)
		most = append(most, o.timesWhen(possiblyDown)...)
	}
	return Bounds{Least: least.merged().length(), Most: most.merged().length()}
}

// Longest has the longest of each bound, among the outages of any workloads.
func Longest(outages []Outage) (longest Bounds) {
	for _, o := range outages {
		down := o.Down()
		longest = Bounds{Least: max(longest.Least, down.Least), Most: max(longest.Most, down.Most)}
	}
	return longest
}

func surelyDown(s Step) bool   { return s.Possibly == 0 }
func possiblyDown(s Step) bool { return s.Ready == 0 }

func (o Outage) timesWhen(holds func(Step) bool) (times intervals) {
	for i := 1; i < len(o.Steps); i++ {
		if holds(o.Steps[i-1]) {
			times = append(times, interval{o.Steps[i-1].At, o.Steps[i].At})
		}
	}
	return times.merged()
}

// Until is when it was back, or was no longer followed. It is for an outage that has a figure.
func (o Outage) Until() time.Time { return o.Steps[len(o.Steps)-1].At }

func (o Outage) followed() interval { return interval{o.Steps[0].At, o.Until()} }

// HasFigure is false of the zero Outage too.
func (o Outage) HasFigure() bool { return len(o.Steps) > 0 }

// MayStillBeDown is true if no pod of it was known to be Ready when it was no longer followed.
func (o Outage) MayStillBeDown() bool { return o.HasFigure() && possiblyDown(o.Steps[len(o.Steps)-1]) }

// FewestReady is how far it surely fell.
func (o Outage) FewestReady() int {
	fewest := o.ReadyBefore
	for _, step := range o.Steps {
		fewest = min(fewest, step.Possibly)
	}
	return fewest
}

// FellBelowHalf is true of a quorum that surely was lost, whether or not the workload was down.
func (o Outage) FellBelowHalf() bool { return 2*o.FewestReady() < o.ReadyBefore }

// During has the fewest pods that each count had, at any moment from one time until just before another.
func (o Outage) During(from, to time.Time) Step {
	fewest := Step{Ready: o.ReadyBefore, Possibly: o.ReadyBefore}
	for _, step := range o.Steps {
		switch {
		case !step.At.After(from):
			fewest = step
		case step.At.Before(to):
			fewest.Ready = min(fewest.Ready, step.Ready)
			fewest.Possibly = min(fewest.Possibly, step.Possibly)
		}
	}
	return fewest
}
