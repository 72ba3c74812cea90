// Package report tells how each reboot went, from journals and from agents' logs. Its steps come in a row:
//
//	fetch.go, files.go   get the text, from the agents or from saved files
//	parse.go             turns text into records, which sources.go collects; saved.go does the same for its own JSON
//	live.go, notready.go   add what the cluster shows now
//	join.go              has package group sort them into periods, and picks what is shown
//	words.go             says what a reboot or a pod came to
//	table.go, details.go, outages.go, summary.go, tally.go, swept.go, json.go   print it
package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// History is what is shown.
type History struct {
	Filter Filter
	// Width is the terminal's, or 0 for none.
	Width int

	// OutagesAreElsewhere is true if no spans were read, as the caller shows outages itself.
	OutagesAreElsewhere bool

	// Periods are those that the filter picks, oldest first.
	Periods []*group.Period
	NotRead []NotRead
	// Notes are what a reader should know of the sources.
	Notes []string

	anyRecords bool
	lacks      lacks
	// unrecorded are the times, within the chosen one, from which deletes are not on record. Only Swept asks for them.
	unrecorded []group.Unrecorded
	// fromJournalsOf are the nodes that were read, if that was from files.
	fromJournalsOf []string
	latest         map[string]*group.Period // each node's last reboot, or the shutdown that it is in

	// These come from the live cluster.
	// unread are the nodes whose spans are not to be had, shown or not.
	unread    []string
	notReady  []NotReady
	downNodes []DownNode
	harmless  map[workload.Key][]int32 // the exit codes that the config lists now
}

// lacks is what the chosen time and nodes cannot tell, whether or not a filter shows those reboots.
type lacks struct {
	// These count reboots.
	incomplete, dropped, notMeasured int
	noJournal                        []string
}

func (l *lacks) add(p *group.Period) {
	if p.Gap != "" {
		l.incomplete++
	}
	if p.Gap == record.Dropped {
		l.dropped++
	}
	if p.When == group.Reboot && !p.Measured {
		l.notMeasured++
	}
}

// NotRead is a node or a file whose part of the history is missing, or some of it.
type NotRead struct {
	Node  string `json:"node"`
	Error string `json:"error"`
}

// Complete is true if every source was read.
func (h *History) Complete() bool { return len(h.NotRead) == 0 }

// HasUnclean is true if an unclean pod is shown.
func (h *History) HasUnclean() bool {
	return slices.ContainsFunc(h.Periods, func(p *group.Period) bool { return slices.ContainsFunc(p.Pods, isUnclean) })
}

// HasCrash is true if a crash is shown.
func (h *History) HasCrash() bool {
	return slices.ContainsFunc(h.Periods, func(p *group.Period) bool { return p.Kind == record.Crash })
}

// LongestOutage is of the workloads that are shown.
func (h *History) LongestOutage() (longest time.Duration) {
	for o := range h.outages {
		longest = max(longest, o.Down())
	}
	return longest
}

func (h *History) outages(yield func(downtime.Outage) bool) {
	for _, p := range h.Periods {
		for _, o := range p.Outages {
			if !yield(o) {
				return
			}
		}
	}
}

// WhyOutagesAreNotKnown is nil if an outage would have shown.
func (h *History) WhyOutagesAreNotKnown() error {
	switch {
	case len(h.lacks.noJournal) > 0:
		return fmt.Errorf("downtime needs the journal, and there is none on %s", printable.Few(h.lacks.noJournal))
	case h.lacks.notMeasured > 0:
		return fmt.Errorf("downtime needs the journal, and none has the Ready times of %s; choose later ones with --since", printable.Count(h.lacks.notMeasured, "reboot"))
	case h.withNoFigure() > 0:
		return fmt.Errorf("the journal of %s cannot be read", printable.Few(h.unread))
	}
	return nil
}

// WhyUncleanPodsAreNotKnown is nil unless records have been lost.
func (h *History) WhyUncleanPodsAreNotKnown() error {
	if h.lacks.dropped > 0 {
		return fmt.Errorf("the journal has lost records of %s", printable.Count(h.lacks.dropped, "reboot"))
	}
	return nil
}

// HasNotReady is true if a workload is shown that is short of Ready pods now.
func (h *History) HasNotReady() bool { return len(h.notReady) > 0 }

func isUnclean(l *record.Pod) bool { return l.Outcome.Unclean() }

func keyOf(l *record.Pod) workload.Key { return workload.KeyOf(&l.Identity) }

func keyOfOutage(o downtime.Outage) workload.Key {
	return workload.Key{Namespace: o.Namespace, Workload: o.Workload}
}
