package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// maxInFull of the latest reboot's records are shown.
const maxInFull = 3

// details is for one workload: a row for each reboot, which shows whether it is getting better. Then
// come the latest unclean record if it is older than those, and the latest records in full.
func (h *History) details() []block {
	if len(h.Periods) == 0 {
		return h.downNodeBlocks()
	}
	last := len(h.Periods) - 1
	latest := h.Periods[last]
	rows := h.rowForEachPeriod()
	blocks := []block{append(rows, h.whyApart(slices.Collect(h.outages))...)}
	if !slices.ContainsFunc(latest.Pods, isUnclean) {
		blocks = append(blocks, latestUnclean(h.Periods))
	}
	for _, l := range worstFirst(latest.Pods)[:min(len(latest.Pods), maxInFull)] {
		blocks = append(blocks, inFull(latest, l))
	}
	blocks = append(blocks, h.adviceLines(h.Periods[last:]))
	for _, p := range h.Periods {
		blocks = append(blocks, h.notReadyAfter(p))
	}
	return append(blocks, h.downNodeBlocks()...)
}

// rowForEachPeriod has the column DOWN only if a journal can fill it.
func (h *History) rowForEachPeriod() block {
	const downColumn = 5
	table := block{{"WHEN", "NODE", "PODS", "OUTCOME", "TOOK", "DOWN", "WHY"}}
	outside := map[group.When]string{group.Up: "while up", group.Earlier: "earlier", group.Down: "still down"}
	for _, p := range h.Periods {
		rows := rowsOf(p.Pods)
		if len(rows) == 0 { // Its pods are not on record, and its outage is.
			rows = []row{{likeness: likeness{Key: keyOfOutage(p.Outages[0]), outcome: record.Unknown}}}
		}
		outageShown := map[workload.Key]bool{} // A reader would add up an outage that stood in two rows.
		for _, r := range rows {
			var down, whyDown string
			if !outageShown[r.Key] {
				outage, _ := p.OutageOf(r.Namespace, r.Workload)
				down = downCell(outage)
				whyDown = WhyDown(outage)
				outageShown[r.Key] = true
			}
			why := joined("; ", outside[p.When], r.why, whyDown)
			table = append(table, []string{clock(p.At), p.Node, strconv.Itoa(r.pods), string(r.outcome), seconds(r.took), down, why})
		}
	}
	if slices.ContainsFunc(h.Periods, func(p *group.Period) bool { return p.Measured }) {
		return table
	}
	for i := range table {
		table[i] = slices.Delete(table[i], downColumn, downColumn+1)
	}
	return table
}

// downCell has the fewest pods too, of a workload that was never down and fell below half.
func downCell(o downtime.Outage) string {
	if !o.Down().WasDown() && o.FellBelowHalf() {
		return timeDown(o) + ", " + Fewest(o)
	}
	return timeDown(o)
}

func latestUnclean(periods []*group.Period) block {
	for _, p := range slices.Backward(periods) {
		if slices.ContainsFunc(p.Pods, isUnclean) {
			return inFull(p, worstFirst(p.Pods)[0])
		}
	}
	return nil
}

func worstFirst(pods []*record.Pod) []*record.Pod {
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *record.Pod) int { return cmp.Compare(a.Outcome.Rank(), b.Outcome.Rank()) })
}

func inFull(p *group.Period, l *record.Pod) block {
	lines := line(fmt.Sprintf("%s/%s on %s: %s", l.Namespace, l.Pod, title(p), l.Outcome))
	lines = append(lines, field("  ", "Workload:", l.Workload)...)
	if l.StopSeconds != nil && l.GraceSeconds != nil {
		lines = append(lines, field("  ", "Took:", seconds(l.StopSeconds)+"; it asks for "+seconds(l.GraceSeconds))...)
	}
	lines = append(lines, field("  ", "Reason:", joined(": ", l.StatusReason, l.StatusMessage))...)
	lines = append(lines, field("  ", "Swept:", whenSwept(l))...)
	if l.Count > 1 {
		lines = append(lines, field("  ", "Like it:", printable.Count(l.Count-1, "more pod"))...)
	}
	for _, c := range l.Containers {
		lines = slices.Concat(lines,
			field("  ", "Container:", joined(", ", c.Name, c.Image)),
			field("    ", "Exit code:", ending(c)),
			field("    ", "Message:", c.Message),
			field("    ", "Last lines:", strings.Join(c.LastLines, "\n")))
	}
	return lines
}

func ending(c record.Container) string {
	code := "none reported"
	if c.ExitCode != nil {
		code = exitCode(c)
	}
	if c.Restarts == 0 {
		return joined(", ", code, c.Reason)
	}
	return joined(", ", code, c.Reason, "after "+printable.Count(int(c.Restarts), "restart"))
}

// field has the key on the text's first line, and no line at all for no text.
func field(indent, key, text string) (lines block) {
	for each := range strings.Lines(text) {
		each = strings.ReplaceAll(strings.TrimRight(each, "\r\n"), "\t", "    ")
		lines = append(lines, []string{fmt.Sprintf("%s%-12s%s", indent, key, each)})
		key = ""
	}
	return lines
}
