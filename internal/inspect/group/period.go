// Package group sorts records, from any sources and in any order, into periods. How a pod ended, and in which boot, is in its record.
// This package decides what takes more than one record to know: whether a drain or a shutdown was called off, which of two records of one
// end stands, and whether lines are lost. Where no judge has said how a node went down, as with no journal or in formats 1 to 3,
// it works that out too. It may also correct when the node was back. It does no I/O and reads no clock.
//
//	records.go   holds what has been read
//	outline.go   holds little of a pod that is not wanted
//	boots.go     makes the periods of one node
//	reboot.go    describes the reboot that led to one boot
//	pods.go      puts each end in one of them
//	spans.go     gathers one node's spans for package downtime, and packed.go holds them
//	measure.go   gives each reboot its outages
//	deletes.go   says which of them nodesweep deleted
//	numbers.go   finds the lines that a journal has lost
//	earlier.go   fills in what no judge has said, as in formats 1 to 3
package group

import (
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
)

// When places some pods' ends around one boot.
type When uint8

// In the order of time.
const (
	Earlier When = iota // in a reboot that led to an earlier boot
	Reboot              // in the reboot that led to this boot
	Up                  // while the node was up
	Down                // in a shutdown after which no boot is known
)

// Period is a reboot, or pods that ended in none that is known.
type Period struct {
	When When
	// Reboot has the node and the boot ID of any period. The rest of it is only a Reboot's.
	record.Reboot
	// At is its place in time, as well as that is known.
	At time.Time
	// Pods has each once, in the order in which they were first seen.
	Pods []*record.Pod

	Drained bool
	// Missing is how many pods' records are known to be lost.
	Missing int
	// Measured is false where there are no spans, so that a lack of Outages says nothing.
	Measured bool
	Outages  []downtime.Outage
}

// AllClean is true only if every pod's end is known, and was clean.
func (p *Period) AllClean() bool {
	notClean := func(pod *record.Pod) bool { return pod.Outcome != record.Clean }
	return p.When == Reboot && p.Gap == "" && !slices.ContainsFunc(p.Pods, notClean)
}

// OutageOf is a workload's outage, if the workload lost a Ready pod.
func (p *Period) OutageOf(namespace, workload string) (_ downtime.Outage, found bool) {
	for _, o := range p.Outages {
		if o.Namespace == namespace && o.Workload == workload {
			return o, true
		}
	}
	return downtime.Outage{}, false
}

func (p *Period) window(now time.Time) downtime.Window {
	w := downtime.Window{Node: p.Node, BootID: p.PreviousBootID, Began: p.Began, BackAt: p.At.Truncate(time.Second), Until: now}
	w.Unwatched = p.Gap != ""
	w.Crashed = p.Kind == record.Crash
	if p.Kind == record.Graceful && !p.DownAtUncertain {
		w.ShutdownAt = p.DownAt
	}
	return w
}
