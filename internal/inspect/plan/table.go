package plan

import (
	"cmp"
	"fmt"
	"io"
	"iter"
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
	if p.NoHeaders {
		return printable.Table(out, p.podRows)
	}
	return printable.Fit(p.Width).Table(out, p.fitted(), p.ownerRows, p.totals)
}

func (p *Plan) heading() []string {
	heading := []string{"POD", "NODE", "OWNER", "PHASE", "CAUSE", "AGE", "ACTION", "REASON"}
	if p.Wide {
		heading = append(heading, "WORKLOAD", "OUTCOME", "EXIT")
	}
	return heading
}

// fitted leaves out columns until the rows fit the terminal, those that tell least first.
func (p *Plan) fitted() iter.Seq[[]string] {
	if p.Width == 0 || len(p.rows) == 0 {
		return p.podRows
	}
	heading, widths, dropped := p.heading(), printable.Widths(p.podRows), map[int]bool{}
	over := -p.Width
	for _, w := range widths {
		over += w
	}
	order := []string{"OWNER", "PHASE", "NODE", "AGE", "CAUSE"}
	if p.Wide {
		order = append(order, "REASON")
	}
	for ; over > len("   ") && len(order) > 0; order = order[1:] {
		i := slices.Index(heading, order[0])
		dropped[i], over = true, over-widths[i]
	}
	return func(yield func([]string) bool) {
		for row := range p.podRows {
			var kept []string
			for i, cell := range row {
				if !dropped[i] {
					kept = append(kept, cell)
				}
			}
			if !yield(kept) {
				return
			}
		}
	}
}

func (p *Plan) podRows(yield func([]string) bool) {
	if len(p.rows) == 0 || !p.NoHeaders && !yield(p.heading()) {
		return
	}
	for rest := p.rows; len(rest) > 0; {
		like := 1
		for like < len(rest) && compareLikeness(rest[0], rest[like]) == 0 {
			like++
		}
		shown := like
		if like > foldAbove && !p.all && !p.NoHeaders {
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
	cells := []string{
		strings.TrimPrefix(r.Namespace+"/"+r.Name, "/"), cmp.Or(r.Node, "<none>"), owner, cmp.Or(r.Phase, "-"),
		cmp.Or(string(r.Cause), "-"), age, r.Action.String(), reason,
	}
	if p.Wide {
		cells = append(cells, cmp.Or(r.Workload(), "<none>"), cmp.Or(string(r.outcome), "-"), cmp.Or(exitCodes(r.Pod, false), "-"))
	}
	return cells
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

func (p *Plan) unknownNodes() [][]string {
	if p.Summary.UnknownNodes == 0 {
		return nil
	}
	return [][]string{{fmt.Sprintf("The state of %s is unknown here, so no pod waits for it.", printable.Count(p.Summary.UnknownNodes, "node"))}}
}

func (p *Plan) totals(yield func([]string) bool) {
	s, lines := p.Summary, p.unknownNodes()
	if len(s.Skipped) > 0 {
		var kinds []string
		for _, kind := range slices.Sorted(maps.Keys(s.Skipped)) {
			kinds = append(kinds, fmt.Sprintf("%d %s", s.Skipped[kind], kind))
		}
		lines = append(lines, []string{"Skipped other kinds: " + strings.Join(kinds, ", ") + "."})
	}
	slices.Values(append(lines, []string{fmt.Sprintf("%s: %d to delete, %d waiting, %d kept (%d of those not terminated).",
		printable.Count(s.Pods, "pod"), s.Delete, s.Wait, s.Keep, s.Pods-s.Terminated)}))(yield)
}
