package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/inspect/report"
)

// A filter chooses rows and never changes one. These compare the command with itself, so any difference is a fault.

// rowsOf are the JSON's reboots, outages and pods of reboots, which it has one to a line.
func rowsOf(a *answer) (rows []string) {
	for line := range strings.Lines(string(a.text)) {
		if strings.Contains(line, `"reboot":`) || strings.Contains(line, `"complete":`) {
			rows = append(rows, strings.Trim(line, " ,\n"))
		}
	}
	slices.Sort(rows)
	return rows
}

// differingRows are those that only one of two answers has.
func differingRows(a, b *answer) string {
	first, second := rowsOf(a), rowsOf(b)
	isInBoth := func(row string) bool { return slices.Contains(first, row) && slices.Contains(second, row) }
	return strings.Join(slices.DeleteFunc(slices.Concat(first, second), isInBoth), " ")
}

// someFilter also says which outages it must choose.
func (s *score) someFilter(whole *answer) (report.Filter, func(*shownReboot, shownOutage) bool) {
	m := s.machines[1]
	switch s.random.IntN(5) {
	case 0:
		since := time.Unix(s.between(m.truth.reboots[1].began, s.now), 0)
		return report.Filter{Since: since}, func(r *shownReboot, _ shownOutage) bool { return !r.BackAt.Before(since) }
	case 1:
		return report.Filter{Last: true}, func(r *shownReboot, _ shownOutage) bool { return bootNumber(r.BootID) == rebootsInALife+1 }
	case 2:
		return report.Filter{Node: m.name}, func(r *shownReboot, _ shownOutage) bool { return r.Node == m.name }
	case 3:
		if len(whole.Workloads) > 0 {
			workload := pick(m, whole.Workloads...).Workload
			kind, name, _ := strings.Cut(workload, "/")
			return report.Filter{Qualifier: kind, Name: name}, func(_ *shownReboot, o shownOutage) bool { return o.Workload == workload }
		}
	}
	return report.Filter{Namespace: "shop"}, func(*shownReboot, shownOutage) bool { return true }
}

func (s *score) checkAFilter(nodes []report.Node, whole *answer) {
	f, chooses := s.someFilter(whole)
	from := "the agents"
	var filtered *answer
	if s.chance(70) {
		filtered = s.history(nodes, f)
	} else {
		from = "saved JSON"
		filtered = readBack(f, whole.text)
	}
	all := rowsOf(whole)
	for _, row := range rowsOf(filtered) {
		if _, isThere := slices.BinarySearch(all, row); !isThere {
			s.fault("with %+v, from %s, this row is not the whole history's: %s", f, from, row)
		}
	}
	chosen := 0
	for _, r := range whole.Reboots {
		chosen += len(slices.DeleteFunc(slices.Clone(r.outages), func(o shownOutage) bool { return !chooses(r, o) }))
	}
	if got := bytes.Count(filtered.text, []byte(`"lostOnNode"`)); got != chosen {
		s.fault("with %+v, from %s, there are %d outages, and not %d", f, from, got, chosen)
	}
	s.checkExitStatus(filtered, whole, chooses)
}

func (s *score) checkRoundTrip(whole *answer) {
	again := readBack(report.Filter{}, whole.text)
	if !slices.Equal(rowsOf(again), rowsOf(whole)) {
		s.fault("read back, these rows differ: %s", differingRows(again, whole))
	}
	for _, failOn := range []string{"outage=60s", "unclean", "crash"} {
		if again.passes(failOn) != whole.passes(failOn) {
			s.fault("read back, --fail-on %s has another exit status", failOn)
		}
	}
}

// checkAnyOrder reads the same lines shuffled, as from files that were given in any order.
func (s *score) checkAnyOrder(nodes []report.Node) {
	var text bytes.Buffer
	for _, n := range nodes {
		if n.Journal != nil {
			must(n.Journal(context.Background(), journal.Part{}, &text))
		}
	}
	lines := slices.Collect(bytes.Lines(text.Bytes()))
	s.random.Shuffle(len(lines), reflect.Swapper(lines))
	shuffled := readBack(report.Filter{}, slices.Concat(lines...))
	inOrder := readBack(report.Filter{}, text.Bytes())
	if !slices.Equal(rowsOf(shuffled), rowsOf(inOrder)) {
		s.fault("shuffled, these rows differ: %s", differingRows(shuffled, inOrder))
	}
}

// checkExitStatus holds --fail-on outage to the rows that are chosen, whose bounds are held to the truth.
func (s *score) checkExitStatus(filtered, whole *answer, chooses func(*shownReboot, shownOutage) bool) {
	var most int64
	for _, r := range whole.Reboots {
		for _, o := range r.outages {
			if chooses(r, o) {
				most = max(most, o.OutageSeconds)
			}
		}
	}
	if most > 0 && filtered.passes(fmt.Sprintf("outage=%ds", most-1)) {
		s.fault("with %+v, --fail-on outage=%ds passes", filtered.Filter, most-1)
	}
	if filtered.passes(fmt.Sprintf("outage=%ds", most+1)) {
		s.counts[checksThatPass]++
	}
}

// checkSummary holds each workload's totals and advice to the truth, and to the rows that they add up.
func (s *score) checkSummary(whole *answer) {
	var text bytes.Buffer
	must(report.Summary{History: whole.History}.WriteJSON(&text))
	var shown struct {
		Summary []struct {
			Workload, Change                  string
			Unclean                           int
			OutageSeconds, LeastOutageSeconds int64
		}
	}
	must(json.Unmarshal(text.Bytes(), &shown))
	for _, total := range shown.Summary {
		var longest, leastInAll int64
		for _, o := range whole.Workloads {
			if o.Workload == total.Workload {
				longest, leastInAll = max(longest, o.OutageSeconds), leastInAll+o.LeastOutageSeconds
			}
		}
		if total.OutageSeconds < longest || total.LeastOutageSeconds > leastInAll {
			s.fault("the summary has %+v, which its rows do not add up to", total)
		}
		isUnclean := func(p shownPod) bool {
			return p.Subject() == total.Workload && p.OfAReboot() && p.Outcome.Unclean() && (p.Reboot != "" || p.Earlier)
		}
		if total.Unclean == 0 && slices.ContainsFunc(whole.Pods, isUnclean) {
			s.fault("the summary has no unclean end of %s", total.Workload)
		}
		allWereRead := !s.machines[0].unreadable
		if strings.Contains(total.Change, "replica") && allWereRead && s.readinessOf(total.Workload).at(s.now) > 1 {
			s.fault("%s has several Ready pods, and is told: %s", total.Workload, total.Change)
		}
	}
}
