package history

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// maxInFull of the latest reboot's records are shown.
const maxInFull = 3

// details is for one workload: a row for each reboot, which shows whether it is getting better. Then
// come the latest records in full, and the latest unclean one if it is older.
func details(periods []*reboot.Period) [][][]string {
	if len(periods) == 0 {
		return nil
	}
	table := [][]string{{"WHEN", "NODE", "PODS", "OUTCOME", "TOOK", "WHY"}}
	var unclean [][]string
	for i, p := range periods {
		for _, r := range rowsOf(p.Pods) {
			if p.When != reboot.Reboot {
				r.why = strings.TrimSuffix(map[reboot.When]string{reboot.Up: "while up", reboot.Earlier: "earlier", reboot.Down: "still down"}[p.When]+"; "+r.why, "; ")
			}
			table = append(table, []string{clock(p.At), p.Node, strconv.Itoa(r.pods), string(r.outcome), seconds(r.took), r.why})
		}
		if l := worstFirst(p.Pods)[0]; l.Outcome.Unclean() {
			if unclean = nil; i < len(periods)-1 {
				unclean = inFull(p, l)
			}
		}
	}
	blocks, latest := [][][]string{table, unclean}, periods[len(periods)-1]
	for _, l := range worstFirst(latest.Pods)[:min(len(latest.Pods), maxInFull)] {
		blocks = append(blocks, inFull(latest, l))
	}
	return append(blocks, advice(periods[len(periods)-1:], false))
}

func worstFirst(pods []*record.Line) []*record.Line {
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *record.Line) int { return a.Outcome.Rank() - b.Outcome.Rank() })
}

func inFull(p *reboot.Period, l *record.Line) [][]string {
	block := [][]string{{fmt.Sprintf("%s/%s on %s: %s", l.Namespace, l.Pod, title(p), l.Outcome)}}
	add := func(indent, key, text string) {
		for line := range strings.Lines(text) {
			line = strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")
			block, key = append(block, []string{fmt.Sprintf("%s%-12s%s", indent, key, line)}), ""
		}
	}
	add("  ", "Workload:", l.Workload)
	if l.StopSeconds != nil && l.GraceSeconds != nil {
		add("  ", "Took:", fmt.Sprintf("%ds; it asks for %ds", *l.StopSeconds, *l.GraceSeconds))
	}
	add("  ", "Reason:", strings.Trim(l.StatusReason+": "+l.StatusMessage, ": "))
	if l.Count > 1 {
		add("  ", "Like it:", printable.Count(l.Count-1, "more pod"))
	}
	for _, c := range l.Containers {
		add("  ", "Container:", strings.TrimSuffix(c.Name+", "+c.Image, ", "))
		ending := strings.TrimSuffix(strings.TrimPrefix(exit(c), "exit ")+", "+c.Reason, ", ")
		if c.Restarts > 0 {
			ending += ", after " + printable.Count(int(c.Restarts), "restart")
		}
		add("    ", "Exit code:", strings.Replace(ending, "no exit code", "none reported", 1))
		add("    ", "Message:", c.Message)
		add("    ", "Last lines:", strings.Join(c.LastLines, "\n"))
	}
	return block
}
