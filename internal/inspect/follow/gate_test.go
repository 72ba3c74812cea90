package follow

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// scenario wants "reboot", "drain for" some budgets, or "wait for" the names that --ignore must then take. It may want some words too.
type scenario struct {
	name, want, says string
	play             func(*scene)
}

func outcome(v Verdict) string {
	text := "reboot"
	if !v.Safe {
		text = "wait for " + strings.Join(v.Ignore, " ")
	} else if len(v.DrainFor) > 0 {
		text = "drain for " + strings.Join(v.DrainFor, " ")
	}
	return strings.NewReplacer("x/", "", "PodDisruptionBudget", "pdb").Replace(text)
}

func expectVerdicts(t *testing.T, scenarios []scenario) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			s := newScene()
			c.play(s)
			v := s.judge()
			if words := v.awaited() + strings.Join(v.Warnings, " "); outcome(v) != c.want || !strings.Contains(words, c.says) {
				t.Errorf("got %q and %q, want %q and %q", outcome(v), words, c.want, c.says)
			}
			if v.Safe && c.says == "" && len(v.Warnings) > 0 {
				t.Errorf("it warns: %q", v.Warnings)
			}
			s.Ignore = append(s.Ignore, v.Ignore...)
			if again := s.judge(); !again.Safe {
				t.Errorf("with the flags that it gave, it waits for %s", again.awaited())
			}
		})
	}
}

func TestGateWaitsForANodeThatIsDown(t *testing.T) {
	expectVerdicts(t, []scenario{
		{"all is well", "reboot", "", func(s *scene) { s.lease("b", 15) }},
		{"another is not Ready", "wait for node/b", "not Ready", func(s *scene) { s.notReady("b") }},
		{"it is itself not Ready", "reboot", "", func(s *scene) { s.notReady("a") }},
		{"it is itself silent", "reboot", "", func(s *scene) {
			s.run("Deployment/web", "a")
			s.run("StatefulSet/db", "b c")
			s.budget("db", 1)
			s.lease("a", 16)
		}},
		{"and its pods may be keeping a budget", "wait for node/a", "has not been renewed", func(s *scene) { s.needsADrain(); s.lease("a", 16) }},
		{"until it is not Ready", "reboot", "", func(s *scene) { s.needsADrain(); s.lease("a", 60); s.notReady("a") }},
		{"a Lease is overdue", "wait for node/b", "has not been renewed", func(s *scene) { s.lease("b", 16) }},
		{"a slow kubelet's is not", "reboot", "", func(s *scene) { s.lease("b", 30).Spec.LeaseDurationSeconds = new(int32(120)) }},
		{"a dead node's clock was ahead", "wait for node/b", "", func(s *scene) { renewedAgo(s.lease("b", 16), -3600) }},
		{"no managedFields, and renewed", "reboot", "", func(s *scene) { renewedAgo(s.lease("b", 0), 5).ManagedFields = nil }},
		{"no managedFields, and not renewed", "wait for node/b", "", func(s *scene) { renewedAgo(s.lease("b", 0), 16).ManagedFields = nil }},
		{"a removed node's Lease", "reboot", "", func(s *scene) { s.lease("gone", 900) }},
		{"a silent node's pods still read as Ready", "wait for node/b StatefulSet/db pdb/db", "its pod's node is down", func(s *scene) {
			s.run("StatefulSet/db", "a b c")
			s.budget("db", 2)
			s.lease("b", 20)
		}},
	})
}

