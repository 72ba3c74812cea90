// Package report tells how each reboot went, from journals and from agents' logs. Its steps come in a row:
//
//	fetch.go, files.go   get the text, from the agents or from saved files
//	parse.go             turns text into records, which sources.go collects; saved.go does the same for its own JSON
//	live.go, notready.go   add what the cluster shows now
//	join.go              has package group sort them into periods, and picks what is shown
//	failon.go            says whether that fails a check
//	words.go             says what a reboot or a pod came to
//	table.go, details.go, outages.go, summary.go, tally.go, swept.go, json.go   print it
package report

import (
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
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
	// These are true if nothing is on record of the namespace or the node that the filter names, as after a slip of the finger.
	unknownNamespace, unknownNode bool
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

// Passes is false if the command is to exit 1 whatever --fail-on says: something was not read, or the name that was asked for is not there.
func (h *History) Passes() bool {
	nameNotFound := h.Filter.Name != "" && len(h.Periods) == 0
	return h.Complete() && !nameNotFound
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

func isUnclean(l *record.Pod) bool { return l.Outcome.Unclean() }

func keyOf(l *record.Pod) workload.Key { return workload.KeyOf(&l.Identity) }

func keyOfOutage(o downtime.Outage) workload.Key {
	return workload.Key{Namespace: o.Namespace, Workload: o.Workload}
}
