package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	stripCells = 26
	// mostOutages of one reboot have a row. The rest are folded into a line.
	mostOutages = 10
)

// wentDown is the workloads that had no Ready pod for a while, the longest first.
func wentDown(p *group.Period) (down []downtime.Outage) {
	for _, o := range p.Outages {
		if o.Down() > 0 {
			down = append(down, o)
		}
	}
	slices.SortStableFunc(down, func(a, b downtime.Outage) int { return cmp.Compare(b.Down(), a.Down()) })
	return down
}

// troubled adds the workloads that fell below half of their pods, and those that are no longer wanted. They are the ones that get a row.
func troubled(p *group.Period) []downtime.Outage {
	all := wentDown(p)
	for _, o := range p.Outages {
		if o.Down() == 0 && (o.FellBelowHalf() || o.NoFigure == downtime.NoLongerWanted) {
			all = append(all, o)
		}
	}
	return all
}

func shownOutages(p *group.Period) []downtime.Outage {
	all := troubled(p)
	return all[:min(len(all), mostOutages)]
}

// outageRows is a table of them, each with a strip of its Ready pods over time.
func outageRows(p *group.Period) block {
	shown := shownOutages(p)
	if len(shown) == 0 {
		return nil
	}
	times := "READY PODS"
	from, to := wholeMinutes(shown)
	if !from.IsZero() {
		times += fmt.Sprintf(", %s TO %s", from.Local().Format("15:04"), to.Local().Format("15:04"))
	}
	table := block{{"  NAMESPACE", "WORKLOAD", times, "FEWEST", "DOWN", "WHY"}}
	for _, o := range shown {
		table = append(table, []string{"  " + o.Namespace, o.Workload, strip(o, from, to), fewest(o), timeDown(o), WhyDown(o)})
	}
	if folded := troubled(p)[len(shown):]; len(folded) > 0 {
		text := fmt.Sprintf("  And %s, none down for more than %s. -o json lists them all.", printable.Count(len(folded), "more workload"), duration(folded[0].Down()))
		table = append(table, []string{text})
	}
	return table
}

func fewest(o downtime.Outage) string { return fmt.Sprint(o.FewestReady, " of ", o.ReadyBefore) }

// WhyDown is a few words on where an outage's time went. It is empty where that is not known.
func WhyDown(o downtime.Outage) string {
	switch {
	case o.NoFigure == downtime.NoLongerWanted:
		return "no longer wanted"
	case o.Down() > 0:
		return joined("; ", largestPart(o), stopping(o))
	case o.FellBelowHalf() && o.LostOnNode > 1:
		return fmt.Sprint(o.LostOnNode, " of its pods were on this node")
	case o.FellBelowHalf():
		return "it lost pods on other nodes too"
	}
	return ""
}

func largestPart(o downtime.Outage) string {
	switch {
	case o.Waiting == nil:
		return ""
	case *o.Starting > *o.Waiting:
		return "took " + duration(*o.Starting) + " to become Ready"
	case *o.WaitedForNode:
		return "waited " + duration(*o.Waiting) + " for its node"
	}
	return "waited " + duration(*o.Waiting) + " for a pod to start elsewhere"
}

func stopping(o downtime.Outage) string {
	const worthSaying = 3 * time.Second
	if o.Stopping == nil || *o.Stopping < worthSaying {
		return ""
	}
	return "stopping for " + duration(*o.Stopping) + " before"
}

func stoppingSince(o downtime.Outage) time.Time {
	at := slices.IndexFunc(o.Steps, func(s downtime.Step) bool { return s.Ready == 0 })
	if at < 0 || o.Stopping == nil {
		return o.Until()
	}
	return o.Steps[at].At.Add(-*o.Stopping)
}