func TestGateCountsTheAPIServers(t *testing.T) {
	const unnamed = "wait for kube-system/Lease/apiserver"
	expectVerdicts(t, []scenario{
		{"all write", "reboot", "", func(s *scene) { s.controlPlane("a b c", "a b c", "") }},
		{"one's etcd is frozen", "wait for node/b", "its etcd", func(s *scene) { s.controlPlane("a b c", "a c", "b") }},
		{"its Lease has been removed", "wait for node/b", "", func(s *scene) { s.controlPlane("a b c", "a c", "") }},
		{"the silent one is its own", "reboot", "", func(s *scene) { s.controlPlane("a b c", "b c", "a") }},
		{"its own and another", "wait for node/c", "", func(s *scene) { s.controlPlane("a b c", "b", "a c") }},
		{"it is a worker", "reboot", "", func(s *scene) { s.controlPlane("b c", "c", "b") }},
		{"none has a Lease", "reboot", "", func(s *scene) { s.controlPlane("a b c", "", "") }},
		{"a replaced node's Lease", "reboot", "", func(s *scene) { s.controlPlane("a b c", "a b c", "old") }},
		{"hosts have other names", "reboot", "", func(s *scene) { s.controlPlane("a b c", "h1 h2 h3", "") }},
		{"one wrote under its node's name before", "reboot", "", func(s *scene) { s.controlPlane("a b c", "h1 h2 h3", "b") }},
		{"one of those is silent", unnamed, "2 of 3", func(s *scene) { s.controlPlane("a b c", "h1 h2", "h3") }},
		{"the silent one has its node's name", "wait for node/b", "", func(s *scene) { s.controlPlane("a b c", "h1 h3", "b") }},
		{"its node is down too", "wait for node/b", "node/b, not Ready. To go", func(s *scene) { s.controlPlane("a b c", "a c", "b"); s.notReady("b") }},
	})
}

func TestGateWaitsForWhatIsAlreadyShort(t *testing.T) {
	const web, logs = "Deployment/web", "DaemonSet/logs"
	expectVerdicts(t, []scenario{
		{"a pod crashes elsewhere", "wait for " + web, "1 of 2 Ready (CrashLoopBackOff)", func(s *scene) { s.run(web, "a"); s.run(web, "b", crashing) }},
		{"a pod crashes here", "reboot", "", func(s *scene) { s.run(web, "b"); s.run(web, "a", crashing) }},
		{"a pod is missing", "wait for " + web, "no pod has been made", func(s *scene) { s.run(web, "a b"); s.wants(web, 3) }},
		{"a pod is between two crashes", "wait for " + web, "only just restarted", func(s *scene) { s.run(web, "a"); s.run(web, "b", justRestarted) }},
		{"a rollout's extra pod", "reboot", "", func(s *scene) { s.run(web, "a b"); s.run(web, "c", crashing); s.wants(web, 2); s.budget("web", 1) }},
		{"a DaemonSet", "reboot", "", func(s *scene) { s.run(logs, "a"); s.run(logs, "b", crashing) }},
		{"a static pod's peer", "wait for Pod/etcd-b", "not Ready", func(s *scene) { s.run("/etcd", "a", static); s.run("/etcd", "b", static, crashing) }},
		{"pods that run once", "reboot", "", func(s *scene) {
			s.run("Run/build", "a", runsOnce)
			s.run("Run/build", "b", runsOnce, crashing)
			s.wants("Run/build", workload.Unknown)
		}},
		{"one ReplicaSet of two", "wait for " + web, "1 of 2 Ready (no pod has been made) in its ReplicaSet web-blue", func(s *scene) {
			s.run(web, "a", inSet("blue"))
			s.run(web, "b c", inSet("green"))
			s.wants("ReplicaSet/web-blue", 2)
			s.wants("ReplicaSet/web-green", 2)
		}},
		{"a budget over two workloads", "wait for pdb/mon", "2 of 3 Ready", func(s *scene) {
			s.run("Deployment/mon", "a b")
			s.run("Deployment/mon2", "c", crashing)
			s.budget("mon", 1, "mon2")
		}},
		{"a Job's pod does not make up for one", "wait for pdb/web", "2 of 3 Ready", func(s *scene) {
			s.run(web, "a")
			s.run("/debug", "b", bare, crashing)
			s.run("Job/j", "c", api("batch/v1"))
			s.budget("web", 1, "debug", "j")
		}},
		{"its budget is not named as well", "wait for " + web, "", func(s *scene) { s.run(web, "a c"); s.run(web, "b", crashing); s.budget("web", 1) }},
		{"a budget with no pod", "reboot", "", func(s *scene) { s.budget("web", 1) }},
		{"ordinary pods that are named as static ones", "reboot", "", func(s *scene) {
			s.run("Deployment/one", "a", func(p *corev1.Pod) { p.Name = "etcd-a" })
			s.run("Deployment/two", "b", func(p *corev1.Pod) { p.Name = "etcd-b" }, crashing)
		}},
		{"a dead pod under a budget", "reboot", "", func(s *scene) { s.run(web, "a b"); s.run(web, "c", dead); s.wants(web, 2); s.budget("web", 1) }},
		{"a count cannot be read", "wait for " + web, "cannot be read (refused)", func(s *scene) {
			s.run(web, "a b")
			s.controller(web, func(c *workload.Controller) { c.Unread = errors.New("refused") })
		}},
		{"a workload is new on the node", "wait for " + web, "not been asked yet", func(s *scene) { s.run(web, "a b"); clear(s.facts.Controllers.ByKey) }},
	})
}

