package telemetry

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// server takes each Event's name once.
type server struct{ events map[string]*corev1.Event }

func (server) Now() time.Time { return time.Now() }

func (s server) CreateEvent(_ context.Context, e *corev1.Event) error {
	if s.events[e.Name] != nil {
		return &kube.Error{Failure: kube.Conflict, Err: errors.New("it exists")}
	}
	s.events[e.Name] = e
	return nil
}

// agent hears of a reboot that was some time ago, and of its pods. It returns how many it has counted.
func (s server) agent(t *testing.T, hasJournal bool, bootID string, ago time.Duration, pods ...*record.Pod) (counted int) {
	style, _ := logging.ParseStyle("info", "json")
	log, metrics := logging.New(io.Discard, style, time.Now), NewMetrics("")
	r := NewReporter(ReporterOptions{
		Out: log, Metrics: metrics, Events: &Events{Server: s, Node: "n", Log: log.Logger}, HasJournal: hasJournal, DryRun: func() bool { return false },
	})
	r.Rebooted(record.Reboot{Kind: record.Graceful, BackAt: time.Now().Add(-ago)})
	for _, pod := range pods {
		r.Unclean(pod, bootID)
	}
	r.report(t.Context())
	families, err := metrics.registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "nodesweep_unclean_exits_total" {
				counted += int(series.GetCounter().GetValue())
			}
		}
	}
	return counted
}

func failed(uid, owner string) *record.Pod {
	return &record.Pod{
		Identity: nodewatch.Identity{Pod: uid, UID: uid, OwnerKind: "ReplicaSet", OwnerUID: owner},
		Seen:     record.NodeBack, Phase: "Failed", Outcome: record.Failed, StatusMessage: "a secret",
		Container: "app", Containers: []record.Container{{Name: "app", ExitCode: new(int32(1)), Message: "a secret"}},
	}
}

func TestOwnerGetsOneEventAndEachPodCountsOnce(t *testing.T) {
	pods := []*record.Pod{failed("a", "web"), failed("b", "web"), failed("c", "api")}
	for name, c := range map[string]struct {
		hasJournal bool
		nextBoot   string
	}{
		"the agent restarts":                       {true, "boot-2"},
		"leftovers lie through a boot, no journal": {false, "boot-3"},
	} {
		s := server{map[string]*corev1.Event{}}
		first := s.agent(t, c.hasJournal, "boot-2", time.Minute, pods...)
		second := s.agent(t, c.hasJournal, c.nextBoot, time.Minute, pods...)
		if first != 3 || second != 0 || len(s.events) != 2 {
			t.Errorf("%s: counted %d and %d, with %d Events", name, first, second, len(s.events))
		}
		for _, e := range s.events {
			if strings.Contains(e.Message, "secret") {
				t.Error(e.Message)
			}
		}
	}
}

func TestRebootIsNotReportedOnceItsEventsMayHaveExpired(t *testing.T) {
	s := server{map[string]*corev1.Event{}}
	if counted := s.agent(t, true, "boot-2", time.Hour, failed("a", "web")); counted != 0 || len(s.events) != 0 {
		t.Errorf("counted %d, with %d Events", counted, len(s.events))
	}
}
