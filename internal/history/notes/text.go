package notes

import (
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// This file keeps out the text that the config bars. The config can change while a note or a record is held,
// as when somebody finds a leak, so the bar is asked for again before each write.

// Bar is what the config keeps out of a pod's notes and records.
type Bar struct {
	// LeftOut is true outside the config's namespaces or selector.
	LeftOut bool `json:"leftOut,omitempty"`
	// NoText is true if nothing that the application wrote may be kept.
	NoText bool `json:"noText,omitempty"`
}

// BarOn is what the config keeps out of this pod's notes and records.
func (c *Config) BarOn(pod *nodewatch.Pod) Bar {
	leftOut := c.Policy.LeavesOut(&pod.Pod)
	return Bar{LeftOut: leftOut, NoText: c.NoText || leftOut}
}

// BarOnGone is for a pod of which only a note is left. A selector that is new since then may leave it out.
func (c *Config) BarOnGone(n *Note) Bar {
	leftOut := !c.Policy.Namespaces.Allow(n.Pod.Namespace)
	mayBeLeftOut := c.selector() != "" && c.selector() != n.Selector
	return Bar{LeftOut: leftOut, NoText: c.NoText || leftOut || mayBeLeftOut}
}

func (c *Config) selector() string {
	if c.Policy.Selector == nil {
		return ""
	}
	return c.Policy.Selector.String()
}

func (b Bar) and(other Bar) Bar {
	return Bar{LeftOut: b.LeftOut || other.LeftOut, NoText: b.NoText || other.NoText}
}

// OnNote returns the pod's note itself if that obeys the bar, and otherwise a copy that does.
func (b Bar) OnNote(n *Note) *Note {
	both := b.and(n.Bar)
	if both == n.Bar {
		return n
	}
	barred := *n
	barred.Bar = both
	barred.Pod = withoutText(*n.Pod)
	if both.LeftOut {
		barred.Pod.Message = ""
	}
	return &barred
}

func withoutText(pod nodewatch.State) *nodewatch.State {
	silenced := func(r *nodewatch.Run) *nodewatch.Run {
		if r == nil {
			return nil
		}
		silent := *r
		silent.Message = ""
		return &silent
	}
	pod.Containers = slices.Clone(pod.Containers)
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.Now = silenced(c.Now)
		c.Last = silenced(c.Last)
	}
	return &pod
}

// OnRecord returns a copy that obeys the bar.
func (b Bar) OnRecord(r record.Pod) *record.Pod {
	if b.LeftOut {
		r.LeftOut = true
		r.StatusMessage = ""
	}
	if b.NoText {
		r.WantsLastLines = false
		r.Containers = slices.Clone(r.Containers)
		for i := range r.Containers {
			r.Containers[i].Message = ""
		}
	}
	return &r
}

// hasText is true of a pod's note that has a message of any kind.
func (n *Note) hasText() bool {
	says := func(r *nodewatch.Run) bool { return r != nil && r.Message != "" }
	hasAMessage := func(c nodewatch.Container) bool { return says(c.Now) || says(c.Last) }
	return n.Pod != nil && (n.Pod.Message != "" || slices.ContainsFunc(n.Pod.Containers, hasAMessage))
}

// TakeOutText applies each pod's bar to the notes that are held. That is the only change that a note ever gets.
func (b *book) TakeOutText(barOn func(*Note) Bar) {
	var changed []*Note       // A copy, since the notes that are being saved must not change.
	later := map[string]Bar{} // by UID. A pod may have been relabelled just before it went.
	for i, n := range slices.Backward(b.all) {
		if n.Pod != nil && n.NoText {
			later[n.Pod.UID] = n.Bar
		}
		if !n.hasText() {
			continue
		}
		barred := barOn(n).and(later[n.Pod.UID]).OnNote(n)
		if barred == n {
			continue
		}
		if changed == nil {
			changed = slices.Clone(b.all)
		}
		changed[i] = barred
		if b.pods[n.Pod.UID] == n {
			b.pods[n.Pod.UID] = barred
		}
	}
	if changed != nil {
		b.all = changed
		b.edition++
	}
}
