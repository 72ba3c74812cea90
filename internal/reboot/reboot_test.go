package reboot

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// TestMain seeds the properties. -rapid.seed and -rapid.checks still override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// life is the facts that agents with a journal would write of one node, and what really happened to it.
type life struct {
	*rapid.T
	node   string
	now    time.Time
	boot   int
	serial int
	facts  []*record.Line
	truth  map[string]truth // by the boot ID that the reboot led to
	stays  []string         // the pods that restart in place
}

type truth struct {
	kind    Kind
	drained bool
	pods    map[string]record.Outcome
}

func pick[V any](t *rapid.T, label string, values ...V) V {
	return rapid.SampledFrom(values).Draw(t, label)
}

func (l *life) bootID() string { return fmt.Sprint(l.node, "-", l.boot) }

func (l *life) add(msg string, r record.Record, c record.Change) {
	l.now = l.now.Add(time.Second)
	r.Node, r.BootID = l.node, l.bootID()
	l.facts = append(l.facts, &record.Line{V: record.Version, TS: l.now, Msg: msg, Record: r, Change: c})
}

func (l *life) change(msg string, c record.Change) {
	c.Since = l.now.Add(time.Second)
	l.add(msg, record.Record{}, c)
}

// end records a pod's, perhaps first without its containers'.
func (l *life) end(r record.Record) record.Record {
	l.serial++
	if r.UID == "" {
		r.UID, r.Phase = fmt.Sprint(l.node, "-pod-", l.serial), "Failed"
	}
	r.FinishedAt = l.now.Format(time.RFC3339)
	if early := r; rapid.Bool().Draw(l.T, "late news") {
		early.Outcome = record.Unknown
		l.add(record.PodEnded, early, record.Change{})
	}
	if r.Outcome == "" {
		r.Outcome = pick(l.T, "outcome", record.Clean, record.Clean, record.Clean, record.Clean, record.Killed, record.Failed)
	}
	r.Containers = []record.Container{{ExitCode: new(int32)}}
	l.add(record.PodEnded, r, record.Change{})
	return r
}

func (l *life) some(r record.Record) (ends []record.Record) {
	for range rapid.IntRange(0, 2).Draw(l.T, "pods") {
		ends = append(ends, l.end(r))
	}
	return ends
}

func (l *life) drain() []record.Record {
	l.change(record.NodeCordoned, record.Change{Cordoned: true})
	return l.some(record.Record{Seen: record.NodeUp, Drained: true, Cause: policy.Evicted})
}

func (l *life) shutDown(cordoned bool) []record.Record {
	l.change(record.NodeNotReady, record.Change{ShuttingDown: true, Cordoned: cordoned})
	return l.some(record.Record{Seen: record.NodeDown, Cause: policy.Shutdown})
}

// live is what can befall a node and be no reboot.
func (l *life) live() {
	for _, event := range rapid.SliceOfN(rapid.IntRange(0, 2), 0, 3).Draw(l.T, "events") {
		switch event {
		case 0:
			l.drain()
			l.change(record.NodeUncordoned, record.Change{})
		case 1:
			l.shutDown(false)
			l.change(record.NodeReady, record.Change{})
		default:
			l.change(record.NodeNotReady, record.Change{})
			l.some(record.Record{Seen: record.NodeUp, Cause: policy.Evicted})
			l.change(record.NodeReady, record.Change{})
		}
	}
}

func (l *life) reboot() {
	var ends []record.Record
	want := truth{kind: pick(l.T, "kind", Graceful, Graceful, Crash), pods: map[string]record.Outcome{}}
	cordoned := rapid.Bool().Draw(l.T, "drain")
	if cordoned {
		ends = l.drain()
		want.drained = len(ends) > 0
	}
	inPlace := record.Record{Seen: record.NodeBack, Phase: "Running", Outcome: record.Lost}
	if want.kind == Graceful {
		ends, inPlace.Outcome = append(ends, l.shutDown(cordoned)...), ""
	}
	booted := record.Change{PreviousBootID: l.bootID(), LastAlive: l.now, AgentStopped: want.kind == Graceful, ShuttingDown: want.kind == Graceful, Watched: true}
	l.boot, l.now = l.boot+1, l.now.Add(time.Minute)
	booted.BootedAt = l.now
	l.change(record.NodeReady, record.Change{Cordoned: cordoned})
	for _, inPlace.UID = range l.stays {
		ends = append(ends, l.end(inPlace))
	}
	for _, r := range ends {
		want.pods[r.UID], booted.Expected = r.Outcome, append(booted.Expected, record.IDOf(r.UID))
	}
	l.add(record.NodeBooted, record.Record{}, booted)
	for _, r := range ends { // The sweep records them again.
		if r.Seen == record.NodeDown {
			r.Seen = record.NodeBack
			l.add("swept pod", r, record.Change{})
		}
	}
	if l.truth[l.bootID()] = want; cordoned {
		l.change(record.NodeUncordoned, record.Change{})
	}
}

func anyCluster(t *rapid.T) (facts []*record.Line, reboots map[string]truth) {
	reboots = map[string]truth{}
	for _, node := range []string{"a", "b"} {
		l := &life{T: t, node: node, now: time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC), truth: reboots, stays: []string{node + "-csi"}}
		l.change(record.NodeReady, record.Change{})
		for range rapid.IntRange(1, 3).Draw(t, "reboots") {
			l.live()
			l.reboot()
		}
		facts = append(facts, l.facts...)
	}
	return facts, reboots
}

func TestEachRebootHasItsOwnPodsAndNoOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		facts, want := anyCluster(t)
		got := map[string]truth{}
		for _, p := range Of(facts) {
			if p.When == Reboot && p.Gap == "" {
				got[p.BootID] = truth{p.Kind, p.Drained, map[string]record.Outcome{}}
				for _, l := range p.Pods {
					got[p.BootID].pods[l.UID] += l.Outcome
				}
			} else if p.When != Up {
				t.Fatalf("%+v", p)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v\nwant %v", got, want)
		}
	})
}

func drop(t *rapid.T, facts []*record.Line) []*record.Line {
	facts = slices.Clone(facts)
	for range rapid.IntRange(1, len(facts)).Draw(t, "dropped") {
		i := rapid.IntRange(0, len(facts)-1).Draw(t, "fact")
		facts = slices.Delete(facts, i, i+1)
	}
	return facts
}

func TestAnyOrderOfTheSameFactsGivesTheSameReboots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		facts, _ := anyCluster(t)
		if rapid.Bool().Draw(t, "with gaps and ties") {
			facts = drop(t, facts)
			for _, l := range facts {
				l.TS = l.TS.Truncate(10 * time.Second)
			}
		}
		if want, got := Of(facts), Of(rapid.Permutation(facts).Draw(t, "order")); !reflect.DeepEqual(got, want) {
			t.Fatal("they differ")
		}
	})
}

func TestDroppingFactsNeverMakesAnUncleanRebootAllClean(t *testing.T) {
	clean := 0
	rapid.Check(t, func(t *rapid.T) {
		facts, reboots := anyCluster(t)
		for _, p := range Of(drop(t, facts)) {
			if !p.AllClean() {
				continue
			}
			clean++
			for uid, outcome := range reboots[p.BootID].pods {
				if outcome != record.Clean {
					t.Fatalf("%s was %s in %s", uid, outcome, p.BootID)
				}
			}
		}
	})
	if clean < 50 {
		t.Errorf("only %d reboots were all clean, which proves little", clean)
	}
}
