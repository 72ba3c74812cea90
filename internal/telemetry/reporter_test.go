package telemetry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/journal"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// These play the observer's scenarios through a real Recorder, journal and Reporter. Their histories stand beside them.
func TestEventsAndMetricsShowWhatHistoryDoes(t *testing.T) {
	const inTheReboot = "Job failed reboot, ReplicaSet failed reboot, StatefulSet killed reboot, StatefulSet2 failed reboot"
	for scenario, want := range map[string]struct{ warned, counted string }{
		"graceful":                       {"Job ReplicaSet StatefulSet StatefulSet2", inTheReboot},
		"graceful-clock-behind":          {"Job ReplicaSet StatefulSet StatefulSet2", inTheReboot},
		"graceful-then-crash-no-journal": {"Job ReplicaSet StatefulSet StatefulSet2", inTheReboot},
		"drain":                          {"ReplicaSet2 ReplicaSet4", "ReplicaSet2 failed reboot, ReplicaSet4 failed reboot"},
		"server-away":                    {"Job", "Job killed reboot"},
		"failure-then-clean-reboot":      {"", "ReplicaSet failed other"},
		"cancelled-shutdown-and-blip":    {"", "ReplicaSet failed other, ReplicaSet2 killed other"},
		"crash":                          {"", ""},
		"job-and-rollout":                {"", ""},
	} {
		t.Run(scenario, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := &node{T: t, dir: t.TempDir(), stop: func() {}, events: map[string]string{}}
				n.play("../observe/testdata/" + scenario + ".jsonl")
				n.sweep()
				n.stop()
				if got := n.warned(); got != want.warned {
					t.Errorf("warned %q, want %q", got, want.warned)
				}
				slices.Sort(n.counted)
				if got := strings.Join(n.counted, ", "); got != want.counted {
					t.Errorf("counted %q, want %q", got, want.counted)
				}
			})
		})
	}
}

// node is a machine, the agent on it, and a server that takes Events.
type node struct {
	*testing.T
	dir         string
	bootedAt    time.Time
	clockBehind time.Duration
	view        *nodewatch.View
	stop        func()
	counted     []string // by all agents

	mu     sync.Mutex
	events map[string]string // by name, the owner
}

func (*node) Now() time.Time { return time.Now() }

func (n *node) CreateEvent(_ context.Context, e *corev1.Event) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, exists := n.events[e.Name]; exists {
		return &kube.Error{Failure: kube.Conflict, Err: errors.New("it exists")}
	}
	n.events[e.Name] = e.InvolvedObject.Name
	return nil
}

func (n *node) warned() string {
	var owners []string
	for _, owner := range n.events {
		owners = append(owners, owner)
	}
	slices.Sort(owners)
	return strings.Join(owners, " ")
}

func (n *node) check(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) play(path string) {
	text, err := os.ReadFile(path)
	n.check(err)
	for line := range strings.Lines(string(text)) {
		var e struct {
			At           time.Time
			What         string
			Journal      bool
			ClockBehindS int
			Node         *corev1.Node
			Pod          *corev1.Pod
			Pods         []*corev1.Pod
		}
		n.check(json.Unmarshal([]byte(line), &e))
		time.Sleep(time.Until(e.At))
		switch e.What {
		case "machine boots":
			n.bootedAt, n.clockBehind = e.At, time.Duration(e.ClockBehindS)*time.Second
		case "agent starts":
			n.start(e.Journal)
		case "agent stops":
			n.stop()
		case "power cut":
			afterCut := n.TempDir()
			n.check(os.CopyFS(afterCut, os.DirFS(n.dir)))
			n.stop()
			n.dir = afterCut
		case "node":
			n.view.NodeStore().Put(e.Node)
		case "pod":
			n.view.PodStore().Put(n.shrink(e.Pod))
		case "pod gone":
			n.view.PodStore().Remove(n.shrink(e.Pod))
		case "list":
			var pods []*record.Pod
			for _, pod := range e.Pods {
				pods = append(pods, n.shrink(pod))
			}
			n.view.PodStore().Replace(pods)
		}
		synctest.Wait()
	}
}

