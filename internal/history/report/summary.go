package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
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

// tally is how one workload took the reboots that ended a pod of it.
type tally struct {
	workload.Key
	reboots, unclean int
	outages          []downtime.Outage
	// notAllKnown is true if any of its pods was not seen to stop, or any outage may be missing.
	notAllKnown bool

	// Of the last of them.
	worst  *record.Pod
	outage downtime.Outage
	// earlierOutage is of the one before that.
	earlierOutage downtime.Outage
	// lastStop is the worst pod of the last reboot in which one was seen to stop. A crash does not show whether that has been mended.
	lastStop record.Pod
}

func (t *tally) add(p *group.Period, worst *record.Pod) {
	t.reboots++
	if isUnclean(worst) {
		t.unclean++
	}
	t.worst = worst
	if isUnclean(worst) || worst.Outcome == record.Clean {
		t.lastStop = *worst
	}
	outage, found := p.OutageOf(t.Namespace, t.Workload)
	t.earlierOutage = t.outage
	t.outage = outage
	if found {
		t.outages = append(t.outages, outage)
	}
	wellSeen := p.Gap == "" && p.Measured && !outage.Uncertain
	if !wellSeen || worst.Outcome != record.Clean {
		t.notAllKnown = true
	}
}

func (t *tally) wasInTrouble() bool { return t.unclean > 0 || downtime.TotalDown(t.outages) > 0 }

func (t *tally) uncertain() bool {
	return slices.ContainsFunc(t.outages, func(o downtime.Outage) bool { return o.Uncertain && o.Down() > 0 })
}

// tallies has the worst first.
func (s Summary) tallies() []*tally {
	byKey := map[workload.Key]*tally{}
	for _, p := range s.Periods {
		if p.When != group.Reboot {
			continue
		}
		for key, worst := range worstOfEach(p) {
			if byKey[key] == nil {
				byKey[key] = &tally{Key: key}
			}
			byKey[key].add(p, worst)
		}
	}
	down := map[*tally]int64{}
	for _, t := range byKey {
		down[t] = int64(downtime.TotalDown(t.outages))
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b *tally) int {
		return cmp.Or(cmp.Compare(down[b], down[a]), cmp.Compare(b.unclean, a.unclean), a.Compare(b.Key))
	})
}

// worstOfEach has a pod for each workload of a reboot. One that has only an outage on record gets one whose end is unknown.
func worstOfEach(p *group.Period) map[workload.Key]*record.Pod {
	worst := map[workload.Key]*record.Pod{}
	for _, l := range p.Pods {
		held := worst[keyOf(l)]
		if held == nil || l.Outcome.Rank() < held.Outcome.Rank() {
			worst[keyOf(l)] = l
		}
	}
	for _, o := range p.Outages {
		if worst[keyOfOutage(o)] == nil {
			worst[keyOfOutage(o)] = &record.Pod{Outcome: record.Unknown}
		}
	}
	return worst
}

// change is for the last time, so that it goes once that is mended.
func (s Summary) change(t *tally) string {
	return cmp.Or(advice.ForPod(&t.lastStop, s.harmless[t.Key]).Change, advice.ForOutage(t.outage, t.earlierOutage))
}

// WriteTable writes a row for each workload that was down or unclean.
func (s Summary) WriteTable(out io.Writer) error {
	tallies := s.tallies()
	troubled := slices.DeleteFunc(slices.Clone(tallies), func(t *tally) bool { return !t.wasInTrouble() })
	var table block
	if len(troubled) > 0 {
		table = block{{"NAMESPACE", "WORKLOAD", "REBOOTS", "UNCLEAN", "DOWN", "LAST TIME", "CHANGE"}}
	}
	shown := troubled[:min(len(troubled), mostInSummary)]
	for _, t := range shown {
		table = append(table, s.cells(t))
	}
	if folded := len(troubled) - len(shown); folded > 0 {
		table = append(table, []string{fmt.Sprintf("And %s with less trouble. -o json lists them all.", printable.Count(folded, "more workload"))})
	}
	table = slices.Concat(table, theOthers(tallies, len(troubled) > 0), s.caveats(), s.uncertainty())

	blocks := append([]block{table, s.notReadyNow()}, s.downNodeBlocks()...)
	return printable.Fit(s.Width).Rows(out, append(blocks, s.closingLines())...)
}

func (s Summary) cells(t *tally) []string {
	down := "-"
	if total := downtime.TotalDown(t.outages); total > 0 {
		down = marked(total, t.uncertain())
	}
	lastTime := string(t.worst.Outcome)
	if t.outage.Down() > 0 {
		lastTime += ", " + timeDown(t.outage)
	}
	return []string{t.Namespace, t.Workload, strconv.Itoa(t.reboots), strconv.Itoa(t.unclean), down, lastTime, s.change(t)}
}

func theOthers(tallies []*tally, afterATable bool) (lines block) {
	var well, notAllKnown int
	for _, t := range tallies {
		switch {
		case t.wasInTrouble():
			continue
		case t.notAllKnown:
			notAllKnown++
		default:
			well++
		}
	}
	noun := "workload"
	if afterATable {
		noun = "other workload"
	}
	if well > 0 {
		lines = line(fmt.Sprintf("%s stopped cleanly and %s never down.", printable.Count(well, noun), wasOrWere(well)))
		noun = "other workload"
	}
	if notAllKnown > 0 {
		text := fmt.Sprintf("For %s no unclean stop or outage is on record, but not every stop was seen or measured.", printable.Count(notAllKnown, noun))
		lines = append(lines, []string{text})
	}
	return lines
}

func wasOrWere(n int) string {
	if n == 1 {
		return "was"
	}
	return "were"
}

// caveats count the reboots of which the table cannot tell all.
func (s Summary) caveats() block {
	var reboots, crashes, notComplete, notMeasured int
	for _, p := range s.Periods {
		if p.When != group.Reboot {
			continue
		}
		reboots++
		if p.Kind == record.Crash {
			crashes++
		}
		if p.Gap != "" {
			notComplete++
		}
		if !p.Measured {
			notMeasured++
		}
	}
	some := func(n int, words string) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprint(n, " ", words)
	}
	text := joined(", ", some(crashes, "crashed"), some(notComplete, "may lack pods"), some(notMeasured, "had no outages measured"))
	if reboots == 0 && len(s.Periods) > 0 {
		return line("No reboot is on record.")
	}
	if text == "" {
		return nil
	}
	return line(fmt.Sprintf("Of %s, %s.", printable.Count(reboots, "reboot"), text))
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
			Uncertain: t.uncertain(), LastOutcome: t.worst.Outcome, Change: s.change(t),
		}
		if len(t.outages) > 0 {
			item.OutageSeconds = new(downtime.TotalDown(t.outages).Seconds())
		}
		if len(t.outage.Steps) > 0 {
			item.LastOutageSeconds = new(t.outage.Down().Seconds())
		}
		list.Add(item)
	}
	s.addLiveJSON(list)
	return list.End("notRead", append([]NotRead{}, s.NotRead...))
}
