// Command demo plays a drained, a graceful and a crashed reboot against a real API server, with one real agent a node.
package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/test/cluster"
)

const (
	namespace         = "shop"
	running, finished = 30, 48
	replacement       = "-new"
	settleTime        = "2s"
)

func main() { os.Exit(cluster.Main(demo)) }

func demo(t cluster.T) {
	binary := filepath.Join(cluster.Root(t), "bin", "nodesweep")
	binaries := cluster.ServerBinaries(t)
	fmt.Println("Starting etcd and kube-apiserver on loopback. They and the agents are real; the kubelets are simulated.")
	c := cluster.StartFrom(t, binaries)
	install(t, c)
	nodes := []string{"node-1", "node-2", "node-3"}
	load(t, c, nodes)
	before := c.Pods(t, namespace)
	fmt.Printf("\nKubernetes %s, %d pods on %d nodes. Before:\n\n", c.Version, len(before), len(nodes))
	tally(t, before)

	fmt.Printf("\nThree reboots. Each agent has the shipped RBAC, a journal, and a settleTime of %s where the default is 30s.\n", settleTime)
	config, journals := cluster.WriteFile(t, "config.yaml", "settleTime: "+settleTime), t.TempDir()
	start := func(node string) *cluster.Agent {
		agent := c.StartAgent(t, binary, c.AgentIdentity(t, node), c.Endpoint(), "--config", config, "--journal", filepath.Join(journals, node))
		agent.AwaitLine(t, "node booted")
		return agent
	}
	agents := map[string]*cluster.Agent{}
	for _, node := range nodes {
		agents[node] = start(node)
	}
	cluster.Sleep(t, 3*time.Second)

	gone := map[types.UID]bool{}
	for i, node := range nodes {
		onNode := slices.DeleteFunc(slices.Clone(before), func(p corev1.Pod) bool { return p.Spec.NodeName != node || cluster.Terminated(&p) })
		k := &kubelet{t, c, node, onNode}
		for _, pod := range k.pods {
			gone[pod.UID] = i == 0 || (i == 1 && !ignoresSIGTERM(&pod))
		}
		afterBoot, signal := k.afterCrash, syscall.SIGTERM
		fmt.Printf("\n%s %s. Its next agent's log, shortened:\n", node, []string{"is drained, and reboots", "reboots with no drain", "loses power"}[i])
		switch i {
		case 0:
			k.drain()
			afterBoot = k.shutDown()
		case 1:
			afterBoot = k.shutDown()
		default:
			k.letAMinutePass()
			signal = syscall.SIGKILL
		}
		agents[node].Stop(signal)
		cluster.Sleep(t, 3*time.Second)
		c.SetNode(t, node, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"})
		afterBoot()
		agents[node] = start(node)
		if i == 1 {
			agents[node].AwaitLine(t, "sweep finished")
		}
		show(t, agents[node].Log())
		k.replace(slices.DeleteFunc(slices.Clone(onNode), func(p corev1.Pod) bool { return !gone[p.UID] }))
		cluster.Sleep(t, 2*time.Second)
	}

	after := c.Pods(t, namespace)
	fmt.Print("\nAfter:\n\n")
	tally(t, after)
	after = slices.DeleteFunc(after, func(p corev1.Pod) bool { return strings.HasSuffix(p.Name, replacement) })
	if !slices.EqualFunc(slices.DeleteFunc(before, func(p corev1.Pod) bool { return gone[p.UID] }), after, func(a, b corev1.Pod) bool { return a.UID == b.UID }) {
		t.Fatalf("the pods that remain are not exactly those that should")
	}
	fmt.Printf("\nThe drained pods and the leftovers are gone, and the demo has replaced them as a ReplicaSet would.\n"+
		"All %d Job pods remain, beside a new one, and so do the %d pods that restarted in place:\n"+
		"node-3's, and db's and mail's on node-2, which were killed at their deadline.\n", finished, len(after)-finished)

	history := cluster.Run(t, c.Command(t, binary, "history", "--last", "--from-file", journals))
	fmt.Printf("\nnodesweep history --last, from the journals:\n\n%s", history)
	fmt.Printf("\nnodesweep history --summary --last:\n\n%s", cluster.Run(t, c.Command(t, binary, "history", "--summary", "--last", "--from-file", journals)))
	for _, want := range []string{"1 workload was down", "READY PODS", "while stopping", "node-1, drained and rebooted", "10 pods ended, all clean", "node-2, rebooted", " killed ", " failed ", "node-3, crashed", "10 pods lost"} {
		if !strings.Contains(history, want) {
			t.Fatalf("the history lacks %q", want)
		}
	}

	swept := cluster.Run(t, c.Command(t, binary, "history", "--swept", "--from-file", journals))
	fmt.Printf("\nWhat did it delete? nodesweep history --swept:\n\n%s", swept)
	deletions := c.Audit.Deletions(t, "nodesweep/")
	isUnlisted := func(d cluster.Deletion) bool { return !strings.Contains(swept, d.Pod.Name) }
	if strings.Count(swept, namespace+"/") != len(deletions) || slices.ContainsFunc(deletions, isUnlisted) {
		t.Fatalf("those are not exactly the %d deletes in the server's audit log", len(deletions))
	}
}

func load(t cluster.T, c *cluster.Cluster, nodes []string) {
	c.CreateNamespace(t, namespace)
	for _, node := range nodes {
		c.SetNode(t, node, cluster.LongReady())
	}
	var pods []*corev1.Pod
	add := func(owner string, shapes ...cluster.Shape) {
		pods = append(pods, cluster.Pod(namespace, fmt.Sprintf("%s-%03d", owner, len(pods)), nodes[len(pods)%len(nodes)], shapes...))
	}
	apps := []string{"web", "cart", "search", "mail", "orders"}
	for i := range running {
		app := apps[i%len(apps)]
		if i == 1 {
			app = "db" // It has one replica, on node-2.
		}
		add(app, cluster.OfDeployment(app), started, func(p *corev1.Pod) {
			p.Labels["app"] = app
			if ignoresSIGTERM(p) {
				p.Spec.TerminationGracePeriodSeconds = new(int64(3))
			}
		})
	}
	for i := range finished {
		job := fmt.Sprintf("backup-%d", 29000+i)
		add(job, cluster.OwnedBy("batch/v1", "Job", job), cluster.Exited(0))
	}
	c.Create(t, pods...)
}

func tally(t cluster.T, pods []corev1.Pod) {
	rows := [][]string{{"  OWNER", "RUNNING", "TERMINATED"}}
	for _, kind := range []string{"ReplicaSet", "Job"} {
		terminated := map[bool]int{}
		for _, pod := range pods {
			if cluster.OwnerKind(&pod) == kind {
				terminated[cluster.Terminated(&pod)]++
			}
		}
		rows = append(rows, []string{"  " + kind, fmt.Sprint(terminated[false]), fmt.Sprint(terminated[true])})
	}
	cluster.Check(t, printable.Table(os.Stdout, slices.Values(rows)))
}

func show(t cluster.T, log cluster.Log) {
	for _, line := range log.Lines(t, "") {
		detail := map[string]string{
			"node is ready":  "bootID=" + line.Text("bootID"),
			"node booted":    "previousBootID=" + line.Text("previousBootID"),
			"sweep finished": fmt.Sprint("swept=", line["swept"]),
			"swept pod":      fmt.Sprintf("%s/%s workload=%s outcome=%s", line["namespace"], line["pod"], line["workload"], line["outcome"]),
		}[line.Text("msg")]
		if detail = cmp.Or(detail, line.Text("error")); detail != "" {
			fmt.Printf("  %s  %-14s  %s\n", line.Text("ts")[11:23], line["msg"], detail)
		}
	}
}