func TestGateBeginsNoDrainThatCannotFinish(t *testing.T) {
	const drain, wait, app = "drain for pdb/db", "wait for pdb/db", "Deployment/app"
	expectVerdicts(t, []scenario{
		{"the budget allows the reboot", "reboot", "", func(s *scene) { s.run("StatefulSet/db", "a b c"); s.budget("db", 2) }},
		{"it needs a drain", drain, "", func(s *scene) { s.needsADrain() }},
		{"the command cannot drain", wait, "allows 1 disruption, so drain first", func(s *scene) { s.needsADrain(); s.Drains = false }},
		{"it is ignored", "reboot", "", func(s *scene) { s.needsADrain(); s.Ignore = Ignored{"x/pdb/db"} }},
		{"it has no status yet", "reboot", "", func(s *scene) { s.run(app, "a"); s.budget("app", 1).Status = policyv1.PodDisruptionBudgetStatus{} }},
		{"nor is it then an obstacle", drain, "", func(s *scene) {
			s.needsADrain()
			s.run(app, "a", crashing)
			s.budget("app", 1).Status = policyv1.PodDisruptionBudgetStatus{}
		}},
		{"its status expects no pod", wait, "allows 0 disruptions", func(s *scene) {
			s.run("/db", "a", bare)
			s.budget("db", 0).Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1}
		}},
		{"its status is from before an edit", wait, "allows 0 disruptions", func(s *scene) { s.run("StatefulSet/db", "a b c"); s.budget("db", 2).Generation = 2 }},
		{"one replica that must stay", "wait for pdb/db pdb/app", "app has 1 Ready pod on a, and allows 0 disruptions, so it would stop a drain", func(s *scene) {
			s.needsADrain()
			s.run(app, "a")
			s.budget("app", 1)
		}},
		{"that one is ignored", wait, "would stop a drain; x/PodDisruptionBudget/db has 2 Ready pods on a, and allows 1 disruption, so a reboot with no drain breaks it", func(s *scene) {
			s.needsADrain()
			s.run(app, "a")
			s.budget("app", 1)
			s.Ignore = Ignored{"x/pdb/app"}
		}},
		{"a pod crashes under a budget", wait, "app would stop a drain at the pod app-3, which is not Ready (CrashLoopBackOff)", func(s *scene) {
			s.needsADrain()
			s.run(app, "a", crashing)
			s.budget("app", 1)
		}},
		{"no drain is needed for that", "reboot", "", func(s *scene) { s.run(app, "a", crashing); s.budget("app", 1) }},
		{"its budget always lets it go", drain, "", func(s *scene) {
			s.needsADrain()
			s.run(app, "a", crashing)
			s.budget("app", 1).Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
		}},
		{"its budget is healthy", drain, "", func(s *scene) { s.needsADrain(); s.run(app, "a", crashing); s.run(app, "b"); s.budget("app", 1) }},
		{"its budget asks for none", drain, "", func(s *scene) { s.needsADrain(); s.run(app, "a", crashing); s.run(app, "b"); s.budget("app", 0) }},
		{"it asks for none, and has none", wait, "", func(s *scene) { s.needsADrain(); s.run(app, "a", crashing); s.budget("app", 0) }},
		{"a Pending pod", drain, "", func(s *scene) { s.needsADrain(); s.run(app, "a", pending); s.budget("app", 1) }},
		{"a pod under two budgets", wait, "under two budgets", func(s *scene) { s.needsADrain(); s.budget("all", 0, "db") }},
		{"a budget that cannot be counted", wait, "SyncFailed", func(s *scene) {
			s.run("StatefulSet/db", "a b c")
			s.budget("db", 2).Status = policyv1.PodDisruptionBudgetStatus{Conditions: []metav1.Condition{{Reason: policyv1.SyncFailedReason}}}
		}},
	})
}

