package history

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

// details shows each record whole. A StatefulSet's pod has one for each reboot.
func details(periods []*period) (blocks [][][]string) {
	for _, p := range periods {
		for _, l := range p.lines {
			block := [][]string{{fmt.Sprintf("%s/%s on %s: %s", l.Namespace, l.Pod, p.title(), l.Outcome)}}
			add := func(indent, key, text string) {
				for line := range strings.Lines(text) {
					block, key = append(block, []string{fmt.Sprintf("%s%-12s%s", indent, key, expandTabs(line))}), ""
				}
			}
			for _, field := range [][2]string{
				{"Workload:", l.Workload}, {"Owner:", l.OwnerKind + "/" + l.OwnerName}, {"UID:", l.UID}, {"Boot ID:", l.BootID}, {"Phase:", l.Phase},
				{"Cause:", string(l.Cause)}, {"Reason:", l.StatusReason}, {"Message:", l.StatusMessage}, {"Finished:", l.FinishedAt},
			} {
				add("  ", field[0], field[1])
			}
			if l.Count > 1 {
				add("  ", "Like it:", printable.Count(l.Count-1, "more pod"))
			}
			for _, c := range l.Containers {
				add("  ", "Container:", c.Name)
				exit := "none reported"
				if c.ExitCode != nil {
					exit = fmt.Sprint(*c.ExitCode)
				}
				for _, field := range [][2]string{
					{"Image:", c.Image}, {"Exit code:", exit}, {"Reason:", c.Reason}, {"Restarts:", fmt.Sprint(c.Restarts)},
					{"Message:", c.Message}, {"Last lines:", strings.Join(c.LastLines, "\n")},
				} {
					add("    ", field[0], field[1])
				}
			}
			if l.Outcome.Unclean() && l.Outcome != record.Failed {
				add("  ", "Advice:", advice(l.Outcome))
			}
			blocks = append(blocks, block)
		}
	}
	return blocks
}

func expandTabs(line string) string {
	return strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")
}

// WriteJSON writes each pod once, oldest first, one a line.
func (h *History) WriteJSON(out io.Writer) error {
	type pod struct {
		TS time.Time `json:"ts"`
		record.Record
		Count  int       `json:"count,omitempty"`
		BackAt time.Time `json:"backAt,omitzero"`
	}
	list := printable.NewJSONList(out, "pods")
	for _, p := range h.periods() {
		for _, l := range p.lines {
			item := pod{TS: l.TS, Record: l.Record, Count: l.Count}
			if p.seen == record.NodeBack {
				item.BackAt = p.backAt
			}
			list.Add(item)
		}
	}
	return list.End("notRead", append([]NotRead{}, h.notRead...))
}
