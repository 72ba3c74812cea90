package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	disk "github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/test/cluster"
)

const (
	windowNodes, podsOnANode, workloadsOnANode = 150, 110, 20
	// anyNode stands in the one journal on the disk, and is replaced as that is sent.
	anyNode = "node-NNN"
)

// window runs history over a cluster whose journals are full. Each node has rebooted once a day, the last time an hour ago.
func window(b *bench) {
	b.c = cluster.Start(b)
	b.c.Install(b, "")
	b.loadWindowCluster()
	dir := b.fullJournal()
	for _, args := range []string{"--last", "--summary --since 1d"} {
		took, requests := b.historyOver(dir, args)
		report("history "+args, costs{took})
		target("  peak, MiB", took.peakMiB, 100)
		target("  requests a node", float64(requests)/windowNodes, 5)
	}

	// These two read whole journals.
	for n := 10; n < windowNodes; n++ {
		node := fmt.Sprintf("node-%03d", n)
		cluster.Check(b, b.c.Admin.CoreV1().Nodes().Delete(b.Context(), node, metav1.DeleteOptions{}))
	}
	everything, _ := b.historyOver(dir, "")
	report("history, over ten of those nodes", costs{everything})
	one, _ := b.historyOver(dir, "-n shop "+workloadOf("node-000", 0))
	report("  of one workload", costs{one})
	target("  peak, MiB", one.peakMiB, 100)
}

func workloadOf(node string, pod int) string {
	return fmt.Sprint("web-", pod%workloadsOnANode, "-", node)
}

func (b *bench) loadWindowCluster() {
	b.c.CreateNamespace(b, "shop")
	var agents, pods []*corev1.Pod
	var creating errgroup.Group
	creating.SetLimit(8)
	for n := range windowNodes {
		node := fmt.Sprintf("node-%03d", n)
		b.c.SetNode(b, node, cluster.LongReady())
		agents = append(agents, b.c.AgentPod(b, node))
		pods = append(pods, cluster.Numbered(podsOnANode, "shop", node, node, realistic, runningNow)...)
		for w := range workloadsOnANode {
			creating.Go(func() error { return b.createDeployment(workloadOf(node, w)) })
		}
	}
	cluster.Check(b, creating.Wait())
	cluster.WithJournal(agents[0])
	b.c.Load(b, agents)
	b.c.Load(b, pods, func(p *corev1.Pod) {
		number, _ := strconv.Atoi(p.Name[strings.LastIndex(p.Name, "-")+1:])
		p.Labels = maps.Clone(p.Labels)
		cluster.OfDeployment(workloadOf(p.Spec.NodeName, number))(p)
	})
}

func (b *bench) createDeployment(name string) error {
	pod := cluster.Pod("shop", name, "", realistic)
	_, err := b.c.Admin.AppsV1().Deployments("shop").Create(b.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(podsOnANode / workloadsOnANode)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}, metav1.CreateOptions{})
	return err
}

func (b *bench) fullJournal() (dir string) {
	const reboots = 200
	dir = b.TempDir()
	j, _, err := disk.Open(dir, nil)
	cluster.Check(b, err)
	last := time.Now().Add(-time.Hour).UTC().Truncate(time.Second)
	for boot := 1; boot <= reboots; boot++ {
		b.addReboot(j, boot, last.AddDate(0, 0, boot-reboots))
	}
	j.Save(b.Context(), notes.Saved{Heartbeat: record.Heartbeat{Header: header(record.NodeAlive, reboots, last.Add(2*time.Hour))}})
	cluster.Check(b, j.Problem())
	return dir
}

func header(msg string, boot int, at time.Time) record.Header {
	return record.Header{TS: at, Msg: msg, Node: anyNode, BootID: fmt.Sprintf("%036d", boot)}
}

