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

// WriteTable writes the pods, the terminated ones by owner kind, and the totals.
func (p *Plan) WriteTable(out io.Writer) error {
	if p.NoHeaders {
		return printable.Table(out, p.podRows)
	}
	return printable.Fit(p.Width).Table(out, p.fitted(), slices.Values(p.ownerRows()), slices.Values(p.totals()))
}

func (p *Plan) heading() []string {
	heading := []string{"POD", "NODE", "OWNER", "PHASE", "CAUSE", "AGE", "ACTION", "REASON"}
	if p.Wide {
		heading = append(heading, "WORKLOAD", "OUTCOME", "EXIT")
	}
	return heading
}

// fitted is the pods' rows, without the columns that the terminal has no room for.
func (p *Plan) fitted() iter.Seq[[]string] {
	dropped := p.columnsToDrop()
	if len(dropped) == 0 {
		return p.podRows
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

// columnsToDrop takes those that tell least first.
func (p *Plan) columnsToDrop() map[int]bool {
	if p.Width == 0 || len(p.rows) == 0 {
		return nil
	}
	widths := printable.Widths(p.podRows)
	needed := -len("   ") // No gap follows the last column.
	for _, width := range widths {
		needed += width
	}
	dispensable := []string{"OWNER", "PHASE", "NODE", "AGE", "CAUSE"}
	if p.Wide {
		dispensable = append(dispensable, "REASON")
	}
	dropped := map[int]bool{}
	for _, name := range dispensable {
		if needed <= p.Width {
			break
		}
		column := slices.Index(p.heading(), name)
		dropped[column] = true
		needed -= widths[column]
	}
	return dropped
}

// podRows makes each row as it is asked for, since there can be 150,000.
func (p *Plan) podRows(yield func([]string) bool) {
	hasHeading := len(p.rows) > 0 && !p.NoHeaders
	if hasHeading && !yield(p.heading()) {
		return
	}
	rest := p.rows
	for len(rest) > 0 {
		alike := countAlike(rest)
		shown := p.howManyToShow(alike)
		for _, r := range rest[:shown] {
			if !yield(p.cells(r)) {
				return
			}
		}
		if shown < alike && !yield([]string{fmt.Sprintf("  ... and %d more like these (--all lists them)", alike-shown)}) {
			return
		}
		rest = rest[alike:]
	}
}

// countAlike counts the first row, and those like it that follow.
func countAlike(rows []row) int {
	n := 1
	for n < len(rows) && compareLikeness(rows[0], rows[n]) == 0 {
		n++
	}
	return n
}

func (p *Plan) howManyToShow(alike int) int {
	if p.all || p.NoHeaders {
		return alike
	}
	return printable.Unfolded(alike)
}

func (p *Plan) cells(r row) []string {
	owner := "<none>"
	if r.Owner != (policy.Owner{}) {
		owner = ownerKind(r.Owner) + "/" + r.OwnerName
	}
	age := "-"
	if !r.FinishedAt.IsZero() {
		age = duration.HumanDuration(max(0, p.now.Sub(r.FinishedAt)))
	}
	reason := string(r.Reason)
	if !r.DueAt.IsZero() {
		reason += ", due in " + duration.HumanDuration(r.DueAt.Sub(p.now))
	}
	name := strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")
	cells := []string{name, cmp.Or(r.Node, "<none>"), owner, cmp.Or(r.Phase, "-"), cmp.Or(string(r.Cause), "-"), age, r.Action.String(), reason}
	if p.Wide {
		cells = append(cells, cmp.Or(r.workload, "<none>"), cmp.Or(string(r.outcome), "-"), cmp.Or(r.exitCodes(false), "-"))
	}
	return cells
}

func (p *Plan) ownerRows() [][]string {
	tallies := p.Summary.ByOwnerKind
	if len(tallies) == 0 {
		return nil
	}
	mostFirst := func(a, b string) int { return cmp.Or(tallies[b].total()-tallies[a].total(), cmp.Compare(a, b)) }
	rows := [][]string{{"OWNER KIND", "TERMINATED", "DELETE", "WAIT", "KEEP"}}
	for _, kind := range slices.SortedFunc(maps.Keys(tallies), mostFirst) {
		t := tallies[kind]
		rows = append(rows, []string{kind, strconv.Itoa(t.total()), strconv.Itoa(t.Delete), strconv.Itoa(t.Wait), strconv.Itoa(t.Keep)})
	}
	return rows
}

func (p *Plan) unknownNodes() [][]string {
	if p.Summary.UnknownNodes == 0 {
		return nil
	}
	return [][]string{{fmt.Sprintf("The state of %s is unknown here, so no pod waits for it.", printable.Count(p.Summary.UnknownNodes, "node"))}}
}

func (p *Plan) totals() [][]string {
	s := p.Summary
	lines := p.unknownNodes()
	if len(s.Skipped) > 0 {
		var kinds []string
		for _, kind := range slices.Sorted(maps.Keys(s.Skipped)) {
			kinds = append(kinds, fmt.Sprintf("%d %s", s.Skipped[kind], kind))
		}
		lines = append(lines, []string{"Skipped other kinds: " + strings.Join(kinds, ", ") + "."})
	}
	total := fmt.Sprintf("%s: %d to delete, %d waiting, %d kept (%d of those not terminated).",
		printable.Count(s.Pods, "pod"), s.Delete, s.Wait, s.Keep, s.Pods-s.Terminated)
	return append(lines, []string{total})
}
