package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// floodGap is the longest pause between two deletes of one flood.
const floodGap = 5 * time.Minute

// sweptBlocks have a row for each pod that nodesweep deleted, and then what the rows cannot tell.
func (h *History) sweptBlocks() []block {
	var opening, closing block
	for _, n := range h.NotRead {
		opening = append(opening, []string{n.sentence()})
	}
	pods := h.sweptPods()
	if len(pods) == 0 {
		closing = line("No swept pod is on record.")
	}
	if slices.ContainsFunc(pods, func(r *record.Pod) bool { return r.Unconfirmed }) {
		closing = line("An unconfirmed delete has no answer on record, so its pod may have stayed.")
	}
	return []block{opening, sweptRows(pods), append(closing, h.unrecordedLines()...)}
}

// sweptPods has the newest last.
func (h *History) sweptPods() (pods []*record.Pod) {
	for _, p := range h.Periods {
		pods = append(pods, p.Pods...)
	}
	slices.SortFunc(pods, func(a, b *record.Pod) int { return cmp.Or(a.SweptAt.Compare(b.SweptAt), cmp.Compare(a.UID, b.UID)) })
	return pods
}

func sweptRows(pods []*record.Pod) block {
	if len(pods) == 0 {
		return nil
	}
	table := block{{"SWEPT", "NODE", "POD", "WORKLOAD", "CAUSE", "OUTCOME"}}
	floods := floodsOf(pods)
	for i, r := range pods {
		f := floods[i]
		shown := printable.Unfolded(f.pods)
		f.listed++
		if f.listed <= shown {
			when := r.SweptAt.Local().Format("2006-01-02 15:04")
			table = append(table, []string{when, r.Node, r.Namespace + "/" + r.Pod, r.Workload, string(r.Cause), sweptOutcome(r)})
		}
		if f.listed == shown && shown < f.pods {
			table = append(table, []string{fmt.Sprintf("  ... and %d more like these (-o json lists them)", f.pods-shown)})
		}
	}
	return table
}

// flood is pods that tell the same story, and went one after another. Most floods have one or two pods.
type flood struct {
	pods, listed int
	last         time.Time
}

// floodsOf has each pod's flood. It takes the pods in the order of their deletes.
func floodsOf(pods []*record.Pod) (floods []*flood) {
	type story struct {
		workload.Key
		node, outcome string
		cause         policy.Cause
	}
	latest := map[story]*flood{}
	for _, r := range pods {
		its := story{keyOf(r), r.Node, sweptOutcome(r), r.Cause}
		if latest[its] == nil || r.SweptAt.Sub(latest[its].last) > floodGap {
			latest[its] = &flood{}
		}
		latest[its].pods++
		latest[its].last = r.SweptAt
		floods = append(floods, latest[its])
	}
	return floods
}

func sweptOutcome(r *record.Pod) string {
	text := string(r.Outcome)
	if c := r.Culprit(); c.ExitCode != nil {
		text += ", " + exit(c)
	}
	if r.Unconfirmed {
		text += "; unconfirmed"
	}
	return text
}

// whenSwept is empty for a pod that was not.
func whenSwept(r *record.Pod) string {
	switch {
	case r.SweptAt.IsZero():
		return ""
	case r.Unconfirmed:
		return clock(r.SweptAt) + ", unconfirmed"
	}
	return clock(r.SweptAt)
}

func (s *Sources) unrecordedDeletes() []group.Unrecorded {
	if !s.filter.Swept {
		return nil
	}
	isBeforeTheWindow := func(u group.Unrecorded) bool { return !u.To.IsZero() && !u.To.After(s.filter.Since) }
	return slices.DeleteFunc(s.records.UnrecordedDeletes(), isBeforeTheWindow)
}

// unrecordedLines give the nodes that lack the same time one line.
func (h *History) unrecordedLines() (lines block) {
	const mostLines = 5
	nodes := map[string][]string{}
	for _, u := range h.unrecorded {
		nodes[unrecordedTime(u)] = append(nodes[unrecordedTime(u)], u.Node)
	}
	times := slices.Sorted(maps.Keys(nodes))
	for _, when := range times[:min(len(times), mostLines)] {
		lines = append(lines, []string{fmt.Sprintf("For %s, %s.", printable.FewAnd(nodes[when]), when)})
	}
	if more := len(times) - mostLines; more > 0 {
		lines = append(lines, []string{fmt.Sprintf("-o json lists %s in the record.", printable.Count(more, "more gap"))})
	}
	return lines
}

func unrecordedTime(u group.Unrecorded) string {
	switch {
	case u.To.IsZero():
		return "there is no record of deletes"
	case u.From.IsZero():
		return "the record of deletes begins at " + clock(u.To)
	}
	return "there is no record of deletes from " + clock(u.From) + " to " + clock(u.To)
}
