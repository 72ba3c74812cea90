package integration

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/history"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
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
			s.await("the young pod to wait", func() bool { return agent.Counts().Waiting == 1 })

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
	style, err := logging.ParseStyle("info", "json")
	cluster.Check(s, err)
	log := logging.New(file, style, client.Now)

	settings := sweep.Settings{Policy: policy.Default(), Concurrency: 8}
	settings.Policy.SettleTime = 2 * time.Second
	view := nodewatch.New(nodewatch.Options{Node: s.name, Now: client.Now, Wall: wallClock, Uptime: nodewatch.Uptime(false)})
	describe := func(pod *nodewatch.Pod, node *nodewatch.Node) *record.Pod {
		return history.RecordAlone(notes.Config{}, pod, node)
	}
	agent := sweep.NewAgent(view, sweep.Options{
		Settings: func() sweep.Settings { return settings }, Server: sweep.Client{Writer: client},
		Reporter: &telemetry.Deletes{Describe: describe, Config: func() notes.Config { return notes.Config{} }, Now: client.Now, Log: log},
	})
	ignore := func(string, error) {}
	node := kube.Watch[*corev1.Node, *corev1.Node]{Query: kube.NodeQuery(s.name), Shrink: kube.Whole[*corev1.Node], Store: view.NodeStore(), Report: ignore}
	pods := kube.Watch[*corev1.Pod, *nodewatch.Pod]{Query: kube.PodQuery{Node: s.name}.Query(), Shrink: view.PodStore().Shrink, Store: view.PodStore(), Report: ignore}
	ctx, stop := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() { node.Run(ctx, client.Reader) })
	running.Go(func() { pods.Run(ctx, client.Reader) })
	running.Go(func() { agent.Run(ctx) })
	s.Cleanup(func() { stop(); running.Wait() })
	return agent, func() cluster.Log {
		content, err := os.ReadFile(file.Name())
		cluster.Check(s, err)
		return cluster.Log(content)
	}
}

// behind gives an ended pod the times of a node whose clock is three days behind.
var behind = endedAgo(72 * time.Hour)

func endedAgo(ago time.Duration) cluster.Shape {
	return func(p *corev1.Pod) {
		then := metav1.NewTime(time.Now().Add(-ago))
		p.Status.ContainerStatuses[0].State.Terminated.FinishedAt = then
		for i := range p.Status.Conditions {
			p.Status.Conditions[i].LastTransitionTime = then
		}
	}
}

func TestPodDidNotEndBeforeItWasLastSeenRunning(t *testing.T) {
	t.Parallel()
	const minAge = 5 * time.Second
	for name, cut := range map[string]bool{"by the watch": false, "by a later list": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			pod := s.pod("old", cluster.Annotated("nodesweep/min-age", minAge.String()))
			s.c.Create(t, pod)
			s.doomed = append(s.doomed, pod)
			s.start().AwaitReady(t, true)
			time.Sleep(minAge)    // Its creation must not be what keeps it.
			running := time.Now() // The agent counts from the cut, so this comes before it.
			if cut {
				s.proxy.Down()
			}
			s.c.End(t, pod, func(p *corev1.Pod) { cluster.ShutDown(p); behind(p) })
			if cut {
				s.proxy.Up(t)
			}
			s.verify()
			if age := s.proxy.Seen(http.MethodDelete)[0].At.Sub(running); age < minAge {
				t.Errorf("deleted at the age of %s", age)
			}
		})
	}
}

// aheadBy has the server's answers show a clock that is ahead.
func aheadBy(d time.Duration) cluster.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(misdated{w, d}, r)
	}
}

type misdated struct {
	http.ResponseWriter
	by time.Duration
}

func (m misdated) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func (m misdated) WriteHeader(code int) {
	m.Header().Set("Date", time.Now().Add(m.by).UTC().Format(http.TimeFormat))
	m.ResponseWriter.WriteHeader(code)
}

func TestPodKeepsItsHourOnAServerWhoseClockIsAhead(t *testing.T) {
	s := newScene(t)
	pod := s.pod("crashes")
	s.keep(pod)
	a := s.start()
	a.AwaitReady(t, true)
	s.c.End(t, pod, cluster.Exited(1))
	a.AwaitMetric(t, "nodesweep_pods_waiting", 1)

	s.proxy.Intercept(aheadBy(2 * time.Hour))
	s.proxy.CutWatches()
	s.await("it to go by that clock", func() bool {
		s.awaitGone(s.leftovers(1)...)
		swept := a.Log().Lines(t, "deleting pod")
		at, _ := time.Parse(time.RFC3339, swept[len(swept)-1].Text("ts"))
		return time.Until(at) > time.Hour
	})
	s.expectNoDeletes(time.Second)
	s.verify()
}

func TestSlowClockShortensNoAgeWhateverTheKubeletIsCalled(t *testing.T) {
	s := newScene(t)
	slow := time.Now().Add(-2 * time.Hour).UTC()
	status := fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {conditions: [{type: Ready, status: "True", lastHeartbeatTime: %q, lastTransitionTime: %q}]}}`,
		s.name, slow.Format(time.RFC3339), slow.Add(-time.Hour).Format(time.RFC3339))
	s.c.Kubectl(t, "apply", "--server-side", "--force-conflicts", "--subresource=status", "--field-manager=k3s", "-f", cluster.WriteFile(t, "node.yaml", "---\n"+status))
	s.keep(s.pod("young", cluster.Exited(1), evicted, endedAgo(2*time.Hour)))

	// The pod was created a moment ago, so only a later time shows what its age counts from.
	halfAnHourOn := time.Now().Add(30 * time.Minute).Format(time.RFC3339)
	snapshot := s.c.Kubectl(t, "get", "node/"+s.name, "pod/young", "-n", s.name, "-o", "json", "--show-managed-fields")
	created := s.stay[len(s.stay)-1].CreationTimestamp.UTC().Format(time.RFC3339)
	snapshot = strings.ReplaceAll(snapshot, `"creationTimestamp": "`+created, `"creationTimestamp": "2020-01-01T00:00:00Z`)
	plan := cluster.Run(t, s.c.Command(t, binary, "plan", "-f", cluster.WriteFile(t, "pods.json", snapshot), "--now", halfAnHourOn))
	expectText(t, plan, "too-young")
}
