package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/advice"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// A clean pod that took slowStop seconds or more is named, since it may be near its deadline.
const slowStop = 5

// block is rows that are aligned together. One of a single cell is a line of text.
type block = [][]string

func line(text string) block { return block{{text}} }

// WriteTable writes a heading for each reboot, and a table for those that were not clean. Given a name, it writes that workload's.
func (h *History) WriteTable(out io.Writer) error {
	table := printable.Fit(h.Width).NewWriter(out)
	h.WriteRows(table)
	return table.Err
}

// WriteRows holds only one reboot's rows at a time.
func (h *History) WriteRows(out *printable.Writer) {
	if h.Filter.Swept {
		out.Rows(h.sweptBlocks()...)
		return
	}
	out.Rows(h.openingLines())
	if h.Filter.Name != "" {
		out.Rows(h.details()...)
	} else {
		h.writeOverview(out)
	}
	out.Rows(h.closingLines())
}

func (h *History) writeOverview(out *printable.Writer) {
	withEachDoubt := map[downtime.Doubt]downtime.Outage{}
	var bareHeadings block // Those need no blank line between them.
	for _, p := range h.Periods {
		shown, folded := troubled(p)
		for _, o := range shown {
			withEachDoubt[o.Doubt] = o
		}
		pods := append(line(heading(p, h.Filter.Unclean)), podRows(p)...)
		after := append(outageRows(shown, folded), h.notReadyAfter(p)...)
		switch {
		case len(pods) == 1 && len(after) == 0:
			bareHeadings = append(bareHeadings, pods...)
			continue
		case len(pods) > 1 && len(shown) > 0: // Two tables need one.
			out.Rows(bareHeadings, pods, after)
		default:
			out.Rows(bareHeadings, append(pods, after...))
		}
		bareHeadings = nil
	}
	out.Rows(bareHeadings)
	out.Rows(h.downNodeBlocks()...)
	whyApart := h.whyApart(slices.Collect(maps.Values(withEachDoubt)))
	out.Rows(slices.Concat(whyApart, h.adviceLines(h.Periods), h.notMeasured()))
}

// podRows is a table of the pods that were not clean, and a line on the rest.
func podRows(p *group.Period) (lines block) {
	rows := rowsOf(p.Pods)
	table := block{{"  NAMESPACE", "WORKLOAD", "PODS", "OUTCOME", "TOOK", "WHY"}}
	var neverStarted []string
	for _, r := range rows {
		if r.outcome == record.NeverStarted {
			neverStarted = append(neverStarted, r.String())
		}
		lostInACrash := r.outcome == record.Lost && p.Kind == record.Crash // It loses every pod, and a list of them says nothing.
		if r.outcome != record.Clean && !lostInACrash {
			table = append(table, []string{"  " + r.Namespace, r.Workload, strconv.Itoa(r.pods), string(r.outcome), seconds(r.took), r.why})
		}
	}

	worthATable := len(table)-1 > len(neverStarted)
	switch {
	case worthATable:
		lines = table
	case len(neverStarted) > 0:
		lines = line("  The pods that never started belong to " + printable.Few(slices.Compact(neverStarted)) + ".")
	}
	text := slowestClean(rows)
	if worthATable {
		text = joined(" ", countOfClean(rows), text)
	}
	if text != "" {
		lines = append(lines, []string{"  " + text})
	}
	return lines
}

func countOfClean(rows []row) string {
	var pods, workloads int
	for _, r := range rows {
		if r.outcome == record.Clean {
			pods += r.pods
			workloads++
		}
	}
	if pods == 0 {
		return ""
	}
	return fmt.Sprintf("%s of %s stopped cleanly.", printable.Count(pods, "pod"), printable.Count(workloads, "workload"))
}

func slowestClean(rows []row) (text string) {
	longest := int64(slowStop - 1)
	for _, r := range rows {
		if r.outcome == record.Clean && r.took != nil && *r.took > longest {
			longest = *r.took
			text = fmt.Sprintf("The slowest was %s, at %s.", r.Key, seconds(r.took))
		}
	}
	return text
}

// notReadyAfter is for a node's latest reboot, unless the node is down again.
func (h *History) notReadyAfter(p *group.Period) block {
	if !h.isLatestReboot(p) || h.isDown(p.Node) {
		return nil
	}
	return h.notReadyOn(p.Node)
}

func (h *History) notReadyOn(node string) (lines block) {
	for _, n := range h.notReady {
		if n.Node == node {
			lines = append(lines, []string{"  " + n.sentence()})
		}
	}
	return lines
}

func (n *NotReady) sentence() string {
	return fmt.Sprintf("Not ready now: %s/%s, %d of %d (%s).", n.Namespace, n.Workload, n.Ready, n.Wants, n.Why)
}

