package main

import (
	"fmt"
	"net/http"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// status has 500 nodes and 15,000 pods: an agent on each node, and a fifth of the rest terminated.
func status(b *bench) {
	const nodes = 500
	b.start()
	spread := func(pods []*corev1.Pod) []*corev1.Pod {
		for i, pod := range pods {
			pod.Spec.NodeName = fmt.Sprint("other-", i%nodes)
		}
		return pods
	}
	var agents []*corev1.Pod
	for i := range nodes {
		b.c.SetNode(b, fmt.Sprint("other-", i), cluster.LongReady())
		agents = append(agents, b.c.AgentPod(b, fmt.Sprint("other-", i)))
	}
	b.c.Load(b, agents)
	b.c.Load(b, spread(cluster.Numbered(6600, "running", "more", "", realistic)))
	b.c.Load(b, spread(cluster.Numbered(2900, "running", "job", "", realistic, cluster.OwnedBy("batch/v1", "Job", "backup"), cluster.Exited(0))))
	b.repeat("status, 500 nodes and 15,000 pods", b.runs, "status", "--kubeconfig", b.c.Kubeconfig)
	proxy := b.c.NewProxy(b)
	admin := b.c.ProxyAsAdmin(b)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { admin.ServeHTTP(w, r) })
	kubeconfig, _ := proxy.Kubeconfig(b, "operator")
	b.timed(b.binary, "status", "--kubeconfig", kubeconfig)
	report("its requests", len(proxy.Seen("")))

	// Its command is the reboot. The DaemonSet does not select these nodes, so there is no agent to wait for.
	b.c.Remove(b, agents[0])
	took := b.timed(b.binary, "follow", "other-0", "--kubeconfig", b.c.Kubeconfig, "--", filepath.Join(cluster.Binaries(b), "kubectl"), "--kubeconfig", b.c.Kubeconfig,
		"--cache-dir", b.TempDir(), "patch", "node/other-0", "--subresource=status", "-p", `{"status":{"nodeInfo":{"bootID":"next"}}}`)
	target("follow, with every pod in the node's workloads, peak MiB", took.peakMiB, 100)
}

// budgets gives doctor ten pods for each, in one namespace.
func budgets(b *bench) {
	b.c = cluster.Start(b)
	b.c.CreateNamespace(b, "busy")
	made := 0
	for _, total := range []int{300, 3000} {
		pods, app := cluster.Numbered(10*(total-made), "busy", fmt.Sprint("p", total), "node"), 10*made
		b.c.Load(b, pods, func(p *corev1.Pod) { p.Labels, app = map[string]string{"app": fmt.Sprint("a", app/10)}, app+1 })
		var group errgroup.Group
		group.SetLimit(8)
		for ; made < total; made++ {
			name := fmt.Sprint("a", made)
			group.Go(func() error {
				_, err := b.c.Admin.PolicyV1().PodDisruptionBudgets("busy").Create(b.Context(), &policyv1.PodDisruptionBudget{
					ObjectMeta: metav1.ObjectMeta{Name: name},
					Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}},
				}, metav1.CreateOptions{})
				return err
			})
		}
		cluster.Check(b, group.Wait())
		b.repeat(fmt.Sprintf("doctor, %d budgets and %d pods", total, 10*total), min(b.runs, 3), "doctor", "--kubeconfig", b.c.Kubeconfig)
		b.repeat("  with --reboot", min(b.runs, 3), "doctor", "--reboot", "--kubeconfig", b.c.Kubeconfig)
	}
}
