//go:build linux

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/doctor"
	"github.com/nodesweep/nodesweep/test/cluster"
)

func quietReboots(l *lab) {
	const node = "node-3"
	l.installWith("daemonset", "quiet", "deploy/quiet-reboot")
	events := l.admin.CoreV1().Events(cluster.Namespace)
	cluster.Check(l, events.DeleteCollection(l.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	for range 3 {
		l.do("shutdown", node)
		readySince := l.boot(node)
		started, err := time.Parse(time.RFC3339, l.agentLog(node).Lines(l, "starting")[0].Text("ts"))
		cluster.Check(l, err)
		l.Logf("the agent started %s after Ready", started.Sub(readySince).Round(time.Second))
		if started.Sub(readySince) > 20*time.Second {
			l.Error("which is late")
		}
	}
	list, err := events.List(l.Context(), metav1.ListOptions{})
	cluster.Check(l, err)
	pods := 0
	for _, e := range list.Items {
		if e.Reason == "Scheduled" {
			pods++
		}
		// The kubelet gives its own cache a second to fill, and on a loaded machine says this of any pod with a token.
		slowCache := e.Reason == "FailedMount" && strings.Contains(e.Message, "failed to sync configmap cache")
		slowStatus := e.Reason == "FailedDaemonPod" && l.noAgentExitedWithAnError()
		if slowCache || slowStatus {
			l.Logf("a slow kubelet: %s", e.Message)
		} else if e.Type == corev1.EventTypeWarning {
			l.Errorf("%s %s: %s", e.Reason, e.InvolvedObject.Name, e.Message)
		}
	}
	if pods != 3 {
		l.Errorf("%d new agent pods", pods)
	}

	l.kubectl("taint", "node", node, "team=db:NoSchedule")
	l.kubectl("delete", "pods", "-n", cluster.Namespace, "--field-selector", "spec.nodeName="+node)
	expectText(l.T, l.try("exec", binary, "status").Stdout, "node-3: untolerated taint: team=db:NoSchedule")
	l.kubectl("taint", "node", node, "team-")
}

// noAgentExitedWithAnError goes by the deleted pods. A kubelet marks each pod Failed as it begins to stop it, and
// corrects that at exit 0. By its source, Failed can stay if it posts the first status only after the pod has stopped.
func (l *lab) noAgentExitedWithAnError() bool {
	for _, r := range l.audit.Requests(l, `"namespace":"`+cluster.Namespace+`"`) {
		var pod corev1.Pod
		if r.Verb != "delete" || json.Unmarshal(r.ResponseObject, &pod) != nil || pod.Status.Phase != corev1.PodFailed {
			continue
		}
		l.Logf("%s: %s, %v", pod.Name, pod.Status.Reason, pod.Status.ContainerStatuses)
		failed := func(c corev1.ContainerStatus) bool {
			return c.State.Terminated != nil && c.State.Terminated.ExitCode != 0
		}
		if pod.Status.Reason != "Terminated" || slices.ContainsFunc(pod.Status.ContainerStatuses, failed) {
			return false
		}
	}
	return true
}

func deployWithADeadNode(l *lab) {
	l.do("shutdown", "node-2")
	expectText(l.T, l.do("exec", "make", "deploy", "IMAGE="+image, "VERSION=third", "TIMEOUT=2m"), "Not Ready, so not waited for: node-2.", "successfully rolled out")
	l.boot("node-2")
	l.await("every agent to be the new one", func() bool {
		return !slices.ContainsFunc([]string{"node-1", "node-2", "node-3"}, func(node string) bool { return !strings.Contains(string(l.agentLog(node)), `"version":"third"`) })
	})
}

// statusNamesCauses breaks the one agent of a real kubelet in each way that needs no reboot.
func statusNamesCauses(l *lab) {
	says := func(want string) {
		l.await("status to say "+want, func() bool {
			r := l.try("exec", binary, "status")
			return r.Status == 1 && strings.Contains(r.Stdout, want)
		})
	}
	change := func(args ...string) { l.kubectl(append([]string{"set", "-n", cluster.Namespace}, args...)...) }
	l.setConfig("selecter: a")
	says("node-1: config rejected: ConfigMap nodesweep/nodesweep: config.yaml:1: selecter: unknown key")
	l.kubectl("delete", "pods", "-n", cluster.Namespace, "--all")
	says("node-1: bad config: /etc/nodesweep/config.yaml:1: selecter: unknown key")
	// The cause stands through the crash loop, in which the agent runs for a moment at each restart.
	for until := time.Now().Add(35 * time.Second); time.Now().Before(until) && !l.Failed(); {
		expectText(l.T, l.try("exec", binary, "doctor").Stdout, "It has no ready agent on 1 node (node-1): bad config")
	}
	change("image", "daemonset/nodesweep", "*="+repository+":missing")
	says("node-1: cannot pull image")
	change("resources", "daemonset/nodesweep", "--requests=cpu=1000")
	says("node-1: node full: Insufficient cpu")
}

// busyCluster keeps the controllers at work, with an autoscaler in evidence, and wants no finding at any moment.
func busyCluster(l *lab) {
	l.kubectl("create", "-n", "kube-system", "configmap", "cluster-autoscaler-status")
	l.kubectl("apply", "-n", "apps", "-f", cluster.WriteFile(l, "busy.yaml", `
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {metadata: {labels: {app: nightly}}, spec: {restartPolicy: Never, containers: [{name: a, image: "example.test/busybox:1", command: [/bin/busybox, sleep, "8"]}]}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: warming}
spec:
  replicas: 3
  selector: {matchLabels: {app: warming}}
  template:
    metadata: {labels: {app: warming}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: a, image: "example.test/busybox:1", readinessProbe: {exec: {command: [/bin/busybox, "true"]}, initialDelaySeconds: 8}}]`))
	l.kubectl("scale", "-n", "apps", "deployment/stubborn", "--replicas=0")
	for _, app := range []string{"web", "warming", "stubborn", "nightly"} {
		l.kubectl("create", "-n", "apps", "poddisruptionbudget", app, "--selector=app="+app, "--max-unavailable=1")
	}
	for _, step := range []string{
		"rollout restart deployment/web", "create job by-hand --from=cronjob/nightly", "delete pod --wait=false -l app=db",
		"rollout status deployment/warming", "rollout restart deployment/warming", "delete deployment/pinned",
	} {
		l.kubectl(append([]string{"-n", "apps"}, strings.Fields(step)...)...)
		for range 3 {
			var report doctor.Report
			cluster.Check(l, json.Unmarshal([]byte(l.try("exec", binary, "doctor", "-o", "json").Stdout), &report))
			if !report.Healthy() {
				l.Fatalf("after %s: %+v", step, report)
			}
		}
	}
	l.kubectl("delete", "-n", "apps", "poddisruptionbudgets", "--all")
}
