package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

var (
	reboots   = flag.Int("reboots", 4000, "how many to play")
	firstSeed = flag.Uint64("seed", 1, "that of the first life")
	tell      = flag.Bool("tell", false, "play one life, and print all that happens in it")
)

// tally is what a run came to, by what is counted.
type tally map[string]int

func TestHistoryIsTrueOfRandomLives(t *testing.T) {
	counts := tally{}
	lives := *reboots / rebootsInALife
	var trace *strings.Builder
	if *tell {
		lives, trace = 1, &strings.Builder{}
	}
	for seed := *firstSeed; seed < *firstSeed+uint64(lives); seed++ {
		w := live(seed, trace)
		w.checkHistory(counts)
		if len(w.truth.wrongs) == 0 {
			continue
		}
		counts["lives that fail"]++
		if counts["lives that fail"] <= 100 {
			t.Errorf("-seed %d -tell: %s", seed, strings.Join(slices.Compact(w.truth.wrongs), "; "))
		}
	}
	if *tell {
		t.Log(trace)
		return
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%8d %s", counts[what], what)
	}
	for _, what := range []string{"complete", "complete crashes", "complete drains", "not complete", "stop times", "certain outages of over 2 s", "uncertain outages"} {
		if counts[what] < *reboots/100 {
			t.Errorf("only %d %s, which proves little", counts[what], what)
		}
	}
}

// These are too rare for the usual run to meet.
func TestHistoryIsTrueOfRareLives(t *testing.T) {
	for what, seed := range map[string]uint64{
		"a drain takes a crash-looping pod, whose status then has no times": 50920,
		"a pod that was Terminating before the boot still reads as running": 82933,
	} {
		w := live(seed, nil)
		w.checkHistory(tally{})
		if len(w.truth.wrongs) > 0 {
			t.Errorf("%s: %q", what, w.truth.wrongs)
		}
	}
}

func (w *world) wrong(format string, args ...any) {
	w.truth.wrongs = append(w.truth.wrongs, fmt.Sprintf(format, args...))
}

func bootNumber(id string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(id, "boot-"))
	return n
}

// periods is the history since some time, as from this node's journal and a perfect one of another node's.
func (w *world) periods(since time.Time) []*reboot.Period {
	facts := reboot.Facts{Since: since}
	for _, l := range w.disk.facts {
		facts.Add(l)
	}
	if w.journal {
		facts.Add(new(w.disk.signOfLife()))
	}
	var elsewhere []reboot.Span
	for _, s := range w.truth.spans {
		if s.boot == 0 {
			span := record.Span{Namespace: "shop", Workload: s.workload, Pod: record.IDOf(s.pod), From: time.Unix(s.from, 0)}
			elsewhere = append(elsewhere, reboot.Span{Node: "other", Span: span})
		}
	}
	return facts.Periods(elsewhere, time.Unix(w.now, 0))
}

// rows leaves out the agent's own pods, and those that never started.
func rows(p *reboot.Period) []*record.Line {
	return slices.DeleteFunc(slices.Clone(p.Pods), func(l *record.Line) bool {
		return l.OwnerName == "nodesweep" || l.Outcome == record.NeverStarted
	})
}

func (w *world) checkHistory(counts tally) {
	counts["reboots"] += rebootsInALife
	for _, why := range w.truth.excused {
		counts[why]++
	}
	periods := w.periods(time.Time{})
	w.checkEachEndOnce(periods)
	complete := map[int]bool{}
	for _, p := range periods {
		if p.When != reboot.Reboot {
			continue
		}
		w.checkStopTimes(p, counts)
		ended := bootNumber(p.PreviousBootID)
		if ended == 0 {
			ended = bootNumber(p.BootID) - 1
		}
		truth := w.truth.reboots[ended]
		if truth == nil {
			w.wrong("%s follows no reboot", p.BootID)
			continue
		}
		if p.Gap == "" && w.leftNoTrace(p, ended) {
			counts[untraceable]++
			w.countIfWrong(counts, func() { w.checkComplete(p, truth, tally{}) })
			complete[ended] = true
			continue
		}
		w.checkTimes(p, truth)
		if p.Gap != "" {
			counts["not complete"]++
			w.checkKindIsPossible(p, ended, counts)
			continue
		}
		complete[ended] = true
		w.checkComplete(p, truth, counts)
		if ended+1 != bootNumber(p.BootID) {
			w.wrong("%s is complete, and hides a boot", p.BootID)
		}
		w.checkOutages(p, truth, counts)
	}
	for ended, truth := range w.truth.reboots {
		if w.journal && !w.troubled && !truth.inAHurry && !truth.bootedCordoned && !complete[ended] {
			w.wrong("nothing was away, and the reboot that ended boot-%d is not complete", ended)
		}
	}
	w.checkSinceChangesNoJudgement(periods)
}

