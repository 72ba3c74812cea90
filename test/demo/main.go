// Command demo plays a rolling reboot against a real API server, with one real agent a node.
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

	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/test/cluster"
)

const (
	namespace                    = "shop"
	running, finished, leftovers = 112, 48, 13
	settleTime                   = "2s"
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

	fmt.Printf("\nA rolling reboot. Each agent has the shipped RBAC, and a settleTime of %s where the default is 30s.\n", settleTime)
	config := cluster.WriteFile(t, "config.yaml", "settleTime: "+settleTime)
	var logs cluster.Log
	for _, node := range nodes {
		c.SetNode(t, node, cluster.NodeState{Since: time.Now(), BootID: "boot-1"})
		fmt.Printf("\n%s shuts down, boots, and is Ready. Its agent's log, shortened:\n", node)
		c.SetNode(t, node, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"})
		agent := c.StartAgent(t, binary, c.AgentIdentity(t, node), c.Endpoint(), "--config", config)
		agent.AwaitLine(t, "sweep finished")
		agent.Stop(syscall.SIGTERM)
		show(t, agent.Log())
		logs += agent.Log()
	}

	after := c.Pods(t, namespace)
	fmt.Print("\nAfter:\n\n")
	tally(t, after)
	want := slices.DeleteFunc(before, func(p corev1.Pod) bool { return cluster.Terminated(&p) && cluster.OwnerKind(&p) == "ReplicaSet" })
	if !slices.EqualFunc(want, after, func(a, b corev1.Pod) bool { return a.UID == b.UID }) {
		t.Fatalf("the pods that remain are not exactly those that should")
	}
	fmt.Printf("\nExactly the %d leftovers are gone, and the other %d pods remain.\n", len(before)-len(after), len(after))

	history := cluster.Run(t, c.Command(t, binary, "history", "--from-file", cluster.WriteFile(t, "agents.log", string(logs))))
	fmt.Printf("\nnodesweep history, from the agents' logs:\n\n%s", history)
	if !strings.Contains(history, " killed ") || !strings.Contains(history, " failed ") {
		t.Fatalf("the history lacks the workload that was killed, or the one that failed")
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
	for i := range running + leftovers {
		app := apps[i%len(apps)]
		owner := cluster.OfDeployment(app)
		switch {
		case i < running:
			add(app, owner)
		case app == "mail": // It ignores SIGTERM.
			add(app, owner, cluster.ShutDownWith(137))
		case app == "orders":
			add(app, owner, cluster.ShutDownWith(1), cluster.Saying("could not flush 42 orders"))
		default:
			add(app, owner, cluster.ShutDown)
		}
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
			"sweep finished": fmt.Sprint("swept=", line["swept"]),
			"swept pod":      fmt.Sprintf("%s/%s workload=%s outcome=%s", line["namespace"], line["pod"], line["workload"], line["outcome"]),
		}[line.Text("msg")]
		if detail = cmp.Or(detail, line.Text("error")); detail != "" {
			fmt.Printf("  %s  %-14s  %s\n", line.Text("ts")[11:23], line["msg"], detail)
		}
	}
}
