package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	stripCells = 26
	// mostOutages of one reboot have a row. The rest are folded into a line.
	mostOutages = 10
)

// isInTrouble is true of a workload that gets a row, if there is room.
func isInTrouble(o downtime.Outage) bool {
	return o.Down().Most > 0 || o.FellBelowHalf() || o.NoLongerWanted
}

// troubled has those that were down first, then those that fell below half, and then those that may have been down.
func troubled(p *group.Period) (shown, folded []downtime.Outage) {
	all := slices.DeleteFunc(slices.Clone(p.Outages), func(o downtime.Outage) bool { return !isInTrouble(o) })
	slices.SortStableFunc(all, func(a, b downtime.Outage) int {
		first := a.Down()
		second := b.Down()
		return cmp.Or(
			cmp.Compare(second.Least, first.Least),
			cmp.Compare(oneIf(b.FellBelowHalf()), oneIf(a.FellBelowHalf())),
			cmp.Compare(second.Most, first.Most))
	})
	rows := min(len(all), mostOutages)
	return all[:rows], all[rows:]
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

// outageRows is a table of them, each with a strip of its Ready pods over time.
func outageRows(shown, folded []downtime.Outage) block {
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
		table = append(table, []string{"  " + o.Namespace, o.Workload, strip(o, from, to), Fewest(o), timeDown(o), WhyDown(o)})
	}
	if len(folded) > 0 {
		text := fmt.Sprintf("  And %s, none down for more than %s. -o json lists them all.", printable.Count(len(folded), "more workload"), duration(downtime.Longest(folded).Most))
		table = append(table, []string{text})
	}
	return table
}

// Fewest is how far a workload surely fell. It is a dash for a workload that may have been down, but did not surely fall below half.
func Fewest(o downtime.Outage) string {
	isNotKnown := o.Down().Most > 0 && !o.FellBelowHalf()
	if isNotKnown || !o.HasFigure() {
		return "-"
	}
	return fmt.Sprint(o.FewestReady(), " of ", o.ReadyBefore)
}

// WhyDown is a few words on where an outage's time went. It is empty where that is not known.
func WhyDown(o downtime.Outage) string {
	switch {
	case o.NoLongerWanted:
		return "no longer wanted"
	case o.Down().WasDown():
		return joined("; ", largestPart(o), stopping(o))
	case o.FellBelowHalf() && o.LostOnNode > 1:
		return fmt.Sprint(o.LostOnNode, " of its pods were on this node")
	case o.FellBelowHalf():
		return "it lost pods on other nodes too"
	}
	return ""
}

func largestPart(o downtime.Outage) string {
	if o.Waiting == nil {
		return ""
	}
	atLeast := ifTrue(o.Down().AreApart(), "at least ")
	switch {
	case *o.Starting > *o.Waiting:
		return "took " + atLeast + duration(*o.Starting) + " to become Ready"
	case *o.WaitedForNode:
		return "waited " + atLeast + duration(*o.Waiting) + " for its node"
	}
	return "waited " + atLeast + duration(*o.Waiting) + " for a pod to start elsewhere"
}

func stopping(o downtime.Outage) string {
	const worthSaying = 3 * time.Second
	if o.Stopping == nil || *o.Stopping < worthSaying {
		return ""
	}
	return "stayed Ready for " + duration(*o.Stopping) + " while stopping"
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

// strip shows in each cell the fewest pods of that time: as many as before, some, or none. It also shows when all of them were stopping, and when it may have had none.
func strip(o downtime.Outage, from, to time.Time) string {
	if !o.HasFigure() {
		return "-"
	}
	cell := to.Sub(from) / stripCells
	showsStopping := stopping(o) != ""
	toldToStop := stoppingSince(o)
	var text strings.Builder
	text.Grow(stripCells * len("█"))
	for i := range time.Duration(stripCells) {
		start := from.Add(i * cell)
		end := start.Add(cell)
		fewest := o.During(start, end)
		isStopping := showsStopping && end.After(toldToStop) && start.Before(toldToStop.Add(*o.Stopping))
		switch {
		case fewest.Possibly == 0:
			text.WriteString("░")
		case fewest.Ready == 0:
			text.WriteString("·")
		case isStopping:
			text.WriteString("▒")
		case fewest.Ready < o.ReadyBefore:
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
	case o.MayStillBeDown():
		return Figure(o.Down()) + ", not seen back"
	}
	return Figure(o.Down())
}

// Figure is an outage's time, or its bounds. It is zero only for a workload that surely was not down.
func Figure(down downtime.Bounds) string {
	atLeastASecond := func(d time.Duration) string { return duration(max(d, time.Second)) }
	switch {
	case down.Most == 0:
		return duration(0)
	case !down.AreApart():
		return atLeastASecond(down.Most)
	case !down.WasDown():
		return "up to " + duration(down.Most)
	}
	return atLeastASecond(down.Least) + " to " + duration(down.Most)
}

// WhyApart is one sentence on why some outages' bounds are apart, or empty. It takes the nodes whose spans were not read.
func WhyApart(shown []downtime.Outage, unread []string) string {
	has := func(doubt downtime.Doubt) bool {
		return slices.ContainsFunc(shown, func(o downtime.Outage) bool { return o.Doubt == doubt })
	}
	notAccountedFor := "the journals do not account for all of a workload's pods, as when a node was removed or the workload was scaled"
	if len(unread) > 0 {
		notAccountedFor = "a workload's pods may have run on " + printable.Few(unread) + ", whose journal was not read"
	}
	reasons := joined("; or ",
		ifTrue(has(downtime.EndNotSeen), "nobody saw a pod's end, as in a crash"),
		ifTrue(has(downtime.NotWatched), "a pod was not watched for a while, or its probe flapped"),
		ifTrue(has(downtime.NotAccountedFor), notAccountedFor))
	return ifTrue(reasons != "", "An outage is given as a range where "+reasons+".")
}

func (h *History) whyApart(shown []downtime.Outage) block {
	if text := WhyApart(shown, h.unread); text != "" {
		return line(text)
	}
	return nil
}

// journalsRead is for saved files, which cannot show that a node is missing.
func (h *History) journalsRead() block {
	if len(h.fromJournalsOf) == 0 || !slices.ContainsFunc(h.Periods, func(p *group.Period) bool { return slices.ContainsFunc(p.Outages, isInTrouble) }) {
		return nil
	}
	return line(fmt.Sprintf("Outages count only the pods on %s, whose journals were read.", printable.FewAnd(h.fromJournalsOf)))
}

// notMeasured keeps a complete reboot with no spans from reading as free of outages. A reboot that is not complete has its gap in its heading.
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
	return line(fmt.Sprintf("For %s the journal does not say when pods were Ready, so outages are not known.", printable.Count(n, "reboot")))
}
