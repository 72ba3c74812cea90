// Package report tells how each reboot went, from journals and from agents' logs. Its steps come in a row:
//
//	fetch.go, files.go   get the text, from the agents or from saved files
//	parse.go             turns text into records, which sources.go collects
//	live.go              adds what the cluster shows now
//	join.go              has package group sort them into periods, and picks what is shown
//	words.go             says what a reboot or a pod came to
//	table.go, details.go, outages.go, summary.go, json.go   print it
package report

import (
	"slices"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// History is what is shown.
type History struct {
	Filter Filter
	// Width is the terminal's, or 0 for none.
	Width int

	// Periods are those that the filter picks, oldest first.
	Periods []*group.Period
	NotRead []NotRead
	// Notes are what a reader should know of the sources.
	Notes []string

	anyRecords bool
	incomplete int                      // the reboots of the chosen time and nodes that may lack pods, shown or not
	latest     map[string]*group.Period // each node's last reboot, or the shutdown that it is in

	// These come from the live cluster.
	notReady  []NotReady
	downNodes []DownNode
	harmless  map[workload.Key][]int32 // the exit codes that the config lists now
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

// HasOutage is true if a workload is shown that was down.
func (h *History) HasOutage() bool {
	return slices.ContainsFunc(h.Periods, func(p *group.Period) bool { return len(wentDown(p)) > 0 })
}

// HasNotReady is true if a workload is shown that is short of Ready pods now.
func (h *History) HasNotReady() bool { return len(h.notReady) > 0 }

func isUnclean(l *record.Pod) bool { return l.Outcome.Unclean() }

func keyOf(l *record.Pod) workload.Key { return workload.KeyOf(&l.Identity) }

func keyOfOutage(o downtime.Outage) workload.Key {
	return workload.Key{Namespace: o.Namespace, Workload: o.Workload}
}