func TestGateBeginsNoDrainThatWouldNotHelp(t *testing.T) {
	const drain, wait, tied = "drain for pdb/db", "wait for pdb/db", "no drain helps, as the pod db-0 can run on no other node"
	expectVerdicts(t, []scenario{
		{"they tolerate the cordon", wait, "tolerates a cordon", func(s *scene) { s.needsADrain(toleratesAll) }},
		{"the last look sees them back", wait, "", func(s *scene) { s.needsADrain(toleratesAll); s.cordon("a"); s.Drains = false }},
		{"a selector ties them", wait, tied, func(s *scene) { s.needsADrain(selectsItsNode) }},
		{"their affinity does", wait, tied, func(s *scene) { s.needsADrain(needsOneOf("a")) }},
		{"their other node is cordoned", wait, tied, func(s *scene) { s.needsADrain(needsOneOf("a", "b")); s.cordon("b") }},
		{"their other node is free", drain, "", func(s *scene) { s.needsADrain(needsOneOf("a", "b")) }},
		{"the others are tainted", wait, tied, func(s *scene) { s.needsADrain(); s.taint("b", "c") }},
		{"they tolerate that", drain, "", func(s *scene) { s.needsADrain(toleratesDedicated); s.taint("b", "c") }},
		{"one is tied, and could be evicted first", wait, tied, func(s *scene) {
			s.run("StatefulSet/db", "a", selectsItsNode)
			s.run("Deployment/b", "a b")
			s.budget("db", 2, "b")
		}},
		{"one is tied, and two may be down", drain, "", func(s *scene) {
			s.run("StatefulSet/db", "a", selectsItsNode)
			s.run("Deployment/b", "a a b")
			s.budget("db", 2, "b")
		}},
		{"a tied pod that its budget lets go", drain, "", func(s *scene) { s.needsADrain(); s.run("StatefulSet/pg", "a b", selectsItsNode); s.budget("pg", 1) }},
		{"no other node takes pods", "reboot", "db has 2 Ready pods on a, and allows 1 disruption. No other node takes pods", func(s *scene) { s.needsADrain(); s.cordon("b", "c") }},
		{"the only other is down, and ignored", "reboot", "No other node takes pods", func(s *scene) {
			s.run("StatefulSet/db", "a a")
			s.budget("db", 1)
			s.cordon("b")
			s.notReady("c")
			s.Ignore = Ignored{"node/c"}
		}},
	})
}

func TestGateTriesTheDrainForAnOperatorsBudget(t *testing.T) {
	const drain, osd = "drain for pdb/osd", "Deployment/osd"
	expectVerdicts(t, []scenario{
		{"a custom resource owns the budget", drain, "", func(s *scene) {
			s.run(osd, "a", selectsItsNode)
			s.budget("osd", 1).OwnerReferences = byCustomResource()
		}},
		{"it owns the pods", drain, "", func(s *scene) { s.run("Engine/osd", "a", selectsItsNode, api("longhorn.io/v1")); s.budget("osd", 1) }},
		{"it owns their workload", drain, "", func(s *scene) {
			s.run(osd, "a", selectsItsNode)
			s.controller(osd, func(c *workload.Controller) { c.Owners = byCustomResource() })
			s.budget("osd", 1)
		}},
		{"Kubernetes' own kind owns the budget", "wait for pdb/osd", "", func(s *scene) {
			s.run(osd, "a")
			s.budget("osd", 1).OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment"}}
		}},
		{"it overlaps another", "drain for pdb/db", "", func(s *scene) { s.needsADrain(); s.budget("all", 0, "db").OwnerReferences = byCustomResource() }},
		{"in a cluster of one", "reboot", "No other node", func(s *scene) {
			s.run(osd, "a")
			s.budget("osd", 1).OwnerReferences = byCustomResource()
			s.facts.Nodes = s.facts.Nodes[:1]
		}},
	})
}

