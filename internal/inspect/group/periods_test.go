package group

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
)

// Each of these is a corner that the simulation's default seeds do not reach, and fails without one of this package's special cases.

const up, down, back = record.NodeUp, record.NodeDown, record.NodeBack

type corner struct {
	lines
	want string
}

func expectOfEach(t *testing.T, corners map[string]corner) {
	for name, c := range corners {
		if got := grouped(recordsOf(Records{}, c.lines).Periods()); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestCornersOfWhereAPodGoes(t *testing.T) {
	const rebootB = "reboot b at 1100 (graceful, complete, from 1000)"
	a, b := readyA(), booted(1100, "b", "a")
	earlier := func(p *record.Pod) { p.Earlier = true }
	expectOfEach(t, map[string]corner{
		"a node that is down has a period with no pod": {lines{a, shutdown(1000, false)}, "down a at 1000"},
		"a sweep's copy names a boot that is gone":     {lines{a, b, ended(2000, "old", down, record.Failed, sweeping)}, rebootB + "; earlier old at 2000 failed"},
		"or its reboot is":                             {lines{a, b, ended(2000, "old", back, record.Failed, sweeping)}, rebootB + "; earlier old at 2000 failed"},
		"the lines of a whole boot are lost": {
			lines{a, shutdown(500, false), ended(501, "a", down, record.Failed), booted(1100, "c", "b")},
			"down a at 500 failed; reboot c at 1100 (graceful, complete, from 1000)",
		},
		"the agent that knew the boot before wrote second":        {lines{a, booted(1099, "b", "", func(r *record.Reboot) { r.Gap = record.NoJournal }), b}, rebootB},
		"a drain is called off":                                   {lines{a, cordon(400, true), ended(410, "a", up, record.Failed, drained), cordon(500, false), b}, "up a at 410 failed; " + rebootB},
		"its end came long before the shutdown that is on record": {lines{a, ended(501, "a", down, record.Failed), shutdown(1000, false), b}, "up a at 501 failed; " + rebootB},
		"earlier pods stand at their node's return": {
			lines{a, booted(1100, "b", "a", func(r *record.Reboot) { r.BackAt = at(1095) }), ended(1500, "b", back, record.Failed, earlier)},
			"earlier b at 1095 failed; reboot b at 1095 (graceful, complete, from 1000)",
		},
		"or at the boot's first line":    {lines{a, ended(1500, "a", back, record.Failed, earlier)}, "earlier a at 100 failed"},
		"a line with no UID is no pod's": {lines{a, ended(500, "a", up, record.Failed, func(p *record.Pod) { p.UID = "" })}, ""},
		"a line of the log has no boot":  {lines{a, &record.NodeChange{Header: header(500, record.NodeReady, "")}}, ""},
		"a line of format 1 counts it already": {
			lines{a, ended(500, "a", up, record.Failed), ended(600, "a", up, record.NeverStarted, func(p *record.Pod) {
				p.UID, p.Count, p.Folded = "many", 2, []record.ID{record.IDOf("web")}
			})},
			"up a at 600 never-started",
		},
	})
}

func TestCornersOfARebootThatNoJudgeWrote(t *testing.T) {
	a := readyA()
	ranUnwatched := new(header(1101, record.NodeRanUnwatched, "b"))
	crash, noAgent := booted(1100, "b", "a", ofFormat3(record.Crash, "")), booted(1100, "b", "a", ofFormat3(record.UnknownKind, record.NoAgent))
	graceful := booted(1100, "b", "a", ofFormat3(record.Graceful, ""))
	expectOfEach(t, map[string]corner{
		"the boot before saw its drain and its shutdown": {
			lines{a, cordon(800, true), cordon(805, true), ended(810, "a", up, record.Failed, drained), shutdown(900, true), noAgent},
			"reboot b at 1100 (graceful, no-agent, from 800) failed",
		},
		"the node ran on": {
			lines{a, crash, ranUnwatched, new(header(1102, "another line", "b"))}, "reboot b at 1100 (unknown, missed, from 1000)",
		},
		"a crash lost a pod whose end is not known": {lines{a, crash, ended(1101, "b", back, record.Unknown, noExitCode)}, "reboot b at 1100 (crash, complete, from 1000) lost"},
		"one had failed before it":                  {lines{a, crash, ended(1101, "b", back, record.Failed, inPlace)}, "reboot b at 1100 (crash, complete, from 1000) already-failing"},
		"or may have":                               {lines{a, noAgent, ended(1101, "b", back, record.Failed, inPlace)}, "reboot b at 1100 (unknown, no-agent, from 1000) unknown"},
		"in a shutdown, an error counts":            {lines{a, graceful, ended(1101, "b", back, record.Failed, inPlace)}, "reboot b at 1100 (graceful, complete, from 1000) failed"},
		"and so it does in a drain":                 {lines{a, crash, ended(900, "a", up, record.Failed, inPlace, drained)}, "reboot b at 1100 (crash, complete, from 1000) failed"},
		"but what a judge has said stays": {
			lines{booted(1100, "b", "", func(r *record.Reboot) { r.Kind, r.Gap = record.Crash, record.NoJournal }), ended(1101, "b", back, record.Failed, inPlace)},
			"reboot b at 1100 (crash, no-journal, from 1000) failed",
		},
		"its count has the pods that never started": {
			lines{a, booted(1100, "b", "a", ofFormat3(record.Graceful, ""), func(r *record.Reboot) { r.Ended = 1 }), ended(1101, "b", back, record.NeverStarted)},
			"reboot b at 1100 (graceful, complete, from 1000) never-started",
		},
	})
}

func TestSecondRecordOfAnEndReplacesTheFirstOnlyIfItShowsMore(t *testing.T) {
	first := func(outcome record.Outcome, shapes ...func(*record.Pod)) *record.Pod {
		return ended(1001, "a", down, outcome, shapes...)
	}
	next := func(outcome record.Outcome, shapes ...func(*record.Pod)) *record.Pod {
		return ended(1101, "b", back, outcome, shapes...)
	}
	counts := func(n int) func(*record.Pod) { return func(p *record.Pod) { p.Count = n } }
	leftOut := func(p *record.Pod) { p.LeftOut = true }
	says := func(p *record.Pod) { p.Containers[0].LastLines = []string{"oops"} }
	for name, c := range map[string]struct {
		first, next *record.Pod
		want        string
	}{
		"it knows the outcome":           {first(record.Unknown), next(record.Failed), "failed"},
		"it does not":                    {first(record.Failed, inPlace), next(record.Unknown), "failed"},
		"it outlasted, and then is lost": {first(record.Killed, inPlace, noExitCode), next(record.Lost), "killed"},
		"it has another exit code":       {first(record.Killed, noExitCode), next(record.Failed), "failed"},
		"it counts more of a flood":      {first(record.NeverStarted, counts(2)), next(record.NeverStarted, counts(3)), "never-started, count 3"},
		"only the first saw the drain":   {first(record.Unknown, drained), next(record.Failed), "failed, drained"},
		"only the first has last lines":  {first(record.Unknown, says), next(record.Failed), "failed, oops"},
		"the first was left out":         {first(record.Unknown, leftOut), next(record.Failed), "failed, left out"},
		"the second was":                 {first(record.Failed), next(record.Failed, leftOut), "failed, left out"},
	} {
		pods := recordsOf(Records{}, lines{readyA(), shutdown(1000, true), c.first, booted(1100, "b", "a"), c.next}).Periods()[0].Pods
		got := append([]string{string(pods[0].Outcome)}, pods[0].Containers[0].LastLines...)
		for word, holds := range map[string]bool{"drained": pods[0].Drained, "left out": pods[0].LeftOut, fmt.Sprint("count ", pods[0].Count): pods[0].Count > 0} {
			if holds {
				got = append(got, word)
			}
		}
		if strings.Join(got, ", ") != c.want || len(pods) != 1 || !pods[0].TS.Equal(c.first.TS) {
			t.Errorf("%s: got %d pods and %q, want %s", name, len(pods), got, c.want)
		}
	}
}

func TestPodThatIsRevisedIntoARebootHasOneTimeUnderAnyWindow(t *testing.T) {
	for _, since := range []int64{0, 1050} {
		revised := ended(1002, "a", down, record.Failed, func(p *record.Pod) { p.Revised = true })
		all := lines{readyA(), ended(999, "a", up, record.Failed), shutdown(1000, false), revised, booted(1100, "b", "a")}
		if got := recordsOf(Records{Since: at(since)}, all).Periods()[0].Pods[0].TS; !got.Equal(revised.TS) {
			t.Errorf("since %d: %d", since, second(got))
		}
	}
}

func TestWindowHoldsOnlyWhatItsPeriodsRestOn(t *testing.T) {
	const day = 24 * 3600
	var all lines
	for i := range int64(5) {
		id := fmt.Sprint(i)
		all = append(all, booted(1000*(i+1), id, fmt.Sprint(i-1)), ended(1000*(i+1)+500, id, up, record.Failed, sweeping, func(p *record.Pod) { p.UID = id }))
	}
	copyOfAnOldEnd := ended(3*day+5, "4", up, record.Failed, func(p *record.Pod) { p.UID = "0" })
	oldCopy := ended(6000, "0", down, record.Failed, sweeping)
	n := recordsOf(Records{Since: at(3 * day)}, append(all, copyOfAnOldEnd, oldCopy)).nodes["n"]
	if len(n.lines()) != oldBootsKept || len(n.old) > oldBootsKept || len(n.deletes.byUID) > 0 {
		t.Errorf("it holds %d lines, %d boots and %d deletes", len(n.lines()), len(n.old), len(n.deletes.byUID))
	}
}

func TestNodeThatIsNotWantedHasNoPeriodsAndNoDeletes(t *testing.T) {
	r := recordsOf(Records{Node: "other"}, lines{readyA(), booted(1100, "b", "a")})
	r.AddSaved(&Period{When: Reboot, Reboot: *booted(2100, "c", "b")})
	if periods, deletes := r.Periods(), r.UnrecordedDeletes(); len(periods)+len(deletes) > 0 {
		t.Error(grouped(periods), deletes)
	}
}

func TestDeletesOfAJournalBeginWithItAndNotWithAnOlderLog(t *testing.T) {
	logged := readyA()
	logged.V = 0
	if got := recordsOf(Records{}, lines{logged, booted(1100, "b", "a")}).UnrecordedDeletes(); second(got[0].To) != 1100 {
		t.Error(got)
	}
}

func TestSavedOutagesStayBesideTheLogOfTheSameReboot(t *testing.T) {
	r := recordsOf(Records{}, lines{booted(1100, "b", "a")})
	r.AddSaved(&Period{When: Reboot, Reboot: *booted(1100, "b", "a"), Measured: true, Outages: []downtime.Outage{{Workload: "web"}}})
	if p := r.Periods()[0]; !p.Measured || len(p.Outages) != 1 {
		t.Errorf("%+v", p)
	}
}

func TestLineWithNoNumberMakesNoLoss(t *testing.T) {
	n := numbers{}
	for i, number := range []int64{0, 7, 8, 9} {
		n.add(&record.Header{TS: at(int64(100 + i)), File: record.RebootsFile, Number: number})
	}
	if lost := n.lost(record.RebootsFile); len(lost) > 0 || len(n[record.RebootsFile]) != 1 {
		t.Error(lost, n)
	}
}
