//go:build linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// These are the steps of TestEveryReboot that take no reboot of their own.

func (l *lab) agentPod(node string) corev1.Pod {
	l.agentLog(node)
	return l.pods(cluster.Namespace, func(p *corev1.Pod) bool { return p.Spec.NodeName == node && isReady(p) })[0]
}

// toldOnce follows node-1's graceful reboot.
func toldOnce(l *lab) {
	const node = "node-1"
	metrics := func() string {
		return l.kubectl("get", "--raw", fmt.Sprintf("/api/v1/namespaces/%s/pods/%s:9808/proxy/metrics", cluster.Namespace, l.agentPod(node).Name))
	}
	l.kubectl("create", "rolebinding", "-n", "shop", "dev", "--clusterrole=admin", "--user=dev")
	events := func() string { return l.kubectl("--as=dev", "events", "-n", "shop", "--types=Warning") }
	for _, workload := range []string{"Deployment/orders", "StatefulSet/db", "DaemonSet/cni", "Job/backup"} {
		l.await(workload+" to be counted", func() bool {
			return strings.Contains(metrics(), `workload="`+workload+`",workload_namespace="shop"} 1`)
		})
	}
	const warning = "Pod db-0 did not stop cleanly when node node-1 shut down: killed, container app, exit code 137"
	before := strings.Count(events(), "when node node-1")
	expectText(l.T, events(), "UncleanShutdown", warning)
	l.kubectl("delete", "-n", cluster.Namespace, "pod/"+l.agentPod(node).Name)
	l.await("the next agent to know the reboot", func() bool { return strings.Contains(metrics(), `nodesweep_last_reboot_info{kind="graceful"} 1`) })
	time.Sleep(2 * time.Second)
	if after := strings.Count(events(), "when node node-1"); after != before || strings.Contains(metrics(), "nodesweep_unclean_exits_total{") {
		l.Errorf("%d Events became %d, and the metrics are:\n%s", before, after, metrics())
	}
}

func onlyCreate(l *lab) {
	l.kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=nodes,pods,daemonsets,clusterrolebindings")
	l.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
	admin, err := os.ReadFile(l.dir + "/admin.kubeconfig")
	cluster.Check(l, err)
	as := "--kubeconfig=" + cluster.WriteFile(l, "kubeconfig", strings.Replace(string(admin), "user: {token", "user: {as: reader, token", 1))
	expectText(l.T, l.history(1, as).NotRead[0].Error, "the verb create on pods/exec")
	l.kubectl("create", "-n", cluster.Namespace, "role", "exec", "--verb=create", "--resource=pods/exec")
	l.kubectl("create", "-n", cluster.Namespace, "rolebinding", "exec", "--role=exec", "--user=reader")
	l.await("history to read every node", func() bool { return l.try("exec", binary, "history", as).Status == 0 })
}

func directoryRemoved(l *lab) {
	const node = "node-2"
	dir := l.dir + "/nodes/" + node + "/var/log/nodesweep"
	agent := l.agentPod(node)
	cluster.Check(l, os.RemoveAll(dir))
	l.kubectl("cordon", node) // to give it something to write
	l.await("the agent to name the remedy", func() bool {
		return strings.Contains(l.kubectl("logs", "-n", cluster.Namespace, agent.Name, "-c", "nodesweep"), "delete this pod")
	})
	l.kubectl("wait", "-n", cluster.Namespace, "pod/"+agent.Name, "--for=condition=Ready=false", "--timeout=1m")
	l.kubectl("delete", "-n", cluster.Namespace, "pod/"+agent.Name)
	l.await("a new journal", func() bool { _, err := os.Stat(dir + "/notes.jsonl"); return err == nil })
	l.kubectl("uncordon", node)
	l.do("exec", binary, "status", "--node", node, "--wait", "2m")
}

// expectSweptAsAudited holds history --swept to the server's own list of nodesweep's deletes.
func (l *lab) expectSweptAsAudited(since time.Time) {
	l.Helper()
	var listed, audited []string
	defer func() {
		l.Logf("history --swept lists %d pods, and the audit log has %d deletes", len(listed), len(audited))
	}()
	l.await("history --swept to list exactly the audit log's deletes", func() bool { // A sweep may be under way.
		listed, audited = nil, nil
		for _, p := range l.history(0, "--swept", "--since", since.Format(time.RFC3339Nano)).Pods {
			listed = append(listed, p.UID)
		}
		for _, d := range l.audit.Deletions(l, "nodesweep/") {
			if d.Answered.After(since) {
				audited = append(audited, string(d.Pod.UID))
			}
		}
		slices.Sort(listed)
		slices.Sort(audited)
		return len(audited) > 0 && slices.Equal(listed, audited)
	})
}
