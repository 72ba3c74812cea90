package rolls

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// This file judges from the plan and the test's own watches. It shares no code with nodesweep.

// These are excused, under a ceiling.
const (
	// A node that fails just before the last look cannot be told from one that is up.
	brokenUnseen = "budgets broken by a failure that no Lease showed yet"
	// For a pod under two budgets, Kubernetes updates only one. The other then refuses evictions that it should allow.
	waitsForStale = "waits for a budget whose status Kubernetes has left stale"
)

func (b *budget) selects(p *corev1.Pod) bool { return slices.Contains(b.apps, p.Labels["app"]) }

func (r *roll) inForce() []*budget {
	return slices.DeleteFunc(slices.Clone(r.budgets), func(b *budget) bool { return r.lifted[b] })
}

func (r *roll) isIgnored(kind, name string) bool {
	return slices.Contains(r.ignored, r.namespace+"/"+kind+"/"+name)
}

func (r *roll) deadFor(node string) time.Duration {
	if k := r.kubelets[node]; k != nil && !k.diedAt.IsZero() {
		return time.Since(k.diedAt)
	}
	return 0
}

// serving counts the Ready pods of some apps, on the nodes that are picked.
func (r *roll) serving(apps []string, on func(node string) bool) int {
	return r.count(func(p *corev1.Pod) bool {
		return slices.Contains(apps, p.Labels["app"]) && isReady(p) && on(p.Spec.NodeName)
	})
}

func anywhere(string) bool { return true }

func (r *roll) judgeReboot(node string) {
	r.met.add("reboots")
	for i, name := range r.nodes {
		k := r.kubelets[name]
		arePeers := i < r.planes && slices.Index(r.nodes, node) < r.planes
		switch {
		case name == node:
			continue
		case r.deadFor(name) > kubeletShowsAfter || k.isRebooting():
			r.Errorf("%s is rebooted while %s is down", node, name)
		case arePeers && !k.serverDiedAt.IsZero() && time.Since(k.serverDiedAt) > serverShowsAfter:
			r.Errorf("%s is rebooted while the API server of %s is down", node, name)
		}
	}
	for _, b := range r.inForce() {
		r.judgeBudget(b, node)
	}
}

func (r *roll) judgeBudget(b *budget, node string) {
	taken := r.serving(b.apps, func(n string) bool { return n == node && r.deadFor(n) == 0 })
	left := r.serving(b.apps, func(n string) bool { return n != node && r.deadFor(n) == 0 })
	seemLeft := r.serving(b.apps, func(n string) bool { return n != node && r.deadFor(n) <= kubeletShowsAfter })
	saidSo := slices.ContainsFunc(strings.Split(r.script.said, "\n"), func(line string) bool {
		return strings.Contains(line, "/PodDisruptionBudget/"+b.name+" has ") && strings.HasSuffix(line, "the reboot goes ahead.")
	})
	switch {
	case taken == 0 || left >= r.needs(b):
		return
	case r.isIgnored("PodDisruptionBudget", b.name):
		r.met.add("budgets broken, and ignored")
	case saidSo:
		r.met.add("budgets broken, as the roll said first")
	case seemLeft >= r.needs(b):
		r.met.add(brokenUnseen)
	default:
		r.Errorf("the reboot of %s leaves the budget %s with %d of the %d that it needs", node, b.name, left, r.needs(b))
	}
}

func (r *roll) judgeEviction(p *corev1.Pod) {
	r.met.add("evictions")
	if r.script == nil || r.script.forbidden != "" {
		r.Errorf("%s is evicted by a drain that is forbidden: %+v", p.Name, r.script)
	}
}

func (r *roll) takesPods(node string) bool { return !r.nodeNamed[node].Spec.Unschedulable }

func (r *roll) canLeave(a *app, from string) bool {
	return !a.toleratesAll && slices.ContainsFunc(r.nodes, func(node string) bool {
		isAllowed := a.allowed == nil || slices.Contains(a.allowed, node)
		return node != from && r.takesPods(node) && isAllowed && (node != r.tainted || a.toleratesDedicated)
	})
}