func (h *History) isDown(node string) bool {
	return slices.ContainsFunc(h.downNodes, func(n DownNode) bool { return n.Node == node })
}

// showsLatestOf is true if the filter has left the node's latest reboot in.
func (h *History) showsLatestOf(node string) bool { return slices.Contains(h.Periods, h.latest[node]) }

func (h *History) downNodeBlocks() (blocks []block) {
	for _, n := range h.downNodes {
		title := fmt.Sprintf("%s, not Ready since %s; its journal cannot be read", n.Node, clock(n.Since))
		blocks = append(blocks, append(line(title), h.notReadyOn(n.Node)...))
	}
	return blocks
}

// closingLines say what is not there.
func (h *History) closingLines() (lines block) {
	if len(h.Periods) == 0 && (h.Complete() || h.anyRecords) {
		lines = line(h.nothing())
	}
	for _, n := range h.notReady {
		hasAHeading := h.isDown(n.Node) || h.showsLatestOf(n.Node)
		if !hasAHeading { // A static pod has no row for a filter to match.
			lines = append(lines, []string{n.sentence()})
		}
	}
	if h.Filter.asksForPods() && h.lacks.incomplete > 0 { // Not every such reboot has a heading to say so.
		lines = append(lines, []string{fmt.Sprintf("Pods may be missing from %s. With no filter, history says why.", printable.Count(h.lacks.incomplete, "reboot"))})
	}
	return lines
}

// openingLines say what was read and what could not be, since all that follows depends on it.
func (h *History) openingLines() (lines block) {
	for _, n := range h.NotRead {
		if !h.isDown(n.Node) {
			lines = append(lines, []string{n.sentence()})
		}
	}
	return append(lines, h.journalsRead()...)
}

func (n NotRead) sentence() string { return n.Node + " was not read: " + n.Error }

func (h *History) nothing() string {
	switch {
	case h.Filter.Name != "":
		return fmt.Sprintf("No pod or workload named %s is on record.", joined("/", h.Filter.Qualifier, h.Filter.Name))
	case h.Filter.Unclean:
		return "No unclean pod is on record."
	case h.Filter.Namespace != "":
		return "No pod is on record."
	}
	return "No reboot or pod is on record."
}

// adviceLines are for each workload's latest unclean pod. Workloads that need the same share a line.
func (h *History) adviceLines(periods []*group.Period) (lines block) {
	names := map[advice.Advice][]string{}
	for key, l := range h.stillUnclean(periods) {
		if a := advice.ForPod(l, h.harmless[key]); a.Change != "" {
			_, name := key.Split()
			names[a] = append(names[a], name)
		}
	}
	for a := range names {
		lines = append(lines, []string{a.For(names[a])})
	}
	slices.SortFunc(lines, slices.Compare)
	return lines
}

// stillUnclean leaves out a workload that has since taken a reboot cleanly, unless only the last reboots are shown.
func (h *History) stillUnclean(periods []*group.Period) map[workload.Key]*record.Pod {
	latest := map[workload.Key]*record.Pod{}
	for _, p := range periods {
		clears := p.When == group.Reboot && !h.Filter.Last
		for _, l := range p.Pods {
			if clears && l.Outcome == record.Clean {
				delete(latest, keyOf(l))
			}
		}
		for _, l := range p.Pods {
			if l.Outcome.Unclean() {
				latest[keyOf(l)] = l
			}
		}
	}
	return latest
}

// row is the pods of one workload that ended in one way.
type row struct {
	likeness
	pods int
	took *int64 // the longest
	why  string
}

type likeness struct {
	workload.Key
	container string
	outcome   record.Outcome
	limit     record.Limit
	exit      string
}

// rowsOf puts the worst first.
func rowsOf(pods []*record.Pod) (rows []row) {
	index := map[likeness]int{}
	for _, l := range pods {
		like := likeness{keyOf(l), l.Container, l.Outcome, l.Limit, exit(l.Culprit())}
		if _, known := index[like]; !known {
			index[like] = len(rows)
			rows = append(rows, row{likeness: like})
		}
		rows[index[like]].add(l)
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(a.outcome.Rank(), b.outcome.Rank()), a.Compare(b.Key), cmp.Compare(a.why, b.why))
	})
	return rows
}

func (r *row) add(l *record.Pod) {
	r.pods += l.Pods()
	if l.StopSeconds != nil && (r.took == nil || *l.StopSeconds > *r.took) {
		r.took = l.StopSeconds
	}
	if text := why(l); len(text) > len(r.why) { // Not every pod has last words.
		r.why = text
	}
}
