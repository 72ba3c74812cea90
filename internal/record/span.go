package record

import (
	"slices"
	"time"
)

// The messages of the lines that have a Span. Only the journal holds them.
const (
	// PodWasReady has the boot ID under which the pod was Ready.
	PodWasReady = "pod was ready"
	// NotWatched is a time in which a pod may have been Ready with no span to show it. It is of one workload, or with none, of all.
	NotWatched = "pods were not watched"
)

// Span is some time on one node, by the server's clock.
type Span struct {
	Namespace string    `json:"namespace,omitempty"`
	Workload  string    `json:"workload,omitempty"`
	Pod       ID        `json:"pod,omitempty"`
	From      time.Time `json:"from,omitzero"`
	To        time.Time `json:"to,omitzero"`
	// EndUnseen says that To is only when the pod was last seen Ready.
	EndUnseen bool `json:"endUnseen,omitempty"`
	// UntilDown says that the pod was still Ready at the last that was seen of its boot.
	UntilDown bool `json:"untilDown,omitempty"`
	// First marks the NotWatched with which a node's spans begin. Without it, earlier ones have been pushed out.
	First bool `json:"first,omitempty"`
}

// CanBeDown is false of the pods that go down with their node by design, and so have no outage.
func (p *Pod) CanBeDown() bool {
	ofItsNode := p.Owner.Kind == "DaemonSet" || p.Mirror
	return p.Owner.Kind != "" && !ofItsNode && !p.RunsOnce
}

// ReadyFrom is since when a watched pod has been Ready, by the node's clock, or 0 if it is not. Whatever
// its condition says, it is not once it is being deleted, or a process of it has ended or dates from before the boot.
func (p *Pod) ReadyFrom(boot time.Time) int64 {
	if p.readyAt == 0 || p.Deleting || p.Terminated() {
		return 0
	}
	from := p.readyAt
	for _, c := range p.live {
		if c.role != app {
			continue
		}
		if c.state.Waiting != nil || c.state.Terminated != nil {
			return 0
		}
		if c.state.Running == nil {
			continue
		}
		startedAt := unix(c.state.Running.StartedAt)
		if startedAt < boot.Unix() {
			return 0
		}
		from = max(from, startedAt)
	}
	return from
}

// LastStart is the latest start of an app container that the pod shows, or 0.
func (p *Pod) LastStart() (last int64) {
	for _, r := range p.knownRuns() {
		if r.role == app {
			last = max(last, r.StartedAt)
		}
	}
	return last
}

// FirstExit is when the first of the app containers that ran at some time exited, or 0 if no such end is reported.
func (p *Pod) FirstExit(runningAt int64) (first int64) {
	for _, r := range p.knownRuns() {
		exited := r.role == app && r.Exited && !r.lostWithMachine()
		ranThen := r.StartedAt <= runningAt && runningAt <= r.EndedAt
		soonest := first == 0 || r.EndedAt < first
		if exited && ranThen && soonest {
			first = r.EndedAt
		}
	}
	return first
}

// MayHaveBeenReady is true if a pod shows that it has run since a time, and has stopped being Ready or restarted since then.
func (p *Pod) MayHaveBeenReady(since time.Time) bool {
	return slices.ContainsFunc(p.knownRuns(), func(r Run) bool {
		ranSince := r.role == app && r.StartedAt >= since.Unix()
		becameUnready := p.Deleting || p.UnreadyAt > r.StartedAt+secondsOfDoubt
		return ranSince && (r.Exited || becameUnready)
	})
}
