package judge

import (
	"cmp"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// maxMessages is the bytes, as written, of all of a record's termination messages but the culprit's.
const maxMessages = 16 << 10

// endedRun is the run of a container that an end is about. Its zero value means that no run is known.
type endedRun struct {
	*nodewatch.Run
	number int32
}

func endedRunOf(r *run) endedRun {
	if r == nil {
		return endedRun{}
	}
	return endedRun{r.Run, r.number}
}

// Record writes an end out. It has no time and no node's name yet.
func (e *End) Record() *record.Pod {
	pod := e.Note.Pod
	r := &record.Pod{
		Header:       record.Header{Msg: record.PodEnded, BootID: e.BootID},
		Identity:     pod.Identity,
		Seen:         e.Seen,
		Drained:      e.Drained,
		Earlier:      e.Earlier,
		Phase:        "Running",
		Outcome:      e.Outcome,
		GraceSeconds: pod.Grace,
		Limit:        e.Limit,
		DrainSeconds: e.drainSeconds,
		Critical:     pod.Critical,
		LeftOut:      e.Note.LeftOut,
	}
	if e.Final {
		r.Phase = string(pod.Phase)
		r.Cause = e.cause()
		r.StatusReason = pod.Reason
		r.StatusMessage = pod.Message
	}
	if e.timed {
		r.StopSeconds = new(e.stopSeconds)
	}
	r.StartedAt, r.FinishedAt = e.times()
	hasACulprit := e.Outcome != record.Clean && e.Outcome != record.NeverStarted
	if hasACulprit && len(pod.Containers) > 0 {
		r.Container = pod.Containers[e.culprit].Name
	}
	// A lost pod's text says nothing of the crash, and a node's worth of it would push earlier reboots out of the journal.
	keepsText := !e.Note.NoText && e.Outcome != record.Lost
	r.WantsLastLines = hasACulprit && keepsText
	r.Containers = e.containers(r.Container, keepsText)
	return r
}

func (e *End) cause() policy.Cause {
	if e.Seen == record.NodeBack {
		return cmp.Or(e.Note.Pod.Cause, policy.Unmarked)
	}
	return cmp.Or(e.Note.Pod.Cause, policy.Other)
}

// times are when the last of its app containers started, and when the last ended, as its status has them.
func (e *End) times() (startedAt, finishedAt string) {
	var start, end int64
	for i, r := range e.runs {
		if r.Run != nil && e.Note.Pod.Containers[i].Role == nodewatch.App {
			start = max(start, r.Start)
			end = max(end, r.End)
		}
	}
	if e.Final {
		end = cmp.Or(end, e.Note.Pod.MarkedAt, e.Note.Pod.RefusedAt)
	}
	return stamp(start), stamp(end)
}

func stamp(seconds int64) string {
	if seconds == 0 {
		return ""
	}
	return record.Time(seconds).Format(time.RFC3339)
}

func (e *End) containers(culprit string, keepsText bool) []record.Container {
	all := make([]record.Container, len(e.runs))
	room := maxMessages
	for i, r := range e.runs {
		c := e.container(&e.Note.Pod.Containers[i], r)
		switch {
		case !keepsText || !r.HasEnd():
			c.Message = ""
		case c.Name == culprit:
			c.Message = r.Message
		default:
			message, size := printable.JSONTail(r.Message, room)
			c.Message = message
			room -= size
		}
		all[i] = c
	}
	return all
}

func (e *End) container(shown *nodewatch.Container, r endedRun) record.Container {
	c := record.Container{Name: shown.Name, Image: shown.Image, PreStop: shown.PreStop, Restarts: r.number}
	switch {
	case r.HasEnd():
		c.ExitCode = new(r.Code)
		c.Reason = r.Reason
	case e.Final && shown.Now.MadeUp():
		c.Reason = nodewatch.StatusUnknown
	case e.Final:
		c.Reason = shown.Waiting
	}
	switch {
	case e.Final:
		c.Restarts = shown.Restarts
	case r.Run == nil:
		c.LogOfRun = new(int32(-1))
	default:
		c.LogOfRun = new(r.number)
	}
	return c
}
