package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/history/report/group"
	"github.com/nodesweep/nodesweep/internal/inspect/advice"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// mostInSummary rows leave room for the lines under them on a screen of 24.
const mostInSummary = 16

// Summary is the history by workload.
type Summary struct{ *History }

func (s Summary) reboots() []*group.Period {
	return slices.DeleteFunc(slices.Clone(s.Periods), func(p *group.Period) bool { return p.When != group.Reboot })
}

// change is for the last time, so that it goes once that is mended.
func (s Summary) change(t *tally) string {
	return cmp.Or(advice.ForPod(&t.lastStop, s.harmless[t.Key]).Change, advice.ForOutage(t.outage, t.earlierOutage))
}

// WriteTable writes a row for each workload that was down or unclean.
func (s Summary) WriteTable(out io.Writer) error {
	tallies := s.tallies()
	inTrouble := slices.DeleteFunc(slices.Clone(tallies), func(t *tally) bool { return !t.wasInTrouble() })
	var table block
	if len(inTrouble) > 0 {
		table = block{{"NAMESPACE", "WORKLOAD", "REBOOTS", "UNCLEAN", "DOWN", "LAST TIME", "CHANGE"}}
	}
	shown := inTrouble[:min(len(inTrouble), mostInSummary)]
	for _, t := range shown {
		table = append(table, s.cells(t))
	}
	if folded := len(inTrouble) - len(shown); folded > 0 {
		table = append(table, []string{fmt.Sprintf("And %s with less trouble. -o json lists them all.", printable.Count(folded, "more workload"))})
	}
	table = slices.Concat(table, theOthers(tallies, len(inTrouble) > 0), s.doubts(table))

	blocks := append([]block{slices.Concat(s.openingLines(), s.heading()), table, s.notReadyNow()}, s.downNodeBlocks()...)
	return printable.Fit(s.Width).Rows(out, append(blocks, s.closingLines())...)
}

// heading says which reboots the table covers, and of how many it cannot tell all.
func (s Summary) heading() block {
	reboots := s.reboots()
	if len(reboots) == 0 {
		if len(s.Periods) == 0 {
			return nil // The closing lines say so.
		}
		return line("No reboot is on record.")
	}
	some := func(words string, is func(*group.Period) bool) string {
		n := len(slices.DeleteFunc(slices.Clone(reboots), func(p *group.Period) bool { return !is(p) }))
		if n == 0 {
			return ""
		}
		return fmt.Sprint(n, " ", words)
	}
	caveats := joined(", ",
		some("crashed", func(p *group.Period) bool { return p.Kind == record.Crash }),
		some("may lack pods", func(p *group.Period) bool { return p.Gap != "" }),
		some("had no outages measured", func(p *group.Period) bool { return !p.Measured }))
	return line(joined("; ", printable.Count(len(reboots), "reboot")+" "+s.period(reboots), caveats) + ".")
}

func (s Summary) period(reboots []*group.Period) string {
	first := clock(reboots[0].At)
	last := clock(reboots[len(reboots)-1].At)
	switch {
	case !s.Filter.Since.IsZero():
		return "since " + clock(s.Filter.Since)
	case first == last:
		return "at " + last
	}
	return "from " + first + " to " + last
}

func (s Summary) cells(t *tally) []string {
	lastTime := string(t.worst.Outcome)
	switch {
	case t.outage.Down() > 0:
		lastTime += ", " + timeDown(t.outage)
	case t.outage.FellBelowHalf():
		lastTime += ", " + fewest(t.outage)
	}
	return []string{t.Namespace, t.Workload, strconv.Itoa(t.reboots), strconv.Itoa(t.unclean), totalDown(t), lastTime, s.change(t)}
}

func totalDown(t *tally) string {
	if len(t.outages) == 0 {
		return "-"
	}
	text := marked(t.down(), t.uncertain())
	if at := slices.IndexFunc(t.outages, downtime.Outage.FellBelowHalf); at >= 0 && t.down() == 0 {
		text += ", fell to " + fewest(t.outages[at])
	}
	if t.unmeasured > 0 {
		text += fmt.Sprintf(", %d not measured", t.unmeasured)
	}
	return text
}

func theOthers(tallies []*tally, afterATable bool) block {
	var others, notAllSeen int
	for _, t := range tallies {
		if t.wasInTrouble() {
			continue
		}
		others++
		if t.notAllSeen {
			notAllSeen++
		}
	}
	noun := "workload"
	if afterATable {
		noun = "other workload"
	}
	switch {
	case others == 0:
		return nil
	case notAllSeen == 0:
		return line(printable.Count(others, noun) + " stopped cleanly, with no outage.")
	case notAllSeen == others:
		return line(hasOrHave(others, noun) + " no unclean stop or outage on record, but not every stop was seen or measured.")
	}
	return line(fmt.Sprintf("%s no unclean stop or outage on record. For %d of them, not every stop was seen or measured.", hasOrHave(others, noun), notAllSeen))
}

// notReadyNow names each workload once.
func (s Summary) notReadyNow() (lines block) {
	named := map[workload.Key]bool{}
	for _, n := range s.notReady {
		key := workload.Key{Namespace: n.Namespace, Workload: n.Workload}
		if !named[key] && !s.isDown(n.Node) && s.showsLatestOf(n.Node) {
			named[key] = true
			lines = append(lines, []string{n.sentence()})
		}
	}
	return lines
}

type jsonTally struct {
	Namespace         string         `json:"namespace"`
	Workload          string         `json:"workload"`
	Reboots           int            `json:"reboots"`
	Unclean           int            `json:"unclean"`
	OutageSeconds     *float64       `json:"outageSeconds"` // null where there is no figure
	Unmeasured        int            `json:"unmeasured"`
	Uncertain         bool           `json:"uncertain"`
	LastOutcome       record.Outcome `json:"lastOutcome"`
	LastOutageSeconds *float64       `json:"lastOutageSeconds"`
	Change            string         `json:"change"`
}

// WriteJSON writes every workload, those with no trouble too.
func (s Summary) WriteJSON(out io.Writer) error {
	list := printable.NewJSONList(out, "summary")
	for _, t := range s.tallies() {
		item := jsonTally{
			Namespace: t.Namespace, Workload: t.Workload, Reboots: t.reboots, Unclean: t.unclean,
			Unmeasured: t.unmeasured, Uncertain: t.uncertain(), LastOutcome: t.worst.Outcome, Change: s.change(t),
		}
		if len(t.outages) > 0 {
			item.OutageSeconds = new(t.down().Seconds())
		}
		if t.outage.HasFigure() {
			item.LastOutageSeconds = new(t.outage.Down().Seconds())
		}
		list.Add(item)
	}
	s.addLiveJSON(list)
	return list.End("notRead", append([]NotRead{}, s.NotRead...))
}
