package record

import (
	"slices"
	"time"
)

// SignOfLifeEvery bounds the writes of a node at rest, which may run on an SD card.
const SignOfLifeEvery = time.Minute

// Running is a pod that had not ended, as a sign of life has it. Its times are Unix seconds by the node's clock.
type Running struct {
	Identity
	// Containers are its first app containers, and Runs has one for each.
	Containers []string   `json:"containers"`
	Runs       []KnownRun `json:"runs,omitempty"`
	Pending    bool       `json:"pending,omitempty"` // It had yet to start.
	Drained    bool       `json:"drained,omitempty"`
	// ReadyFrom is the start of its open span, or 0.
	ReadyFrom int64 `json:"readyFrom,omitempty"`
}

// KnownRun is where a container stood.
type KnownRun struct {
	// From is the start of its latest run. The end of a run that started earlier says nothing of the next reboot.
	From int64 `json:"from"`
	// Failing is true if that run had ended in an error, with nothing stopping it.
	Failing bool `json:"failing,omitempty"`
}

// wasFailing is true if none of its containers was running.
func (r *Running) wasFailing() bool {
	anyRan := slices.ContainsFunc(r.Runs, func(run KnownRun) bool { return !run.Failing })
	return len(r.Runs) > 0 && !anyRan
}

// Briefly is the part of a sign of life that fits in one sector of a disk.
func (l *Line) Briefly() Line {
	return Line{TS: l.TS, Msg: l.Msg, Record: l.Record, Change: Change{Brief: true, AgentStopped: l.AgentStopped}}
}

// Unsaved is the brief form of a sign of life whose whole could not be written.
func (l *Line) Unsaved() Line {
	brief := l.Briefly()
	brief.Blind = true
	return brief
}

// AmendedBy returns a whole sign of life with what a brief one adds.
func (l *Line) AmendedBy(brief *Line) Line {
	whole := *l
	if !brief.TS.After(whole.TS) {
		return whole
	}
	sameBoot := brief.BootID == whole.BootID
	if brief.Blind || !sameBoot {
		whole.Blind = true
		whole.CutOffAt = whole.LastLooked()
	}
	if !sameBoot {
		whole.AgentStopped = true // Its own last word has been overwritten, so it is no evidence of a crash.
		return whole
	}
	whole.TS = brief.TS
	whole.AgentStopped = brief.AgentStopped
	return whole
}

// LastLooked is the time as at which a sign of life shows the pods.
func (l *Line) LastLooked() time.Time {
	if l.CutOffAt.IsZero() {
		return l.TS
	}
	return l.CutOffAt
}

// SignOfLife is the last that an agent wrote of its node. Its zero value is none.
type SignOfLife struct {
	Line
	running  map[string]*Running // by UID
	expected map[ID]bool
}

// NewSignOfLife takes a NodeAlive line, or a zero one.
func NewSignOfLife(line Line) SignOfLife {
	s := SignOfLife{Line: line, running: map[string]*Running{}, expected: map[ID]bool{}}
	for i := range line.Running {
		s.running[line.Running[i].UID] = &line.Running[i]
	}
	for _, id := range line.Expected {
		s.expected[id] = true
	}
	return s
}

// Pod is nil for one that it does not list.
func (s *SignOfLife) Pod(uid string) *Running { return s.running[uid] }

// Watched is true if, as far as it can say itself, its agent was watching and able to write until the node went down.
func (s *SignOfLife) Watched() bool {
	cutOff := !s.CutOffAt.IsZero()
	switch {
	case s.BootID == "" || s.Blind:
		return false
	case s.ShuttingDown:
		// No pod starts in a shutdown, so the list that was true at its start stays so.
		return !cutOff || !s.CutOffAt.Before(s.Since)
	}
	return !cutOff && !s.AgentStopped
}

// sawAStop is false if nothing had told the node or the agent to stop, as before a crash.
func (s *SignOfLife) sawAStop() bool { return s.ShuttingDown || s.AgentStopped }

// ServerTime converts one of its pods' times.
func (s *SignOfLife) ServerTime(byNode int64) time.Time {
	return time.Unix(byNode+s.SkewSeconds, 0).UTC()
}