// whyNoDrain plays the drain through in its worst order: first the pods that will not be Ready elsewhere. It is empty if that gets to its end.
func (r *roll) whyNoDrain(node string) string {
	ordinary := slices.DeleteFunc(r.inForce(), func(b *budget) bool { return b.ofOperator })
	for _, b := range ordinary {
		healthy := r.serving(b.apps, anywhere)
		var tied, free []*corev1.Pod
		for _, p := range r.pods {
			isAsked := p.Spec.NodeName == node && p.Status.Phase == corev1.PodRunning && p.DeletionTimestamp == nil && !isDaemon(p)
			switch {
			case !isAsked || !b.selects(p):
				continue
			case slices.ContainsFunc(ordinary, func(other *budget) bool { return other != b && other.selects(p) }):
				return p.Name + " is under two budgets"
			case !isReady(p) && !b.alwaysAllow && healthy < max(1, r.needs(b)):
				return p.Name + " is not Ready"
			case isReady(p) && r.canLeave(r.app(p.Labels["app"]), node):
				free = append(free, p)
			case isReady(p):
				tied = append(tied, p)
			}
		}
		for i, p := range slices.Concat(tied, free) {
			if healthy-min(i, len(tied)) <= r.needs(b) {
				return fmt.Sprintf("the budget %s stops at %s", b.name, p.Name)
			}
		}
	}
	return ""
}

// judgeWait takes a cluster in which every node is up, and nothing has changed for a while.
func (r *roll) judgeWait(s *script) {
	next := slices.IndexFunc(r.nodes, func(name string) bool { return r.kubelets[name].boots == 0 })
	switch {
	case !strings.HasPrefix(s.waitsFor, "a safe moment: ") || next < 0:
		r.Errorf("it is stuck, and its last wait was for %q", s.waitsFor)
	case s.draining != "":
		r.Errorf("it has drained %s, and is stuck", s.draining)
	case r.isShortOn(r.nodes[next]):
		r.met.add("waits for something that is short")
	case r.needsADrain(r.nodes[next]) && r.whyNoDrain(r.nodes[next]) != "":
		r.met.add("waits in place of a drain that is forbidden")
	case r.namesAStaleBudget(s.waitsFor):
		r.met.add(waitsForStale)
	default:
		r.Errorf("%s is safe, and it waits for %s", r.nodes[next], s.waitsFor)
	}
}

func (r *roll) namesAStaleBudget(text string) bool {
	return slices.ContainsFunc(r.inForce(), func(b *budget) bool {
		live, err := r.c.Admin.PolicyV1().PodDisruptionBudgets(r.namespace).Get(r.Context(), b.name, metav1.GetOptions{})
		cluster.Check(r, err)
		return strings.Contains(text, "/PodDisruptionBudget/"+b.name+" ") && int(live.Status.CurrentHealthy) < r.serving(b.apps, anywhere)
	})
}

func (r *roll) movableOn(node string, apps []string) int {
	return r.serving(slices.DeleteFunc(slices.Clone(apps), func(name string) bool { return name == "logs" }), func(n string) bool { return n == node })
}

func (r *roll) isShortOn(node string) bool {
	lacks := func(apps []string, wants int) bool {
		return r.movableOn(node, apps) > 0 && r.serving(apps, anywhere) < wants
	}
	anApp := slices.ContainsFunc(r.apps, func(a *app) bool { return lacks([]string{a.name}, a.replicas) && !r.isIgnored(a.kind, a.name) })
	return anApp || slices.ContainsFunc(r.inForce(), func(b *budget) bool {
		return lacks(b.apps, max(r.replicasOf(b), r.needs(b))) && !r.isIgnored("PodDisruptionBudget", b.name)
	})
}

func (r *roll) needsADrain(node string) bool {
	hasSomewhere := slices.ContainsFunc(r.nodes, func(other string) bool { return other != node && r.takesPods(other) })
	return hasSomewhere && slices.ContainsFunc(r.inForce(), func(b *budget) bool {
		return r.movableOn(node, b.apps) > max(0, r.serving(b.apps, anywhere)-r.needs(b)) && !r.isIgnored("PodDisruptionBudget", b.name)
	})
}

func (r *roll) judgeEnd(s *script) {
	for name, node := range r.nodeNamed {
		if node.Spec.Unschedulable != (name == r.cordoned) {
			r.Errorf("%s is left with unschedulable: %t", name, node.Spec.Unschedulable)
		}
		if boots := r.kubelets[name].boots; !s.interrupted && boots != 1 {
			r.Errorf("%s has had %d reboots", name, boots)
		}
	}
	if succeeded := s.status == 0; succeeded == s.interrupted {
		r.Errorf("it exited %d", s.status)
	}
}
