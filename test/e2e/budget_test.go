//go:build linux

package e2e

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodesweep/nodesweep/test/cluster"
)

const quorum = `---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: apps, name: quorum}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: quorum}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: apps, name: quorum}, spec: {replicas: 2, podManagementPolicy: Parallel,
 selector: {matchLabels: {app: quorum}}, template: {metadata: {labels: {app: quorum}}, spec: {volumes: [{name: scratch, emptyDir: {}}],
  containers: [{name: app, image: "example.test/busybox:1", readinessProbe: {exec: {command: [/bin/busybox, "true"]}, initialDelaySeconds: 3, periodSeconds: 1},
   command: [/bin/busybox, sh, -c, 'trap "exit 0" TERM; /bin/busybox sleep inf & wait']}]}}}}
`

// watchFewest returns what says how few Ready pods an app has had since.
func (l *lab) watchFewest(namespace, app string) (stop func() int) {
	ctx, cancel := context.WithCancel(l.Context())
	pods := l.admin.CoreV1().Pods(namespace)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=" + app})
	cluster.Check(l, err)
	changes, err := pods.Watch(ctx, metav1.ListOptions{LabelSelector: "app=" + app, ResourceVersion: list.ResourceVersion})
	cluster.Check(l, err)
	ready := map[string]bool{}
	note := func(p *corev1.Pod, gone bool) {
		delete(ready, p.Name)
		if !gone && isReady(p) && p.DeletionTimestamp == nil {
			ready[p.Name] = true
		}
	}
	for _, p := range list.Items {
		note(&p, false)
	}
	result := make(chan int, 1)
	go func() {
		fewest := len(ready)
		for change := range changes.ResultChan() {
			if p, isPod := change.Object.(*corev1.Pod); isPod {
				note(p, change.Type == watch.Deleted)
				fewest = min(fewest, len(ready))
			}
		}
		if ctx.Err() == nil {
			fewest = -1 // The watch ended early, so it proves nothing.
		}
		result <- fewest
	}()
	return func() int {
		cancel()
		return <-result
	}
}

// scriptKeepsABudget puts two members of three on node-2.
func scriptKeepsABudget(l *lab) {
	awaitMembers := func() { l.kubectl("rollout", "status", "-n", "apps", "statefulset/quorum", "--timeout=2m") }
	file := cluster.WriteFile(l, "quorum.yaml", quorum)
	l.setConfig("settleTime: 3s")
	l.kubectl("cordon", "node-1", "node-3")
	l.kubectl("apply", "-f", file)
	awaitMembers()
	l.kubectl("uncordon", "node-3")
	l.kubectl("cordon", "node-2")
	l.kubectl("scale", "-n", "apps", "statefulset/quorum", "--replicas=3")
	awaitMembers()
	l.kubectl("uncordon", "node-1", "node-2")
	l.kubectl("wait", "-n", "apps", "pdb/quorum", "--for=jsonpath={.status.disruptionsAllowed}=1")

	stop := l.watchFewest("apps", "quorum")
	r, rebooted := l.startTalos().roll("4m", "node-2", "node-3")
	fewest := stop()
	l.Logf("the test's own watch saw %d of 3 at the fewest", fewest)
	expectText(l.T, r.Stdout, "node/node-2 drained", "node-3 is back and swept.")
	expectText(l.T, r.Stderr, "node/node-2 uncordoned")
	cordoned := strings.TrimSpace(l.kubectl("get", "nodes", "-o", "jsonpath={..unschedulable}"))
	if r.Status != 0 || rebooted != "23" || fewest != 2 || cordoned != "" {
		l.Errorf("it exited %d, rebooted %q, and left cordoned: %q", r.Status, rebooted, cordoned)
	}
	l.kubectl("delete", "-f", file)
}
