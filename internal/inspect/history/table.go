package history

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

func advice(o record.Outcome) string {
	return map[record.Outcome]string{
		record.OOMKilled: "it ran out of memory. Raise its memory limit, or make it use less, as when it flushes to stop.",
		record.Killed:    "it was still running when its grace period ended. Handle SIGTERM, or give it and the node more time.",
		record.Failed:    "it exited with an error. nodesweep history WORKLOAD shows its records; exit 0 on SIGTERM if this is harmless.",
	}[o]
}

// WriteTable writes a heading for each reboot, and a table for those that were not clean. Given a name, it writes records.
func (h *History) WriteTable(out io.Writer) error {
	periods := h.periods()
	var blocks [][][]string
	if h.Filter.Name != "" {
		blocks = details(periods)
	} else {
		blocks = summaries(periods)
	}
	var last [][]string
	for _, n := range h.notRead {
		last = append(last, []string{n.Node + " was not read: " + n.Error})
	}
	if len(periods) == 0 && (h.Complete() || len(h.nodes) > 0) {
		last = slices.Insert(last, 0, []string{h.nothing()})
	}
	return printable.Fit(h.Width).Rows(out, append(blocks, last)...)
}

// Empty is true if no pod matches.
func (h *History) Empty() bool { return len(h.periods()) == 0 }

func (h *History) nothing() string {
	switch {
	case h.Filter.Name != "":
		return fmt.Sprintf("No pod or workload named %s is on record.", h.Filter.Name)
	case h.Filter.Unclean:
		return "No unclean pod is on record."
	}
	return "No pod is on record."
}

func summaries(periods []*period) (blocks [][][]string) {
	shown := map[record.Outcome]bool{}
	quiet := false // the last block is headings alone
	for _, p := range periods {
		rows := p.rows()
		pods, unclean, clean := count(rows, func(record.Outcome) bool { return true }), count(rows, record.Outcome.Unclean), count(rows, is(record.Clean))
		heading := fmt.Sprintf("%s: %s, ", p.title(), printable.Count(pods, "pod"))
		if unclean+count(rows, is(record.Unknown)) == 0 {
			if !quiet {
				blocks = append(blocks, nil)
			}
			blocks[len(blocks)-1], quiet = slices.Concat(blocks[len(blocks)-1], [][]string{{heading + calm(pods-clean)}}, p.caveat()), true
			continue
		}
		block := [][]string{{fmt.Sprint(heading, unclean, " unclean")}, {"  NAMESPACE", "WORKLOAD", "PODS", "OUTCOME", "EXIT", "LAST WORDS"}}
		workloads := 0
		for _, r := range rows {
			if shown[r.outcome] = true; r.outcome == record.Clean {
				workloads++
			} else {
				block = append(block, []string{"  " + r.namespace, r.workload, strconv.Itoa(r.pods), string(r.outcome), r.exit, r.words})
			}
		}
		if clean > 0 {
			block = append(block, []string{fmt.Sprintf("  %s of %s stopped cleanly.", printable.Count(clean, "pod"), printable.Count(workloads, "workload"))})
		}
		blocks, quiet = append(blocks, append(block, p.caveat()...)), false
	}
	var advices [][]string
	for _, o := range record.Outcomes() {
		if shown[o] && o.Unclean() {
			advices = append(advices, []string{string(o) + ": " + advice(o)})
		}
	}
	return append(blocks, advices)
}

// caveat is for pods that were first recorded after a boot, as when nodesweep is installed onto a pile
// of them. Nothing says which earlier shutdown ended each, but one shutdown does not take an hour.
func (p *period) caveat() [][]string {
	var ends []time.Time
	for _, l := range p.lines {
		// The kubelet dates the other two from the boot.
		if end, err := time.Parse(time.RFC3339, l.FinishedAt); err == nil && l.Outcome != record.NeverStarted && l.Outcome != record.Unknown {
			ends = append(ends, end)
		}
	}
	slices.SortFunc(ends, time.Time.Compare)
	if p.seen != record.NodeBack || len(ends) == 0 || ends[len(ends)-1].Sub(ends[0]) < time.Hour {
		return nil
	}
	return [][]string{{fmt.Sprintf("  Some are from earlier reboots: the first ended at %s.", clock(ends[0]))}}
}

func calm(neverStarted int) string {
	if neverStarted == 0 {
		return "all clean"
	}
	return fmt.Sprintf("none unclean, %d never started", neverStarted)
}

func (p *period) title() string {
	switch {
	case p.seen == record.NodeDown:
		return fmt.Sprintf("%s, down since %s", p.node, clock(p.at()))
	case p.seen == record.NodeUp:
		return fmt.Sprintf("%s, while up, from %s", p.node, clock(p.at()))
	case p.backAt.IsZero():
		return fmt.Sprintf("%s, back before %s", p.node, clock(p.at()))
	}
	return fmt.Sprintf("%s, back at %s", p.node, clock(p.backAt))
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

// row is the pods of one workload that ended in one way.
type row struct {
	likeness
	pods  int
	words string
}

type likeness struct {
	namespace, workload, exit string
	outcome                   record.Outcome
}

// rows puts the worst first.
func (p *period) rows() (rows []row) {
	at := map[likeness]int{}
	for _, l := range p.lines {
		culprit, like := l.Culprit(), likeness{namespace: l.Namespace, workload: l.Workload, outcome: l.Outcome}
		if culprit.ExitCode != nil {
			like.exit = fmt.Sprint(*culprit.ExitCode)
		}
		i, known := at[like]
		if !known {
			i, at[like], rows = len(rows), len(rows), append(rows, row{likeness: like})
		}
		if rows[i].pods += l.Pods(); rows[i].words == "" {
			rows[i].words = lastWords(culprit)
		}
	}
	order := []record.Outcome{record.OOMKilled, record.Killed, record.Failed, record.Unknown, record.NeverStarted}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(slices.Index(order, a.outcome)-slices.Index(order, b.outcome),
			cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.workload, b.workload), cmp.Compare(a.exit, b.exit))
	})
	return rows
}

// lastWords is the last line of the termination message, or else of the log.
func lastWords(c record.Container) string {
	for _, lines := range [][]string{strings.Split(c.Message, "\n"), c.LastLines} {
		for _, line := range slices.Backward(lines) {
			if words := strings.Join(strings.Fields(line), " "); words != "" {
				return printable.Cut(words, 80)
			}
		}
	}
	return ""
}

func is(want record.Outcome) func(record.Outcome) bool {
	return func(o record.Outcome) bool { return o == want }
}

func count(rows []row, matches func(record.Outcome) bool) (pods int) {
	for _, r := range rows {
		if matches(r.outcome) {
			pods += r.pods
		}
	}
	return pods
}
