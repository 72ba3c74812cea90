package record

import "cmp"

// This file has all that is needed to read a journal of an earlier format.

// Format1Floods is format 1's file of the pods that never started. It is read, and never written.
const Format1Floods = "never-started.jsonl"

// upgrade works out what the line's format did not write. A pod's stored outcome stays.
func (l *Line) upgrade() {
	if l.V == 1 && l.Pods() > 0 {
		l.upgradeFormat1()
	}
	if l.V == 1 || l.V == 2 {
		l.upgradeFormat2()
	}
}

func (l *Line) upgradeFormat2() {
	switch {
	case l.Msg == NodeAlive:
		l.Blind = true // It leaves out the pods that were Terminating.
	case l.Msg == NodeBooted && l.AgentStopped && !l.ShuttingDown:
		l.Watched = false // It forgave an agent for leaving a few minutes early.
	case l.OwnerKind == "Job" && l.Workload == "Job/"+l.OwnerName:
		l.Workload = cmp.Or(cronJobOf(l.OwnerName, l.TS), l.Workload)
	}
}

// HasSpans is false of a line from an agent that kept none.
func (l *Line) HasSpans() bool { return l.V >= 3 }

func (l *Line) upgradeFormat1() {
	if l.Outcome == Clean || l.Outcome == NeverStarted {
		return
	}
	// Format 1 does not name the container that gave the outcome, and has the exit codes that the kubelet made up.
	for i := range l.Containers {
		c := &l.Containers[i]
		if c.Reason == StatusUnknown {
			c.ExitCode = nil
		}
		if l.Container == "" && c.outcomeInFormat1() == l.Outcome {
			l.Container = c.Name
		}
	}
}

func (c *Container) outcomeInFormat1() Outcome {
	switch {
	case c.Reason == "OOMKilled":
		return OOMKilled
	case c.ExitCode == nil:
		return Unknown
	case *c.ExitCode == sigkill:
		return Killed
	case *c.ExitCode == 0 || *c.ExitCode == sigterm:
		return Clean
	}
	return Failed
}

// Fold is in a line of format 1 that stands for Count pods like its record. Folded names the newest of them.
type Fold struct {
	Count  int  `json:"count,omitempty"`
	Folded []ID `json:"folded,omitempty"`
}

// Folds are the pods that folded lines name.
type Folds map[ID]bool

// FoldsOf finds them.
func FoldsOf(facts []*Line) Folds {
	f := Folds{}
	for _, l := range facts {
		for _, id := range l.Folded {
			f[id] = true
		}
	}
	return f
}

// Include is true of a pod's own line if a folded line counts that pod already.
func (f Folds) Include(l *Line) bool {
	if len(f) == 0 { // This saves hashing every UID of a flood.
		return false
	}
	ownLine := l.Outcome == NeverStarted && l.Count == 0
	return ownLine && f[IDOf(l.UID)]
}