func (b *bench) addReboot(j *disk.Journal, boot int, back time.Time) {
	down := back.Add(-time.Minute)
	span := func(boot, pod int, at, from, to time.Time) *record.Span {
		id := record.IDOf(fmt.Sprint(boot, "-", pod))
		return &record.Span{Header: header(record.PodWasReady, boot, at), Stretch: record.Stretch{
			Namespace: "shop", Workload: "Deployment/" + workloadOf(anyNode, pod), Pod: id, Name: id, Created: from.Add(-time.Minute), Started: from, From: from, To: to,
		}}
	}
	j.Add(&record.NodeChange{Header: header(record.NodeNotReady, boot-1, down), ShuttingDown: true, Since: down})
	for pod := range podsOnANode {
		name := workloadOf(anyNode, pod)
		r := &record.Pod{Header: header(record.PodEnded, boot-1, down), Seen: record.NodeDown, Phase: "Succeeded", Cause: "shutdown", Outcome: record.Clean}
		r.Identity = nodewatch.Identity{
			Namespace: "shop", Pod: fmt.Sprint(name, "-", pod), UID: fmt.Sprintf("%s-%013d-%013d", anyNode, boot, pod), Workload: "Deployment/" + name,
			OwnerKind: "ReplicaSet", OwnerName: name + "-5d9c7", OwnerUID: fmt.Sprintf("%036d", pod), OwnerAPIVersion: "apps/v1",
		}
		r.StartedAt, r.FinishedAt, r.GraceSeconds, r.StopSeconds = stamp(back.AddDate(0, 0, -1)), stamp(down), new(int64(30)), new(int64(0))
		r.Containers = []record.Container{{Name: "app", Image: "registry.example.com/web:1", ExitCode: new(int32), Reason: "Completed"}}
		j.Add(r)
		j.Add(span(boot-1, pod, down, back.AddDate(0, 0, -1), down))
		r.Header = header(record.DeletingPod, boot-1, back.Add(30*time.Second))
		if pod%4 == 0 {
			cluster.Check(b, j.Commit(b.Context(), r))
		}
	}
	j.Add(&record.NodeChange{Header: header(record.NodeReady, boot, back), Since: back})
	j.Add(&record.Reboot{
		Header: header(record.NodeBooted, boot, back), PreviousBootID: fmt.Sprintf("%036d", boot-1),
		Kind: record.Graceful, Began: down, DownAt: down, BootedAt: back, BackAt: back, Ended: podsOnANode,
	})
	j.Add(new(header(record.OpenSpansFollow, boot, back)))
	for pod := range podsOnANode {
		j.Add(span(boot, pod, back, back, time.Time{}))
	}
}

func (b *bench) historyOver(dir, args string) (_ cost, requests int) {
	dump := cluster.DumpWith(b, b.binary, func(string) string { return dir })
	kubelets := cluster.StandInForKubelets(func(pod string, flags []string, stdout, stderr io.Writer) error {
		return dump(pod, flags, &renamer{out: stdout, node: pod[len(pod)-len(anyNode):]}, stderr)
	})
	proxy, admin := b.c.NewProxy(b), b.c.ProxyAsAdmin(b)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { kubelets(w, r, admin) })
	kubeconfig, _ := proxy.Kubeconfig(b, "operator")
	took := b.timed(b.binary, append([]string{"history", "--kubeconfig", kubeconfig}, strings.Fields(args)...)...)
	return took, len(proxy.Seen(""))
}

// renamer passes whole lines on, as those of one node.
type renamer struct {
	out  io.Writer
	node string
	rest []byte
}

func (r *renamer) Write(text []byte) (int, error) {
	r.rest = append(r.rest, text...)
	end := bytes.LastIndexByte(r.rest, '\n') + 1
	_, err := r.out.Write(bytes.ReplaceAll(r.rest[:end], []byte(anyNode), []byte(r.node)))
	r.rest = append(r.rest[:0], r.rest[end:]...)
	return len(text), err
}