// shrink gives each owner a UID, which the scenarios leave out.
func (n *node) shrink(pod *corev1.Pod) *record.Pod {
	for i := range pod.OwnerReferences {
		pod.OwnerReferences[i].UID = "of-" + pod.UID
	}
	return n.view.PodStore().Shrink(pod)
}

func (n *node) sweep() {
	time.Sleep(time.Minute)
	for _, pod := range n.view.Snapshot().Pods {
		if policy.Default().Candidate(&pod.Pod) {
			n.view.PodStore().Remove(pod)
		}
	}
	time.Sleep(time.Minute)
}

func (n *node) start(withJournal bool) {
	var j *journal.Journal
	if withJournal {
		j = journal.Open(journal.Options{Dir: n.dir, Now: time.Now})
	}
	facts := &Facts{}
	alive, err := j.Recall(func(fact record.Line) { facts.Add(fact) })
	n.check(err)
	n.view = nodewatch.New(nodewatch.Options{
		Node: "n", Now: time.Now, Wall: func() time.Time { return time.Now().Add(-n.clockBehind) },
		Uptime: func(string) (time.Duration, bool) { return time.Since(n.bootedAt), true }, Earlier: record.NewSignOfLife(alive),
	})
	style, err := logging.ParseStyle("info", "json")
	n.check(err)
	log, metrics := logging.New(io.Discard, style, time.Now), NewMetrics("")
	reporter := NewReporter(ReporterOptions{
		View: n.view, Facts: facts, Metrics: metrics, Events: &Events{Server: n, Node: "n", Log: log.Logger},
		HasJournal: withJournal, DryRun: func() bool { return false },
	})
	recorder := NewRecorder(RecorderOptions{
		Node: "n", View: n.view, Now: time.Now, Log: log, Journal: j, Reporter: reporter,
		Records: func() record.Options { return record.Options{Policy: policy.Default()} },
	})
	ctx, cancel := context.WithCancel(n.Context())
	var parts sync.WaitGroup
	parts.Go(func() { reporter.Run(ctx) })
	parts.Go(func() { recorder.Run(ctx) })
	n.stop = func() {
		cancel()
		parts.Wait()
		n.check(j.Flush(n.Context()))
		n.scrape(metrics)
		n.stop = func() {}
	}
}

func (n *node) scrape(m *Metrics) {
	families, err := m.registry.Gather()
	n.check(err)
	for _, family := range families {
		if family.GetName() != "nodesweep_unclean_exits_total" {
			continue
		}
		for _, series := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range series.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			_, name, _ := strings.Cut(labels["workload"], "/")
			for range int(series.GetCounter().GetValue()) {
				n.counted = append(n.counted, fmt.Sprint(name, " ", labels["outcome"], " ", labels["ended_by"]))
			}
		}
	}
}

// It may outlast its settle time, its node may be paused, or the next reboot may come at once.
func TestLeftoverThatLiesThroughAnotherRebootIsBlamedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text, err := os.ReadFile("../observe/testdata/graceful-then-crash-no-journal.jsonl")
		n := &node{T: t, dir: t.TempDir(), stop: func() {}, events: map[string]string{}}
		n.check(err)
		// From the second boot until that agent has listed the pods.
		boot := strings.Join(slices.Collect(strings.Lines(string(text)))[14:18], "")
		nextBoot := strings.NewReplacer("boot-2", "boot-3", `"at":"2000-01-01T01:01`, `"at":"2000-01-01T01:03`).Replace(boot)
		for _, lines := range []string{boot, nextBoot} {
			n.check(os.WriteFile(n.dir+"/lines", []byte(lines), 0o600))
			n.play(n.dir + "/lines")
			time.Sleep(time.Second)
			n.stop()
		}
		if got := n.warned(); got != "Job ReplicaSet" || len(n.counted) != 2 {
			t.Errorf("warned %q, and counted %q", got, n.counted)
		}
	})
}
