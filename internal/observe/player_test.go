package observe

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// play gives the events to the agents that they start, and returns each history that they ask for.
func play(t *testing.T, events []event) (text string) {
	r := &rig{T: t, stop: func() {}}
	var nodes kube.View[*corev1.Node]
	for _, e := range events {
		time.Sleep(time.Until(e.At))
		synctest.Wait()
		switch e.What {
		case "machine boots":
			r.bootedAt, r.behind = e.At, time.Duration(e.ClockBehindS)*time.Second
		case "agent starts":
			node := nodewatch.New("n", time.Now)
			options := Options{
				Node: "n", Now: time.Now, Wall: r.wall, Outlet: r, Logs: r, Relist: func() {}, State: node.Node,
				Uptime: func(string) (time.Duration, bool) { return time.Since(r.bootedAt), true },
			}
			r.crashed = false
			if e.Journal {
				options.Journal = r
			} else {
				r.facts = nil
			}
			agent := New(options, Settings{Policy: policy.Default()})
			check(t, agent.Recall())
			ctx, cancel := context.WithCancel(t.Context())
			var running sync.WaitGroup
			running.Go(func() { agent.Run(ctx) })
			r.agent, r.stop, nodes = agent, func() { cancel(); running.Wait() }, kube.Both[*corev1.Node](node, agent.Nodes())
		case "agent stops":
			r.stop()
		case "power cut":
			r.crash()
		case "node":
			nodes.Put(e.Node)
		case "node gone":
			nodes.Remove(e.Node)
		case "list":
			check(t, r.agent.Replace(func(each func(*corev1.Pod)) error {
				for _, pod := range e.Pods {
					each(pod)
				}
				return nil
			}))
			r.agent.SetCurrent(true)
		case "pod":
			r.agent.Put(e.Pod)
		case "pod gone":
			r.agent.Remove(e.Pod)
		case "watch cut":
			r.agent.SetCurrent(false)
		case "history":
			text += history(r.facts, e.At)
		default:
			t.Fatalf("no such event: %q", e.What)
		}
		synctest.Wait()
	}
	r.stop()
	time.Sleep(time.Second)
	return text
}
