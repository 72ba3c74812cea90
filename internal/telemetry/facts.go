package telemetry

import (
	"slices"
	"sync"

	"github.com/nodesweep/nodesweep/internal/record"
)

// maxFacts of each kind is several for each pod that a node runs.
const maxFacts = 1500

// Facts are the newest of those that bear on a node's last reboot. Each kind has its own room, so that no flood pushes out another kind.
type Facts struct {
	mu sync.Mutex
	// A pod that failed while the node was up is kept, since its first record is what clears the next reboot of it.
	ofNode, ofReboots, failedWhileUp []*record.Line
}

// Add is true if it kept the fact.
func (f *Facts) Add(fact record.Line) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case fact.Blip || fact.Span != nil || fact.Outcome == record.NeverStarted:
		return false
	case fact.Pods() == 0:
		f.ofNode = keepNewest(f.ofNode, &fact)
	case fact.OfAReboot():
		f.ofReboots = keepNewest(f.ofReboots, withoutText(fact))
	case fact.Outcome != record.Clean:
		f.failedWhileUp = keepNewest(f.failedWhileUp, withoutText(fact))
	default:
		return false
	}
	return true
}

func (f *Facts) all() []*record.Line {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Concat(f.ofNode, f.ofReboots, f.failedWhileUp)
}

func keepNewest(facts []*record.Line, fact *record.Line) []*record.Line {
	if len(facts) == maxFacts {
		facts = slices.Delete(facts, 0, 1)
	}
	return append(facts, fact)
}

// withoutText leaves out all that an application wrote, so that none of it can reach an Event or a metric.
func withoutText(fact record.Line) *record.Line {
	var containers []record.Container
	for _, c := range fact.Containers {
		containers = append(containers, record.Container{Name: c.Name, ExitCode: c.ExitCode})
	}
	fact.Containers = containers
	fact.StatusMessage = ""
	return &fact
}
