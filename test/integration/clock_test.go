package integration

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
	"github.com/nodesweep/nodesweep/test/cluster"
)

// A test cannot set the machine's clock, so this one runs the agent's parts in its own process.
func TestClockWrongAtBootThenJumps(t *testing.T) {
	t.Parallel()
	for name, wrongBy := range map[string]time.Duration{"ahead": 30 * time.Hour, "behind": -72 * time.Hour, "1970": -time.Since(time.Unix(60, 0))} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.leftovers(3)
			s.keep(s.pod("young", cluster.Exited(1), evicted)) // It has an hour to go, whatever this machine thinks.
			s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now().Add(wrongBy), BootID: "boot-2"})

			var offset atomic.Int64
			offset.Store(int64(wrongBy))
			agent, log := s.startInProcess(func() time.Time { return time.Now().Add(time.Duration(offset.Load())) })
			s.awaitGone(s.doomed...)
			s.await("the young pod to wait", func() bool { return agent.Waiting() == 1 })

			for _, jump := range []time.Duration{0, 5 * time.Hour} {
				offset.Store(int64(jump))
				s.proxy.CutWatches() // Every pod is judged again.
				s.awaitGone(s.leftovers(1)...)
			}
			s.expectNoDeletes(time.Second)
			expect(t, "pods that must stay", s.present(s.stay...), len(s.stay))
			cluster.Judge(t, s.deletions(), log())
		})
	}
}

func evicted(p *corev1.Pod) { p.Status.Reason = "Evicted" }

func (s *scene) startInProcess(wallClock func() time.Time) (*sweep.Agent, func() cluster.Log) {
	o := kube.Options{UserAgent: "nodesweep/test", WallClock: wallClock}
	o.Kubeconfig, _ = s.proxy.Kubeconfig(s, s.id.Token)
	if s.id.Impersonate {
		o.ImpersonateNode = s.name
	}
	client, err := kube.NewWriter(o)
	cluster.Check(s, err)
	file, err := os.Create(s.TempDir() + "/log")
	cluster.Check(s, err)
	log, err := telemetry.NewLog(file, "info", "json")
	cluster.Check(s, err)

	settings := sweep.Settings{Policy: policy.Default(), Concurrency: 8}
	settings.Policy.SettleTime = 2 * time.Second
	node := nodewatch.New(s.name, client.Now, log.Logger, func(policy.Node) {})
	recorder := telemetry.AgentRecorder{
		Records: telemetry.Records{Log: log}, Metrics: telemetry.NewMetrics("test"), Events: telemetry.NewEvents(client, s.name, log.Logger),
	}
	agent := sweep.NewAgent(s.name, node, sweep.Client{Writer: client}, recorder, settings)
	ctx, stop := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() { client.WatchNode(ctx, s.name, node, func(string, error) {}) })
	running.Go(func() { client.WatchPods(ctx, s.name, agent, agent.Relist(), func(string, error) {}) })
	running.Go(func() { agent.Run(ctx) })
	s.Cleanup(func() { stop(); running.Wait() })
	return agent, func() cluster.Log {
		content, err := os.ReadFile(file.Name())
		cluster.Check(s, err)
		return cluster.Log(content)
	}
}
