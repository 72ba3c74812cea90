package nodewatch

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// Any clock that tells the date can jump, and an agent can reconnect to a server that has another. A stopwatch cannot.

// sighting is a moment by the agent's stopwatch, and by the server's clock as that read then. Its zero value is none.
// It is small, since each dead pod has two.
type sighting struct {
	onStopwatch time.Duration
	unixMilli   int64
}

func (v *View) sightNow() sighting {
	return sighting{onStopwatch: time.Since(v.started), unixMilli: v.options.Now().UnixMilli()}
}

func (s sighting) isSet() bool { return s != sighting{} }

// jumpUntil is how much further than the stopwatch the server's clock has gone, between this sighting and a later one.
func (s sighting) jumpUntil(now sighting) time.Duration {
	if !s.isSet() {
		return 0
	}
	return s.redated(now).Sub(time.UnixMilli(s.unixMilli))
}

// redated is its time by the server's clock as that reads now, or zero.
func (s sighting) redated(now sighting) time.Time {
	if !s.isSet() {
		return time.Time{}
	}
	return time.UnixMilli(now.unixMilli).Add(s.onStopwatch - now.onStopwatch).UTC()
}

// sightings are when a terminated pod was last seen running, if it ever was, and first seen to have ended.
type sightings struct{ running, ended sighting }

// sightingsOf takes a pod's last version, or nil, and its new one.
func (v *View) sightingsOf(was, pod *Pod) sightings {
	switch {
	case !pod.Terminated():
		return sightings{}
	case was != nil && was.Terminated():
		return was.sightings
	}
	seen := sightings{ended: v.sightNow()}
	if was != nil && was.hasRun() {
		seen.running = cmp.Or(v.podsCut, seen.ended)
	}
	return seen
}

func (p *Pod) hasRun() bool { return p.Phase == string(corev1.PodRunning) || p.State.AdmittedAt != 0 }

// ForTheRule is one of the view's pods, with what the agent's own clocks say of it now.
func (v *View) ForTheRule(pod *Pod) *Pod {
	now := v.sightNow()
	seen := pod.sightings
	overTheMachine := v.options.Now().Sub(v.options.Wall())
	timed := *pod
	timed.Seen = policy.Seen{
		Running: seen.running.redated(now),
		Ended:   seen.ended.redated(now),
		Lead:    max(overTheMachine, seen.running.jumpUntil(now), seen.ended.jumpUntil(now)),
	}
	return &timed
}