// wholeMinutes spans all of some outages, with a little room on either side. It is zero if none has a figure.
func wholeMinutes(outages []downtime.Outage) (from, to time.Time) {
	var times []time.Time
	for _, o := range outages {
		if o.HasFigure() {
			times = append(times, stoppingSince(o), o.Steps[0].At, o.Until())
		}
	}
	if len(times) == 0 {
		return from, to
	}
	first := slices.MinFunc(times, time.Time.Compare)
	last := slices.MaxFunc(times, time.Time.Compare)
	margin := last.Sub(first)/stripCells + 3*time.Second
	return first.Add(-margin).Truncate(time.Minute), last.Add(margin + time.Minute).Truncate(time.Minute)
}

// strip shows in each cell the fewest pods of that time: as many as before, some, or none. It also shows when all of them were stopping.
func strip(o downtime.Outage, from, to time.Time) string {
	if !o.HasFigure() {
		return "-"
	}
	cell := to.Sub(from) / stripCells
	var text strings.Builder
	for i := range time.Duration(stripCells) {
		start := from.Add(i * cell)
		end := start.Add(cell)
		ready := o.ReadyDuring(start, end)
		isStopping := stopping(o) != "" && end.After(stoppingSince(o)) && start.Before(stoppingSince(o).Add(*o.Stopping))
		switch {
		case ready == 0:
			text.WriteString("░")
		case isStopping:
			text.WriteString("▒")
		case ready < o.ReadyBefore:
			text.WriteString("▄")
		default:
			text.WriteString("█")
		}
	}
	return text.String()
}

// timeDown has a dash where there is no figure.
func timeDown(o downtime.Outage) string {
	switch {
	case !o.HasFigure():
		return "-"
	case o.IsStillDown():
		return marked(o.Down(), o.Uncertain) + ", not back"
	}
	return marked(o.Down(), o.Uncertain)
}

// marked is zero only for a workload that was never down.
func marked(down time.Duration, uncertain bool) string {
	if down > 0 {
		down = max(down, time.Second)
	}
	if uncertain {
		return duration(down) + "?"
	}
	return duration(down)
}

// doubts go under the rows. Each is there only if it bears on them.
func (h *History) doubts(rows ...block) (lines block) {
	isMarked := func(cell string) bool { return markedTime.MatchString(cell) }
	hasAMark := func(row []string) bool { return len(row) > 1 && slices.ContainsFunc(row, isMarked) }
	if slices.ContainsFunc(slices.Concat(rows...), hasAMark) {
		lines = line("A time with a ? is uncertain: a crash is dated only by its last heartbeat, or some pod may not be on record.")
	}
	if n := h.withNoFigure(); n > 0 {
		text := fmt.Sprintf("%s no figure, as the journal of %s cannot be read.", hasOrHave(n, "workload"), printable.Few(h.unread))
		lines = append(lines, []string{text})
	}
	return lines
}

var markedTime = regexp.MustCompile(`^([a-z-]+, )?\d\w*\?`)

// withNoFigure counts the workloads that lack one because a journal was not read.
func (h *History) withNoFigure() int {
	keys := map[workload.Key]bool{}
	for o := range h.outages {
		if o.NoFigure == downtime.JournalNotRead {
			keys[keyOfOutage(o)] = true
		}
	}
	return len(keys)
}

// journalsRead is for saved files, which cannot show that a node is missing.
func (h *History) journalsRead() block {
	if len(h.fromJournalsOf) == 0 || !slices.ContainsFunc(h.Periods, func(p *group.Period) bool { return len(troubled(p)) > 0 }) {
		return nil
	}
	return line(fmt.Sprintf("Outages count only the pods on %s, whose journals were read.", printable.FewAnd(h.fromJournalsOf)))
}

// notMeasured keeps a complete reboot with no spans from reading as one with no outage. The heading of any other names its gap.
func (h *History) notMeasured() block {
	n := 0
	for _, p := range h.Periods {
		if p.When == group.Reboot && p.Gap == "" && !p.Measured {
			n++
		}
	}
	if n == 0 || h.OutagesAreElsewhere {
		return nil
	}
	return line(fmt.Sprintf("For %s the journal has no Ready times, so outages are not known.", printable.Count(n, "reboot")))
}