func (w *world) checkComplete(p *reboot.Period, truth *trueReboot, counts tally) {
	counts["complete"]++
	if p.Kind == reboot.Crash {
		counts["complete crashes"]++
	}
	if truth.inAHurry {
		counts["complete crashes within 2 s of a change, whose changed pods are not checked"]++
	}
	if p.Drained {
		counts["complete drains"]++
	}
	if want := map[how]reboot.Kind{graceful: reboot.Graceful, crashed: reboot.Crash}[truth.how]; p.Kind != want {
		w.wrong("%s is %s, and was %q", p.BootID, p.Kind, want)
	}
	found := map[string]bool{}
	for _, l := range p.Pods {
		found[l.UID] = true
	}
	for uid, e := range truth.ends {
		if !found[uid] && !e.optional {
			w.wrong("%s lacks %s", p.BootID, uid)
		}
	}
	for _, l := range rows(p) {
		w.checkRow(p, l, truth.ends[l.UID], counts)
	}
}

func (w *world) checkRow(p *reboot.Period, l *record.Line, e *end, counts tally) {
	counts["pods of complete reboots"]++
	switch {
	case e == nil:
		w.wrong("%s has %s, which it did not end", p.BootID, l.UID)
	case l.Outcome == record.Unknown && !slices.Contains(e.outcomes, record.Unknown):
		counts["of those unknown, as no agent was shown their end"]++
		if (e.run != nil && e.run.endIsShown && e.run.stopBegan != 0) || p.Kind == reboot.Crash {
			w.wrong("%s has %s as unknown, though that can be known", p.BootID, l.UID)
		}
	case !slices.Contains(e.outcomes, l.Outcome):
		w.wrong("%s has %s as %s, and it was %v", p.BootID, l.UID, l.Outcome, e.outcomes)
	case l.Limit != "" && e.limit != "" && l.Limit != e.limit:
		w.wrong("%s has %s at the limit %q, and it was %q", p.BootID, l.UID, l.Limit, e.limit)
	case l.Drained != e.drained && len(e.outcomes) == 1 && !w.truth.reboots[bootNumber(p.PreviousBootID)].inAHurry:
		w.wrong("%s has %s with drained: %t", p.BootID, l.UID, l.Drained)
	}
}

const untraceable = "complete, though the node went on with no agent and left no trace of that"

// leftNoTrace is true if the node ran after its last sign of life, and no pod that an agent saw has a time from then. Nothing can find that.
func (w *world) leftNoTrace(p *reboot.Period, ended int) bool {
	truth, boot := w.truth.reboots[ended], bootNumber(p.BootID)
	wentOn := truth.unwatched || boot > ended+1
	return wentOn && w.truth.traces[boot] <= truth.lastAlive+lastMoment
}

// countIfWrong is for a check that does not fail the test.
func (w *world) countIfWrong(counts tally, check func()) {
	before := w.truth.wrongs
	check()
	if len(w.truth.wrongs) > len(before) {
		counts[untraceable+", and with a wrong pod, outcome or kind"]++
	}
	w.truth.wrongs = before
}

// checkKindIsPossible is for a reboot that may stand for several.
func (w *world) checkKindIsPossible(p *reboot.Period, ended int, counts tally) {
	if p.Kind != reboot.Crash {
		return
	}
	for boot := ended; boot < bootNumber(p.BootID); boot++ {
		r := w.truth.reboots[boot]
		if r.how == crashed || r.powerCut || (r.how == forced && w.talos) {
			return
		}
	}
	// With no agent, a Terminating pod that outlasted the shutdown reads as lost. So does all else if the agent died and left no trace.
	if !w.truth.reboots[ended].unwatched {
		w.wrong("%s is a crash, and there was none", p.BootID)
	} else {
		counts["not complete, and taken for a crash with no agent there"]++
	}
}

