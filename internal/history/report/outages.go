package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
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

// outageRows is a table of them, each with a strip of its Ready pods over time.
func outageRows(p *group.Period) block {
	down := wentDown(p)
	if len(down) == 0 {
		return nil
	}
	shown := down[:min(len(down), mostOutages)]
	from, to := wholeMinutes(shown)
	times := fmt.Sprintf("READY PODS, %s TO %s", from.Local().Format("15:04"), to.Local().Format("15:04"))
	table := block{{"  NAMESPACE", "WORKLOAD", times, "FEWEST", "DOWN"}}
	for _, o := range shown {
		fewest := fmt.Sprint(o.FewestReady, " of ", o.ReadyBefore)
		table = append(table, []string{"  " + o.Namespace, o.Workload, strip(o, from, to), fewest, timeDown(o)})
	}
	if folded := down[len(shown):]; len(folded) > 0 {
		text := fmt.Sprintf("  And %s, none down for more than %s. -o json lists them all.", printable.Count(len(folded), "more workload"), duration(folded[0].Down()))
		table = append(table, []string{text})
	}
	return table
}

// wholeMinutes spans all of some outages, with a little room on either side.
func wholeMinutes(outages []downtime.Outage) (from, to time.Time) {
	var times []time.Time
	for _, o := range outages {
		times = append(times, o.Steps[0].At, o.Until())
	}
	first := slices.MinFunc(times, time.Time.Compare)
	last := slices.MaxFunc(times, time.Time.Compare)
	margin := last.Sub(first)/stripCells + 3*time.Second
	return first.Add(-margin).Truncate(time.Minute), last.Add(margin + time.Minute).Truncate(time.Minute)
}

// strip shows in each cell the fewest pods of that time: as many as before, some, or none.
func strip(o downtime.Outage, from, to time.Time) string {
	cell := to.Sub(from) / stripCells
	var text strings.Builder
	for i := range time.Duration(stripCells) {
		ready := o.ReadyDuring(from.Add(i*cell), from.Add((i+1)*cell))
		switch {
		case ready >= o.ReadyBefore:
			text.WriteString("█")
		case ready > 0:
			text.WriteString("▄")
		default:
			text.WriteString("░")
		}
	}
	return text.String()
}

func timeDown(o downtime.Outage) string {
	text := marked(o.Down(), o.Uncertain)
	if o.Steps[len(o.Steps)-1].Ready == 0 {
		return text + ", not back"
	}
	return text
}

// marked is never zero, since that would read as never down.
func marked(down time.Duration, uncertain bool) string {
	text := duration(max(down, time.Second))
	if uncertain {
		return text + "?"
	}
	return text
}

// uncertainty explains the mark, if any is shown.
func (h *History) uncertainty() block {
	for _, p := range h.Periods {
		if slices.ContainsFunc(wentDown(p), func(o downtime.Outage) bool { return o.Uncertain }) {
			return line("A time with a ? is uncertain: it rests on a crash's last sign of life, or on a time that no journal covers.")
		}
	}
	return nil
}

// notMeasured keeps a complete reboot with no spans from reading as one with no outage. The heading of any other names its gap.
func (h *History) notMeasured() block {
	n := 0
	for _, p := range h.Periods {
		if p.When == group.Reboot && p.Gap == "" && !p.Measured {
			n++
		}
	}
	if n == 0 {
		return nil
	}
	return line(fmt.Sprintf("For %s the journal has no Ready times, so outages are not known.", printable.Count(n, "reboot")))
}
