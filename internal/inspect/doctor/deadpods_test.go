package doctor

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	evictedLately = "phase: Failed, reason: Evicted, conditions: [{type: Ready, status: 'False', lastTransitionTime: " + lately + "}]"
	evictedNow    = "phase: Failed, reason: Evicted, conditions: [{type: Ready, status: 'False', lastTransitionTime: '2026-01-03T00:00:00Z'}]"
	overQuota     = "exceeded quota: small, requested: count/pods=1, used: count/pods=2, limited: count/pods=2"
)

// wantingTwo is a Deployment with a dead pod, and whatever its controller says.
func (s *scene) wantingTwo(failure, metadata, status string) *scene {
	condition := ""
	if failure != "" {
		condition = "conditions: [{type: ReplicaFailure, status: 'True', message: '" + failure + "'}]"
	}
	s.object(deployments, "web", "", "replicas: 2, selector: {matchLabels: {app: web}}", condition)
	s.object(replicaSets, "web-1", owned("Deployment", "web"), "", "")
	return s.pod(strings.TrimSuffix(owned("ReplicaSet", "web-1")+", "+metadata, ", "), "", status)
}

func TestBlockingLeftovers(t *testing.T) {
	const sweep = "sweep --all-nodes -n a -l app=web --min-age 0"
	ofWeb := owned("ReplicaSet", "web-1")
	cases{
		"a full quota: " + sweep + ": 0 of 2 pods, while nodesweep keeps 1 dead pod (p) for up to 59m more": func(s *scene) { s.wantingTwo(overQuota, "", evictedLately) },
		"its words, at once: " + sweep + ": limited: count/pods=2":                                          func(s *scene) { s.wantingTwo(overQuota, "", evictedNow) },
		"a stalled rollout: " + sweep + ": does not say why":                                                func(s *scene) { s.wantingTwo("", "", evictedLately) },
		"about to be replaced": func(s *scene) { s.wantingTwo("", "", evictedNow) },
		"replaced": func(s *scene) {
			s.wantingTwo("", "", evictedLately).pod(ofWeb, "", isReady).pod(ofWeb, "", "phase: Pending")
		},
		"some other failure":  func(s *scene) { s.wantingTwo("serviceaccount web not found", "", evictedLately) },
		"no sweep would help": func(s *scene) { s.wantingTwo(overQuota, "annotations: {nodesweep/min-age: 1d}", evictedLately) },
		"kept for good": func(s *scene) {
			s.wantingTwo(overQuota, "", evictedLately).policy.MinAge[policy.Evicted] = policy.Never
		},
		"the agent's next move": func(s *scene) { s.wantingTwo(overQuota, "", "phase: Failed, reason: Terminated") },
	}.run(t, blockingLeftovers)
}

func TestNotRestarted(t *testing.T) {
	ended := func(at string) string {
		return "{state: {terminated: {exitCode: 255, reason: Unknown, finishedAt: " + at + "}}}"
	}
	running := func(containers string) string { return "phase: Running, containerStatuses: [" + containers + "]" }
	const waitedLong = ", conditions: [{type: Ready, status: 'False', lastTransitionTime: " + longAgo + "}]"
	cases{
		"since a crash: describe -n a pod/p: ended 2d ago": func(s *scene) { s.pod("", "", running(ended(longAgo))) },
		"with no time: describe: no sweep takes it":        func(s *scene) { s.pod("", "", running(ended("null"))+waitedLong) },
		"between two runs": func(s *scene) { s.pod("", "", running(ended(lately))+waitedLong) },
		"backing off":      func(s *scene) { s.pod("", "", crashing+waitedLong) },
		"one of them runs": func(s *scene) { s.pod("", "", running(ended(longAgo)+", {state: {running: {}}}")) },
		"a sidecar runs": func(s *scene) {
			s.pod("", "", running(ended(longAgo))+", initContainerStatuses: [{state: {running: {}}}]")
		},
		"terminated":        func(s *scene) { s.pod("", "", running(ended(longAgo))+", phase: Failed") },
		"being deleted":     func(s *scene) { s.pod("deletionTimestamp: "+lately, "", running(ended(longAgo))) },
		"its node is down":  func(s *scene) { s.pod("", "", running(ended(longAgo))).node("", "Unknown", longAgo) },
		"its node has just": func(s *scene) { s.pod("", "", running(ended(longAgo))).node("", "True", lately) },
	}.run(t, notRestarted)
}

func (s *scene) node(metadata, ready, since string) *scene {
	var n corev1.Node
	s.decode(&n, "{metadata: {name: 'n'%s}, status: {conditions: [{type: Ready, status: '"+ready+"', lastTransitionTime: "+since+"}]}}", metadata)
	s.addNode(&n, now)
	return s
}

func TestPileOnANodeThatIsDown(t *testing.T) {
	dead := func(s *scene, owner string) *scene { return s.pod(owned(owner, "web"), "", evictedLately) }
	cases{
		"for two days: describe node/n: down for 2d with 2 leftovers": func(s *scene) { dead(dead(s, "ReplicaSet"), "ReplicaSet").node("", "Unknown", longAgo) },
		"for a minute":   func(s *scene) { dead(s, "ReplicaSet").node("", "Unknown", lately) },
		"of a Job's pod": func(s *scene) { dead(s, "Job").node("", "Unknown", longAgo) },
	}.run(t, stuckLeftovers)
}

func TestKarpenterHolds(t *testing.T) {
	with := func(value, status, nodeLabels string) func(*scene) {
		return func(s *scene) {
			s.node(nodeLabels, "True", longAgo).pod(owned("DaemonSet", "logs")+", annotations: {karpenter.sh/do-not-disrupt: '"+value+"'}", "", status)
		}
	}
	const pool = "labels: {karpenter.sh/nodepool: default}"
	cases{
		"for good: describe -n a pod/p: against Karpenter": with("true", isReady, pool),
		"for a week: describe -n a pod/p: 168h":            with("168h", isReady, pool),
		"for an hour that is over":                         with("1h", isReady, pool),
		"not at all":                                       with("false", isReady, pool),
		"a dead pod":                                       with("true", evictedLately, pool),
		"another's node":                                   with("true", isReady, ""),
	}.run(t, autoscalerHolds)
}

func TestWorkloadThatToleratesAShutdownIsToldWhichTolerationToNarrow(t *testing.T) {
	s := twoNodes(t)
	add := func(owner string, toleration corev1.Toleration) {
		for node := range s.settings {
			s.pod(owner, node, 30, func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: "gpu"}, toleration} })
		}
	}
	const exists, noSchedule = corev1.TolerationOpExists, corev1.TaintEffectNoSchedule
	add("Deployment/all", corev1.Toleration{Operator: exists})
	add("StatefulSet/cordon", corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: exists, Effect: noSchedule})
	add("Deployment/usual", corev1.Toleration{Key: corev1.TaintNodeNotReady, Operator: exists, Effect: corev1.TaintEffectNoExecute})
	add("DaemonSet/logs", corev1.Toleration{Operator: exists})
	s.expectTable(map[string]int{
		"tolerates-shutdown": 2, "is shutting down": 1, "a cordoned node": 2, "toleration {operator: Exists} to": 1,
		"toleration {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule} to": 1,
	})
}