func (w *world) checkEachEndOnce(periods []*reboot.Period) {
	seen := map[[2]string]string{}
	for _, p := range periods {
		for _, l := range p.Pods {
			key := [2]string{l.UID, l.StartedAt}
			if l.Ends() == 0 || l.Outcome == record.AlreadyFailing {
				continue
			}
			if first, repeated := seen[key]; repeated {
				w.wrong("one end of %s is in %s and in %s", l.UID, first, p.BootID)
			}
			seen[key] = p.BootID
		}
	}
}

// runOf is nil if the record names none.
func (w *world) runOf(l *record.Line) *run {
	startedAt, _ := time.Parse(time.RFC3339, l.StartedAt)
	for _, r := range w.truth.runs[l.UID] {
		if r.started == startedAt.Unix()+w.skew {
			return r
		}
	}
	return nil
}

func within(seconds, a, b int64) bool { return max(a-b, b-a) <= seconds }

func (w *world) checkStopTimes(p *reboot.Period, counts tally) {
	for _, l := range rows(p) {
		if l.StopSeconds == nil {
			continue
		}
		counts["stop times"]++
		r := w.runOf(l)
		took := int64(0)
		if r.stopBegan != 0 {
			took = r.ended - r.stopBegan
		}
		if !within(2, *l.StopSeconds, took) {
			w.wrong("%s has %s at %d s, and it took %d", p.BootID, l.UID, *l.StopSeconds, took)
		}
	}
}

func (w *world) checkTimes(p *reboot.Period, truth *trueReboot) {
	latest := w.truth.reboots[bootNumber(p.BootID)-1]
	downAt := p.DownAt.Unix()
	switch {
	case p.DownAt.IsZero():
		if p.Gap != reboot.NoJournal {
			w.wrong("%s has a journal, and no downAt", p.BootID)
		}
	case p.Gap == "" && !p.DownAtUncertain && !within(2, downAt, truth.downAt):
		w.wrong("%s went down %d s from its downAt", p.BootID, truth.downAt-downAt)
	case p.Gap == "" && !within(62, downAt, truth.downAt):
		w.wrong("%s went down %d s from its last sign of life", p.BootID, truth.downAt-downAt)
	case downAt > latest.offAt:
		w.wrong("%s has a downAt at which the node was off", p.BootID)
	}
	backAt := p.BackAt.Unix()
	if p.Gap == "" && (backAt < latest.bootedAt-2 || backAt > latest.backAt+2) && !slices.Contains(w.truth.readyChangedAt, backAt) {
		w.wrong("%s was back %d s from its backAt", p.BootID, latest.backAt-backAt)
	}
}

// checkEvents takes the unclean pods of the latest reboot as they stand now, since an Event cannot be taken back.
func (t *truth) checkEvents(w *world) {
	var facts []*record.Line
	for _, l := range w.disk.facts {
		if l.Span == nil && bootNumber(l.BootID) >= w.boot-2 {
			facts = append(facts, l)
		}
	}
	for _, p := range reboot.Of(facts) {
		if p.When != reboot.Reboot || p.BootID != w.bootID() {
			continue
		}
		for _, l := range rows(p) {
			if l.Outcome.Unclean() {
				t.checkBlame(w, p, l)
			}
		}
	}
}

func (t *truth) checkBlame(w *world, p *reboot.Period, l *record.Line) {
	for boot := w.boot - 1; boot > 0; boot-- {
		e := t.reboots[boot].ends[l.UID]
		if e == nil || !slices.ContainsFunc(e.outcomes, record.Outcome.Unclean) {
			continue
		}
		if boot < w.boot-1 && !w.journal {
			t.excused[l.UID] = "pods of an earlier reboot shown in the latest, with no journal; the server refuses a second Event"
		}
		return
	}
	r := w.runOf(l)
	unwatched := p.Gap != "" || t.reboots[w.boot-1].unwatched
	switch {
	case r != nil && unwatched && (r.stopBegan != 0 || l.Seen == record.NodeDown):
		t.excused[l.UID] = "Events for a pod that a rollout or a called-off shutdown ended uncleanly, with no journal or no agent there"
	case r != nil && unwatched && !l.Terminated() && !r.ofALoop:
		t.excused[l.UID] = "Events for a container that failed for the first time just before a shutdown that no agent saw"
	default:
		w.wrong("%s blames %s as %s, which no reboot ended so", p.BootID, l.UID, l.Outcome)
	}
}

