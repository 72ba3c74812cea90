//go:build linux

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func isReady(p *corev1.Pod) bool {
	return p.DeletionTimestamp == nil && p.Status.Phase == corev1.PodRunning && slices.ContainsFunc(p.Status.Conditions,
		func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// agentLog returns the log of the node's agent, once one runs under the node's present boot ID.
func (l *lab) agentLog(node string) (log cluster.Log) {
	l.Helper()
	l.await("an agent on "+node, func() bool {
		for _, p := range l.pods(cluster.Namespace, func(p *corev1.Pod) bool { return p.Spec.NodeName == node && isReady(p) }) {
			log = cluster.Log(l.try("kubectl", "logs", "-n", p.Namespace, p.Name).Stdout)
		}
		return strings.Contains(string(log), l.node(node).Status.NodeInfo.BootID)
	})
	return log
}

// agents names each running agent and its container, so that a restart shows.
func (l *lab) agents() (ids []string) {
	for _, p := range l.pods(cluster.Namespace, isReady) {
		ids = append(ids, string(p.UID)+p.Status.ContainerStatuses[0].ContainerID)
	}
	return ids
}

// expectSwept waits for the pods to go, checks that the node's agent logged each, and returns the first and last delete.
func (l *lab) expectSwept(node string, left []corev1.Pod) (first, last time.Time) {
	l.Helper()
	l.await("the leftovers of "+node+" to go", func() bool { return len(l.leftovers(node)) == 0 })
	l.await("the sweep to finish", func() bool { return strings.Contains(string(l.agentLog(node)), "sweep finished") })
	logged, deleted := map[string]bool{}, map[types.UID]time.Time{}
	for _, line := range l.agentLog(node).Lines(l, "swept pod") {
		logged[line.Text("uid")] = true
	}
	for _, d := range l.audit.Deletions(l, "nodesweep/") {
		cluster.Check(l, d.Wrong())
		deleted[d.Pod.UID] = d.Answered
	}
	var times []time.Time
	for _, pod := range left {
		if deleted[pod.UID].IsZero() || !logged[string(pod.UID)] {
			l.Fatalf("%s: deleted by nodesweep at %v, in the log: %t", pod.Name, deleted[pod.UID], logged[string(pod.UID)])
		}
		times = append(times, deleted[pod.UID])
	}
	return slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
}

// expectSurvivors checks the pods that no reboot may cost.
func (l *lab) expectSurvivors() {
	l.Helper()
	jobs := l.pods("apps", func(p *corev1.Pod) bool { return cluster.OwnerKind(p) == "Job" })
	ownerless := l.pods("apps", func(p *corev1.Pod) bool { return p.Name == "debug" && cluster.Terminated(p) })
	if len(jobs) != 3 || len(ownerless) != 1 {
		l.Errorf("%d Job pods and %d terminated ownerless pods remain, want 3 and 1", len(jobs), len(ownerless))
	}
}

// rollingReboot holds each node to the default settle time, and 5 s more.
func rollingReboot(l *lab) {
	const settleTime = 30 * time.Second
	nodes := []string{"node-1", "node-2", "node-3"}
	left, ready := map[string][]corev1.Pod{}, map[string]time.Time{}
	for _, node := range nodes {
		left[node], ready[node] = l.reboot(node)
		l.awaitWorkloads()
	}
	for _, node := range nodes {
		first, last := l.expectSwept(node, left[node])
		settled := ready[node].Add(settleTime)
		l.Logf("%s: %d leftovers, gone %s after the settle time", node, len(left[node]), last.Sub(settled).Round(time.Millisecond))
		if first.Before(settled) || last.After(settled.Add(5*time.Second)) {
			l.Errorf("%s: deleted from %s to %s after the settle time, want 0s to 5s", node, first.Sub(settled), last.Sub(settled))
		}
	}
	l.expectSurvivors()
}

// awaitReload waits for each node's agent to log a change that no restart brought.
func (l *lab) awaitReload(change string, edit func(), nodes ...string) {
	l.Helper()
	before, edited := l.agents(), time.Now()
	edit()
	for _, node := range nodes {
		l.await("the reload on "+node, func() bool {
			return slices.ContainsFunc(l.agentLog(node).Lines(l, "config reloaded"), func(line cluster.Line) bool {
				changes, _ := line["changes"].([]any)
				return slices.Contains(changes, any(change))
			})
		})
	}
	l.Logf("the edit reached every agent in %s", time.Since(edited).Round(time.Second))
	if after := l.agents(); !slices.Equal(before, after) {
		l.Errorf("the agents were %v and are %v", before, after)
	}
}

func (l *lab) setConfig(content string) {
	patch, err := json.Marshal(map[string]any{"data": map[string]string{"config.yaml": content}})
	cluster.Check(l, err)
	l.kubectl("patch", "-n", cluster.Namespace, "configmap/nodesweep", "-p", string(patch))
}

// expectNothingLeft looks for the name among every kind that an install makes.
func (l *lab) expectNothingLeft(kinds string) {
	l.Helper()
	kinds += ",clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
	l.await("everything to go", func() bool {
		return !strings.Contains(l.kubectl("get", "-A", "-o", "name", kinds), "nodesweep")
	})
}
