package record

import (
	"cmp"
	"time"

	"github.com/nodesweep/nodesweep/internal/decode"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// This file turns each line of formats 1 to 3 into today's record. What a line has said of a pod stays.

// These files are read, and never written.
const (
	Format1Floods  = "never-started.jsonl"
	Format3Alive   = "alive.json"
	Format3Running = "running.json"
)

// HasSpans is false of a line from an agent that kept none.
func (h *Header) HasSpans() bool { return h.V >= 3 }

// Fold is in a line of format 1 that stands for Count pods like its record. Folded names the newest of them.
type Fold struct {
	Count  int  `json:"count,omitempty"`
	Folded []ID `json:"folded,omitempty"`
}

func (r *Pod) upgrade() {
	if r.V == 1 && r.Outcome != Clean && r.Outcome != NeverStarted {
		r.findCulprit()
	}
	namedByItsJob := r.OfJob() && r.Workload == "Job/"+r.OwnerName
	if (r.V == 1 || r.V == 2) && namedByItsJob {
		r.Workload = cmp.Or(nodewatch.CronJobOf(r.OwnerName, r.TS), r.Workload)
	}
}

// findCulprit is for format 1, which does not name the container that gave the outcome, and has the exit codes that the kubelet made up.
func (r *Pod) findCulprit() {
	for i := range r.Containers {
		c := &r.Containers[i]
		if c.Reason == nodewatch.StatusUnknown {
			c.ExitCode = nil
		}
		if r.Container == "" && c.outcomeInFormat1() == r.Outcome {
			r.Container = c.Name
		}
	}
}

func (c *Container) outcomeInFormat1() Outcome {
	switch {
	case c.Reason == "OOMKilled":
		return OOMKilled
	case c.ExitCode == nil:
		return Unknown
	case *c.ExitCode == SIGKILL:
		return Killed
	case *c.ExitCode == 0 || *c.ExitCode == SIGTERM:
		return Clean
	}
	return Failed
}

// upgrade is for formats 2 and 3, whose line has what the last agent said as it ended, and no kind.
func (r *Reboot) upgrade(object []byte) error {
	var last struct {
		Since, LastAlive                    time.Time
		ShuttingDown, AgentStopped, Watched bool
		Expected                            []ID
	}
	if err := decode.JSON(object, &last); err != nil {
		return err
	}
	r.Kind = UnknownKind
	r.OfEarlierFormat = true
	r.DownAt = last.LastAlive
	r.DownAtUncertain = !last.LastAlive.IsZero()
	r.Ended = len(last.Expected)
	switch {
	case last.LastAlive.IsZero():
		r.Gap = NoJournal
		return nil
	case last.ShuttingDown:
		r.Kind = Graceful
		r.DownAt = cmp.Or(last.Since, last.LastAlive)
		r.DownAtUncertain = last.Since.IsZero()
	case !last.AgentStopped:
		r.Kind = Crash
	}
	if !last.Watched || r.Kind == UnknownKind {
		r.Gap = NoAgent
	}
	return nil
}

// upgrade is for the sign of life of format 3, which lists the running pods with their open spans.
func (h *Heartbeat) upgrade(object []byte) error {
	var sign struct {
		Running []struct {
			nodewatch.Identity
			ReadyFrom int64
		}
		SkewSeconds         int64
		CutOffAt            time.Time
		AgentStopped, Blind bool
		Brief               bool
	}
	if err := decode.JSON(object, &sign); err != nil {
		return err
	}
	switch {
	case !sign.CutOffAt.IsZero():
		h.WatchedUntil = sign.CutOffAt
	case sign.Brief && sign.Blind: // It could not write, and does not say since when.
		h.WatchedUntil = Time(1)
	case sign.AgentStopped:
		h.WatchedUntil = h.TS
	}
	for _, pod := range sign.Running {
		if pod.ReadyFrom != 0 {
			span := &Span{Header: h.Header}
			span.Msg = PodWasReady
			span.Stretch = Stretch{Namespace: pod.Namespace, Workload: pod.Workload, Pod: IDOf(pod.UID), From: Time(pod.ReadyFrom + sign.SkewSeconds)}
			h.Open = append(h.Open, span)
		}
	}
	return nil
}