// judgement is all that a reboot says.
func judgement(p *reboot.Period) string {
	text := fmt.Sprint(p.BootID, p.Kind, p.Gap, p.Drained, p.DownAt, p.BackAt, p.Outages)
	for _, l := range p.Pods {
		text += fmt.Sprint(" ", l.UID, ":", l.Outcome)
	}
	return text
}

func (w *world) checkSinceChangesNoJudgement(whole []*reboot.Period) {
	since := time.Unix(w.between(w.truth.reboots[1].began, w.now), 0)
	judgements := func(periods []*reboot.Period) (all []string) {
		for _, p := range periods {
			if p.When == reboot.Reboot && !p.At.Before(since) {
				all = append(all, judgement(p))
			}
		}
		return all
	}
	if got, want := judgements(w.periods(since)), judgements(whole); !slices.Equal(got, want) {
		w.wrong("since %s it is\n%s\nand not\n%s", since.UTC().Format(time.TimeOnly), got, want)
	}
}

// checkOutages counts the truth second by second.
func (w *world) checkOutages(p *reboot.Period, truth *trueReboot, counts tally) {
	reported := map[string]bool{}
	for _, o := range p.Outages {
		reported[o.Workload] = true
		if o.Uncertain {
			counts["uncertain outages"]++
			continue
		}
		want := w.trueOutage(o.Workload, bootNumber(p.PreviousBootID), truth.began)
		// Whole seconds cannot tell whether a pod that ended just before the start was the first to be stopped.
		wantIfItWas := w.trueOutage(o.Workload, bootNumber(p.PreviousBootID), truth.began-lastMoment)
		counts["certain outages"]++
		if want > 2 {
			counts["certain outages of over 2 s"]++
		}
		got := int64(o.Down().Seconds())
		switch {
		case within(2, got, want) || within(2, got, wantIfItWas):
		case w.agentWasLateDuring(o):
			counts["certain outages that are wrong, as a pod was Ready with no agent to write that down, and left no trace"]++
		default:
			w.wrong("%s has %s down for %d s, and it was %d", p.BootID, o.Workload, got, want)
		}
	}
	for _, e := range truth.ends {
		workload := e.pod.kind + "/" + e.pod.name
		canBeDown := e.pod.kind == "ReplicaSet" || e.pod.kind == "StatefulSet"
		if canBeDown && p.Measured && !reported[workload] && !truth.inAHurry && w.trueOutage(workload, bootNumber(p.PreviousBootID), truth.began) > 2 {
			w.wrong("%s has no row for %s, which was down", p.BootID, workload)
		}
	}
}

// agentWasLateDuring is true if some boot in an outage had no agent at all, none for its first half minute, or crashed just after a change.
func (w *world) agentWasLateDuring(o reboot.Outage) bool {
	from, to := o.Steps[0].At.Unix(), o.Steps[len(o.Steps)-1].At.Unix()
	for ended, r := range w.truth.reboots {
		next := w.truth.reboots[ended+1]
		nextInAHurry := next != nil && next.inAHurry && next.offAt <= to
		if r.backAt >= from && r.backAt <= to && (r.listedAt == 0 || r.listedAt > r.backAt+30 || nextInAHurry) {
			return true
		}
	}
	return false
}

// trueOutage is the seconds with no Ready pod, from the workload's first loss in the reboot until it has as many as before.
func (w *world) trueOutage(workload string, boot int, began int64) (seconds int64) {
	var losses []int64
	for _, s := range w.truth.spans {
		if s.workload == workload && s.boot == boot && s.to >= began {
			losses = append(losses, s.to)
		}
	}
	if len(losses) == 0 {
		return 0
	}
	first, last := slices.Min(losses), slices.Max(losses)
	before := max(1, min(w.truth.readyAt(workload, began-1), w.truth.readyAt(workload, first-1)))
	for second := first; second < w.now; second++ {
		ready := w.truth.readyAt(workload, second)
		if ready >= before && second >= last {
			break
		}
		if ready == 0 {
			seconds++
		}
	}
	return seconds
}
