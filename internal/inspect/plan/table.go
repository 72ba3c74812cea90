package plan

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// More than foldAbove like pods are shown as foldTo of them and a count.
const foldAbove, foldTo = 10, 3

// WriteTable writes the pods, the terminated ones by owner kind, and the totals.
func (p *Plan) WriteTable(out io.Writer) error {
	return printable.Table(out, p.podRows, p.ownerRows, p.totals)
}

func (p *Plan) podRows(yield func([]string) bool) {
	if len(p.rows) == 0 || !yield([]string{"POD", "NODE", "OWNER", "PHASE", "CAUSE", "AGE", "ACTION", "REASON"}) {
		return
	}
	for rest := p.rows; len(rest) > 0; {
		like := 1
		for like < len(rest) && compareLikeness(rest[0], rest[like]) == 0 {
			like++
		}
		shown := like
		if like > foldAbove && !p.all {
			shown = foldTo
		}
		for _, r := range rest[:shown] {
			if !yield(p.cells(r)) {
				return
			}
		}
		if shown < like && !yield([]string{fmt.Sprintf("  ... and %d more like these (--all lists them)", like-shown)}) {
			return
		}
		rest = rest[like:]
	}
}

func (p *Plan) cells(r row) []string {
	owner, age, reason := "<none>", "-", string(r.Reason)
	if r.Owner != (policy.Owner{}) {
		owner = ownerKind(r.Owner) + "/" + r.OwnerName
	}
	if !r.FinishedAt.IsZero() {
		age = duration.HumanDuration(max(0, p.now.Sub(r.FinishedAt)))
	}
	if !r.DueAt.IsZero() {
		reason += ", due in " + duration.HumanDuration(r.DueAt.Sub(p.now))
	}
	return []string{
		strings.TrimPrefix(r.Namespace+"/"+r.Name, "/"), cmp.Or(r.Node, "<none>"), owner, cmp.Or(r.Phase, "-"),
		cmp.Or(string(r.Cause), "-"), age, r.Action.String(), reason,
	}
}

func (p *Plan) ownerRows(yield func([]string) bool) {
	tallies := p.Summary.ByOwnerKind
	if len(tallies) == 0 || !yield([]string{"OWNER KIND", "TERMINATED", "DELETE", "WAIT", "KEEP"}) {
		return
	}
	mostFirst := func(a, b string) int { return cmp.Or(tallies[b].total()-tallies[a].total(), cmp.Compare(a, b)) }
	for _, kind := range slices.SortedFunc(maps.Keys(tallies), mostFirst) {
		t := tallies[kind]
		if !yield([]string{kind, strconv.Itoa(t.total()), strconv.Itoa(t.Delete), strconv.Itoa(t.Wait), strconv.Itoa(t.Keep)}) {
			return
		}
	}
}

func (p *Plan) totals(yield func([]string) bool) {
	s := p.Summary
	var lines []string
	if s.UnknownNodes > 0 {
		lines = append(lines, fmt.Sprintf("The state of %s is unknown here, so no pod waits for it; kubectl get pods,nodes supplies it.",
			printable.Count(s.UnknownNodes, "node")))
	}
	if len(s.Skipped) > 0 {
		var kinds []string
		for _, kind := range slices.Sorted(maps.Keys(s.Skipped)) {
			kinds = append(kinds, fmt.Sprintf("%d %s", s.Skipped[kind], kind))
		}
		lines = append(lines, "Skipped other kinds: "+strings.Join(kinds, ", ")+".")
	}
	lines = append(lines, fmt.Sprintf("%s: %d to delete, %d waiting, %d kept (%d of those not terminated).",
		printable.Count(s.Pods, "pod"), s.Delete, s.Wait, s.Keep, s.Pods-s.Terminated))
	for _, line := range lines {
		if !yield([]string{line}) {
			return
		}
	}
}
