package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func TestNarrowerPolicyStopsASweepUnderWay(t *testing.T) {
	t.Parallel()
	for name, narrower := range map[string]string{"namespace": "namespaces: {exclude: [scene-*]}", "dry run": "dryRun: true"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a, release := s.midSweep()
			s.setConfig("settleTime: 0s\n" + narrower)
			a.AwaitLine(t, "config reloaded")
			release()
			expect(t, "swept", a.AwaitLine(t, "sweep finished")["swept"], 18.0)
			expect(t, "deletes", s.deletes(), 18)
			s.setConfig("settleTime: 0s")
			s.verify()
		})
	}
}

func TestBadConfigLeavesTheLastGoodOne(t *testing.T) {
	s := newScene(t)
	s.setConfig("{settleTime: 0s, selector: app=web}")
	s.keep(s.pod("unselected", cluster.ShutDown, func(p *corev1.Pod) { p.Labels = nil }))
	a := s.start()
	for i, bad := range []string{"settleTime: 0s\nselecter: app=web", ""} {
		s.setConfig(bad)
		s.await("the rejection", func() bool { return len(a.Log().Lines(t, "config rejected")) == i+1 })
		expect(t, "metric", a.Metric(t, "nodesweep_config_last_reload_successful"), 0)
		s.awaitGone(s.leftovers(1)...)
	}
	expectText(t, a.AwaitLine(t, "config rejected").Text("error"), "config.yaml:2: selecter: unknown key; did you mean selector?")

	s.setConfig("{settleTime: 0s, selector: app=web, concurrency: 2}")
	expect(t, "changes", fmt.Sprint(a.AwaitLine(t, "config reloaded")["changes"]), "[concurrency: 8 -> 2]")
	expect(t, "metric", a.Metric(t, "nodesweep_config_last_reload_successful"), 1)
	s.verify()
}
