// Package reboot turns facts, in any order, into reboots and their outages. It alone decides which reboot a pod belongs
// to, and what kind that was. It does no I/O and reads no clock.
package reboot

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// Kind is how a node went down. Each but Unknown needs evidence.
type Kind string

// The kinds.
const (
	Graceful Kind = "graceful"
	Crash    Kind = "crash"
	Unknown  Kind = "unknown"
)

// When places some pods' ends around one boot.
type When uint8

// In the order of time.
const (
	Earlier When = iota // in some reboot before the one that led to this boot
	Reboot              // in that one
	Up                  // while the node was up
	Down                // in a shutdown after which no boot is known
)

// Gap is why pods of a reboot may be missing. Its zero value is that none are.
type Gap string

// The gaps.
const (
	NoJournal Gap = "no-journal" // or one of an earlier format, or begun since
	NoAgent   Gap = "no-agent"   // none was there when the node went down
	Missed    Gap = "missed"     // the node went on after the last sign of life, so a pod or a boot was missed
	Dropped   Gap = "dropped"    // some records are not among the facts
)

// Period is a reboot, or pods that ended in none that is known.
type Period struct {
	When         When
	Node, BootID string
	// At is its place in time, as well as that is known.
	At time.Time
	// Pods has each once, in the order in which they were first seen.
	Pods []*record.Line

	// Of a Reboot. The times are zero where they are not known.
	PreviousBootID string
	Kind           Kind
	Drained        bool
	DownAt, BackAt time.Time
	// DownAtUncertain says that DownAt is only the last sign of life.
	DownAtUncertain bool
	Gap             Gap
	Missing         int // records that were dropped
	// Measured is false where there are no spans, so that a lack of Outages says nothing.
	Measured bool
	Outages  []Outage

	began time.Time // its drain, or else its shutdown
}

// AllClean is true only if every pod's end is known, and was clean.
func (p *Period) AllClean() bool {
	if p.When != Reboot || p.Gap != "" {
		return false
	}
	for _, l := range p.Pods {
		if l.Outcome != record.Clean {
			return false
		}
	}
	return true
}

// Of returns every period, oldest first. It changes no fact.
func Of(lines []*record.Line) []*Period {
	var facts Facts
	for _, l := range lines {
		facts.Add(l)
	}
	return facts.Periods(nil, time.Time{})
}

// ofNode takes one node's facts, and the pods that had ended before those begin.
func ofNode(name string, facts []*record.Line, settled podSet) (periods []*Period) {
	slices.SortFunc(facts, compare)
	boots := bootsOf(facts, settled)
	placePods(boots, facts, settled)
	for _, b := range boots.all {
		periods = append(periods, b.periods(name)...)
	}
	return periods
}

func oldestFirst(periods []*Period) []*Period {
	slices.SortStableFunc(periods, func(a, b *Period) int { return a.At.Compare(b.At) })
	return periods
}

// compare is a total order, so that the order in which facts come makes no difference.
func compare(a, b *record.Line) int {
	order := cmp.Or(
		a.TS.Compare(b.TS),
		cmp.Compare(a.UID, b.UID),
		cmp.Compare(a.Msg, b.Msg),
		cmp.Compare(a.V, b.V),
	)
	if order != 0 {
		return order
	}
	return bytes.Compare(record.Encode(a), record.Encode(b))
}

// periods returns those of one boot that have something to show.
func (b *boot) periods(node string) (periods []*Period) {
	b.setAsideEarlier()
	for when, pods := range b.pods {
		p := &Period{When: When(when), Node: node, BootID: b.id, Pods: pods}
		switch {
		case p.When == Reboot && b.followsReboot():
			b.describe(p)
		case p.When == Down && b.stillDown():
			p.At = cmp.Or(b.shutdown.Since, b.shutdown.TS)
		case len(pods) == 0:
			continue
		case p.When == Earlier:
			p.At = cmp.Or(b.backAt(), b.first)
		default:
			p.At = pods[0].TS
		}
		periods = append(periods, p)
	}
	return periods
}

// followsReboot needs evidence, since before the first boot on record there may have been no other.
func (b *boot) followsReboot() bool {
	if len(b.pods[Reboot]) > 0 || b.previous != nil {
		return true
	}
	return b.booted != nil && !b.booted.FirstBoot
}

// stillDown is true if the node began to shut down, and no later boot is known.
func (b *boot) stillDown() bool {
	return b.shutdown != nil && b.next == nil
}
