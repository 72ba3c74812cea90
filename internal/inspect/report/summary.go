package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/advice"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	// mostInSummary workloads, at two lines each, fit on a screen.
	mostInSummary = 10
	// pageWidth is for a summary that goes to a log or a mail.
	pageWidth = 80
)

// Summary is the history by workload.
type Summary struct{ *History }

func (s Summary) reboots() []*group.Period {
	return slices.DeleteFunc(slices.Clone(s.Periods), func(p *group.Period) bool { return p.When != group.Reboot })
}

// change is for the last time, so that it goes once that is mended.
func (s Summary) change(t *tally) string {
	return cmp.Or(advice.ForPod(&t.lastStop, s.harmless[t.Key]).Change, advice.ForOutage(t.outage, t.earlierOutage, t.kind))
}

// WriteTable writes what is down now, and then two lines for each workload that was unclean, or may have been down.
func (s Summary) WriteTable(out io.Writer) error {
	blocks := append(s.downNodeBlocks(), s.notReadyNow(), slices.Concat(s.openingLines(), s.heading()), s.table(), s.closingLines())
	return printable.Fit(cmp.Or(s.Width, pageWidth)).Rows(out, blocks...)
}

func (s Summary) table() (table block) {
	tallies := s.tallies()
	inTrouble := slices.DeleteFunc(slices.Clone(tallies), func(t *tally) bool { return !t.wasInTrouble() })
	if len(inTrouble) > 0 {
		table = block{{"NAMESPACE", "WORKLOAD", "REBOOTS", "UNCLEAN", "DOWN"}}
	}
	shown := inTrouble[:min(len(inTrouble), mostInSummary)]
	var outages []downtime.Outage
	for _, t := range shown {
		table = append(table, []string{t.Namespace, t.Workload, strconv.Itoa(t.reboots), strconv.Itoa(t.unclean), totalDown(t)})
		table = append(table, []string{"  " + s.lastTime(t)})
		outages = append(outages, t.outages...)
	}
	if folded := len(inTrouble) - len(shown); folded > 0 {
		table = append(table, []string{fmt.Sprintf("And %s with less trouble. -o json lists them all.", printable.Count(folded, "more workload"))})
	}
	return slices.Concat(table, theOthers(tallies, len(inTrouble) > 0), s.whyApart(outages))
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
		some("with an incomplete record", func(p *group.Period) bool { return p.Gap != "" }),
		some("whose downtime was not measured", func(p *group.Period) bool { return !p.Measured }))
	text := joined("; ", printable.Count(len(reboots), "reboot")+" "+s.period(reboots), caveats) + "."
	if slices.ContainsFunc(s.Periods, func(p *group.Period) bool { return p.When == group.Earlier || p.When == group.Down }) {
		text += " REBOOTS also counts shutdowns whose next boot is not on record."
	}
	return line(text)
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

// lastTime is the line under a workload's row.
func (s Summary) lastTime(t *tally) string {
	how := string(t.worst.Outcome)
	switch down := t.outage.Down(); {
	case down.WasDown():
		how += ", down for " + timeDown(t.outage)
	case down.Most > 0:
		how += ", perhaps down for " + timeDown(t.outage)
	}
	if t.outage.FellBelowHalf() && !t.outage.Down().WasDown() {
		how += ", fell to " + Fewest(t.outage)
	}
	sentences := []string{"Last time: " + how}
	nothingElseShowsIt := !t.down().WasDown() && !t.outage.FellBelowHalf()
	if at := slices.IndexFunc(t.outages, downtime.Outage.FellBelowHalf); at >= 0 && nothingElseShowsIt {
		sentences = append(sentences, "In an earlier reboot it fell to "+Fewest(t.outages[at]))
	}
	isForAnEarlierStop := isUnclean(&t.lastStop) && !isUnclean(t.worst)
	switch change := s.change(t); {
	case change != "" && isForAnEarlierStop:
		sentences = append(sentences, fmt.Sprintf("For its last stop (%s), %s", t.lastStop.Outcome, change))
	case change != "":
		sentences = append(sentences, printable.Capital(change))
	}
	if t.unmeasured > 0 && len(t.outages) > 0 {
		sentences = append(sentences, "DOWN leaves out "+printable.Count(t.unmeasured, "reboot")+" with no figure")
	}
	return strings.Join(sentences, ". ") + "."
}

func totalDown(t *tally) string {
	if len(t.outages) == 0 {
		return "-"
	}
	return Figure(t.down())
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
	Namespace              string         `json:"namespace"`
	Workload               string         `json:"workload"`
	Reboots                int            `json:"reboots"`
	Unclean                int            `json:"unclean"`
	OutageSeconds          *float64       `json:"outageSeconds"` // null where there is no figure
	LeastOutageSeconds     *float64       `json:"leastOutageSeconds"`
	Unmeasured             int            `json:"unmeasured"`
	Uncertain              bool           `json:"uncertain"`
	LastOutcome            record.Outcome `json:"lastOutcome"`
	LastOutageSeconds      *float64       `json:"lastOutageSeconds"`
	LastLeastOutageSeconds *float64       `json:"lastLeastOutageSeconds"`
	Change                 string         `json:"change"`
}

// WriteJSON writes every workload, those with no trouble too.
func (s Summary) WriteJSON(out io.Writer) error {
	list := printable.NewJSONList(out, "summary")
	for _, t := range s.tallies() {
		item := jsonTally{
			Namespace: t.Namespace, Workload: t.Workload, Reboots: t.reboots, Unclean: t.unclean,
			Unmeasured: t.unmeasured, Uncertain: t.down().AreApart(), LastOutcome: t.worst.Outcome, Change: s.change(t),
		}
		if len(t.outages) > 0 {
			item.OutageSeconds = inSeconds(new(t.down().Most))
			item.LeastOutageSeconds = inSeconds(new(t.down().Least))
		}
		if t.outage.HasFigure() {
			item.LastOutageSeconds = inSeconds(new(t.outage.Down().Most))
			item.LastLeastOutageSeconds = inSeconds(new(t.outage.Down().Least))
		}
		list.Add(item)
	}
	s.addLiveJSON(list)
	return s.endJSON(list)
}