func TestGateCountsADaemonSetsPodsAndNeverWaitsForItsOwn(t *testing.T) {
	const dns, web = "DaemonSet/dns", "Deployment/web"
	expectVerdicts(t, []scenario{
		{"they make up the budget", "reboot", "", func(s *scene) { s.run(dns, "b c"); s.run(web, "a"); s.budget("web", 2, "dns") }},
		{"the one here breaks it", "reboot", "That counts a DaemonSet's pod", func(s *scene) { s.run(dns, "a b"); s.run(web, "a"); s.budget("web", 2, "dns") }},
		{"it has only those", "reboot", "That counts a DaemonSet's pod", func(s *scene) { s.run(dns, "a b"); s.run(dns, "c", crashing); s.budget("dns", 2) }},
		{"the one here crashes", "reboot", "", func(s *scene) {
			s.run(dns, "a", crashing)
			s.run(dns, "b c")
			s.run(web, "a")
			s.budget("web", 2, "dns")
		}},
		{"one elsewhere crashes", "wait for pdb/web", "2 of 3 Ready", func(s *scene) { s.run(dns, "b", crashing); s.run(dns, "c"); s.run(web, "a"); s.budget("web", 1, "dns") }},
		{"its budget would refuse it", "drain for pdb/db", "dns has 1 Ready pod", func(s *scene) { s.needsADrain(); s.run(dns, "a"); s.budget("dns", 1) }},
	})
}

func TestGateSaysWhatWillHappen(t *testing.T) {
	const web = "Deployment/web"
	job := api("batch/v1")
	expectVerdicts(t, []scenario{
		{"a Job is running", "reboot", "x/Job/backup is running on a, and will be interrupted.", func(s *scene) { s.run("Job/backup", "a", job) }},
		{"not here, or not now", "reboot", "", func(s *scene) {
			s.run("Job/b", "b", job)
			s.run("Job/c", "a", job, dead)
			s.run("Job/d", "a", job, pending)
		}},
		{"every replica is here", "reboot", "every Ready replica on a", func(s *scene) { s.run(web, "a a") }},
		{"it has only one", "reboot", "", func(s *scene) { s.run(web, "a") }},
		{"a drain will move them", "drain for pdb/web", "", func(s *scene) { s.run(web, "a a"); s.budget("web", 1) }},
		{"a bare pod in a drain", "drain for pdb/db", "x/Pod/debug-3 has no controller", func(s *scene) { s.needsADrain(); s.run("/debug", "a", bare) }},
		{"a bare pod with none", "reboot", "", func(s *scene) { s.run("/debug", "a", bare) }},
	})
}

func TestDryRunSaysWhetherItWouldWaitAndDrain(t *testing.T) {
	for want, play := range map[string]func(*scene){
		"a is safe to reboot as it is.":                                                           func(*scene) {},
		"a is safe to drain and reboot. The drain is for x/PodDisruptionBudget/db.":               func(s *scene) { s.needsADrain() },
		"a is not safe to reboot now.":                                                            func(s *scene) { s.notReady("c") },
		"a is not safe to reboot now. Once it is, it needs a drain for x/PodDisruptionBudget/db.": func(s *scene) { s.needsADrain(); s.notReady("c") },
	} {
		s := newScene()
		play(s)
		if v := s.judge(); v.summary() != want || (v.awaited() == "") != v.Safe {
			t.Errorf("got %q and %q, want %q", v.summary(), v.awaited(), want)
		}
	}
}
