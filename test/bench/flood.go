package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// scene is one node's leftovers, for one contender to delete.
type scene struct {
	node string
	id   cluster.Identity
	pods []*corev1.Pod
}

// outcome is a timing, and for the agent what it cost.
type outcome struct {
	seconds, peakMiB       float64
	cpuSeconds, serverCPU  float64 // the client's, and that of kube-apiserver and etcd, while the pods went
	deletes, otherRequests int
	firstDelete            time.Duration // after the pods fell due
}

func (o outcome) cost() string {
	return fmt.Sprintf("%d DELETE, %d others", o.deletes, o.otherRequests)
}

func (b *bench) newScene(n int, each ...cluster.Shape) scene {
	node, id := b.newNode()
	s := scene{node, id, cluster.Numbered(n, node, "left", node, realistic, cluster.ShutDown)}
	b.c.Load(b, s.pods, each...)
	pods := cluster.NewClient(b, b.credentials(s)).CoreV1().Pods(node)
	cluster.Await(b, time.Minute, "admission's own cache to hold the pods", func() bool {
		return pods.Delete(b.Context(), s.pods[n-1].Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) == nil
	})
	cluster.Sleep(b, 500*time.Millisecond) // The server finishes with the load.
	cluster.Check(b, os.Truncate(string(b.c.Audit), 0))
	return s
}

// deleteTimes reads from the audit log when the first of the scene's deletes arrived and the last was answered.
func (b *bench) deleteTimes(s scene) (first, last time.Time) {
	b.Helper()
	deleted := 0
	cluster.Await(b, 2*time.Minute, "the leftovers to go", func() bool {
		time.Sleep(time.Second)
		left, err := b.c.Admin.CoreV1().Pods(s.node).List(b.Context(), metav1.ListOptions{Limit: 1})
		return err == nil && len(left.Items) == 0
	})
	for _, r := range b.c.Audit.Requests(b, "/namespaces/"+s.node+"/pods/") {
		deleted++
		if first.IsZero() || r.Received.Before(first) {
			first = r.Received
		}
		if r.Answered.After(last) {
			last = r.Answered
		}
	}
	if deleted < len(s.pods) {
		b.Fatalf("the audit log has %d deletes of %d pods", deleted, len(s.pods))
	}
	return first, last
}

// agent runs with no config, on a node whose settle time ends just after the agent has read its pods.
func (b *bench) agent(s scene) outcome { return b.agentWith(b.binary, s) }

func (b *bench) baselineAgent(s scene) outcome { return b.agentWith(b.baseline, s) }

func (b *bench) agentWith(binary string, s scene, args ...string) (o outcome) {
	due := time.Now().Add(2*time.Second + time.Duration(len(s.pods))*500*time.Microsecond).Truncate(time.Second)
	b.c.SetNode(b, s.node, cluster.NodeState{Ready: true, Since: due.Add(-30 * time.Second), BootID: "boot-2"})
	a := b.c.StartAgent(b, binary, s.id, b.c.Endpoint(), args...)
	a.AwaitReady(b, true)
	client, server := b.cpu(a.Process.Pid), b.serverCPU()
	cluster.Await(b, 4*time.Minute, "the sweep", func() bool {
		time.Sleep(time.Second)
		return a.Metric(b, "nodesweep_last_sweep_timestamp_seconds") > 0
	})
	o.cpuSeconds, o.serverCPU = b.cpu(a.Process.Pid)-client, b.serverCPU()-server
	first, last := b.deleteTimes(s)
	o.firstDelete = first.Sub(due)
	o.seconds, o.peakMiB = last.Sub(due).Seconds(), b.memory(a.Process.Pid, "VmHWM")
	a.Stop(syscall.SIGTERM)
	for _, r := range b.c.Audit.Requests(b, s.id.Pod.Name) {
		if r.Verb == "delete" {
			o.deletes++
		} else {
			o.otherRequests++
		}
	}
	return o
}

// floor is a client that knows the names already, watches nothing and logs nothing.
func (b *bench) floor(config *rest.Config, s scene) outcome {
	pods := cluster.NewClient(b, config).CoreV1().Pods(s.node)
	var group errgroup.Group
	group.SetLimit(8)
	client, server := b.cpu(os.Getpid()), b.serverCPU()
	for _, pod := range s.pods {
		group.Go(func() error { return pods.Delete(b.Context(), pod.Name, metav1.DeleteOptions{}) })
	}
	cluster.Check(b, group.Wait())
	client, server = b.cpu(os.Getpid())-client, b.serverCPU()-server
	o := b.firstToLast(s)
	o.cpuSeconds, o.serverCPU = client, server
	return o
}

func (b *bench) firstToLast(s scene) outcome {
	first, last := b.deleteTimes(s)
	return outcome{seconds: last.Sub(first).Seconds()}
}

func (b *bench) credentials(s scene) *rest.Config {
	if s.id.Impersonate {
		return b.c.ConfigFor(s.id, s.node)
	}
	return b.c.ConfigFor(s.id, "")
}

func (b *bench) floorAsAgent(s scene) outcome { return b.floor(b.credentials(s), s) }

func (b *bench) kubectl(s scene) outcome {
	b.c.Kubectl(b, "delete", "pods", "-n", s.node, "--field-selector", "status.phase=Succeeded", "--wait=false")
	return b.firstToLast(s)
}

// podGC is timed from its first delete, so its 20 s period does not count against it.
func (b *bench) podGC(s scene) outcome {
	// Its threshold cannot be 0, so it is left the one newest pod.
	time.Sleep(time.Second)
	spare := cluster.Pod("running", "spare", s.node, cluster.ShutDown)
	b.c.Create(b, spare)
	defer b.c.Remove(b, spare)
	gc := b.c.Command(b, "kube-controller-manager", "--kubeconfig", b.c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=podgc", "--terminated-pod-gc-threshold=1")
	cluster.Check(b, gc.Start())
	defer func() { _, _ = gc.Process.Kill(), gc.Wait() }()
	return b.firstToLast(s)
}

// watchingFloor is the floor with the one cost that no agent can avoid: the server sends it each
// delete again, through its watch. It decodes none of that.
func (b *bench) watchingFloor(s scene) outcome {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	pods := cluster.NewClient(b, b.credentials(s)).CoreV1()
	options := metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.node, Limit: 1}
	list, err := pods.Pods("").List(ctx, options)
	cluster.Check(b, err)
	options.Limit, options.Watch, options.ResourceVersion = 0, true, list.ResourceVersion
	events, err := pods.RESTClient().Get().Resource("pods").VersionedParams(&options, scheme.ParameterCodec).Stream(ctx)
	cluster.Check(b, err)
	go func() { _, _ = io.Copy(io.Discard, events) }()
	return b.floorAsAgent(s)
}

type contender struct {
	name string
	run  func(scene) outcome
}

// race runs the contenders in turn, and returns each one's times and its own CPU's. The first is an agent.
func (b *bench) race(n, runs int, contenders ...contender) (seconds, cpu []samples) {
	seconds = make([]samples, len(contenders))
	cpu, serverCPU := slices.Clone(seconds), slices.Clone(seconds)
	var agent outcome
	for run := range runs {
		for k := range contenders {
			i := (k + run) % len(contenders) // No contender always goes first.
			o := contenders[i].run(b.newScene(n))
			seconds[i], cpu[i], serverCPU[i] = append(seconds[i], o.seconds), append(cpu[i], o.cpuSeconds), append(serverCPU[i], o.serverCPU)
			if i == 0 {
				agent = o
			}
		}
	}
	for i, c := range contenders {
		report(fmt.Sprintf("%d leftovers, s: %s", n, c.name), seconds[i])
		if cpu[i].median() > 0 {
			report("  CPU seconds: the client's; the server's", fmt.Sprint(cpu[i], "; ", serverCPU[i]))
		}
	}
	if agent.deletes > 0 {
		report("the agent's requests", agent.cost())
	}
	return seconds, cpu
}

func flood(b *bench) {
	b.start()
	b.floorAsAgent(b.newScene(1000)) // to warm the server
	contenders := []contender{{"nodesweep", b.agent}, {"bare floor", b.floorAsAgent}, {"watching floor", b.watchingFloor}}
	if b.baseline != "" {
		contenders = append(contenders, contender{"the baseline", b.baselineAgent})
	}
	seconds, cpu := b.race(1000, b.runs, contenders...)
	// These vary from round to round by more than they differ, so none has a target.
	for i := 1; i < len(contenders); i++ {
		report("times as long, round by round, as: "+contenders[i].name, seconds[0].over(seconds[i]))
	}
	target("the agent's CPU, in times the bare client's", cpu[0].median()/cpu[1].median(), 1.2)
}

func peers(b *bench) {
	b.start()
	contenders := []contender{{"nodesweep", b.agent}, {"kubectl delete --wait=false, as admin", b.kubectl}}
	if _, err := exec.LookPath("kube-controller-manager"); err == nil {
		version := strings.TrimSpace(cluster.Run(b, cluster.Command(b, "kube-controller-manager", "--version")))
		contenders = append(contenders, contender{"pod garbage collector, " + version, b.podGC})
	} else {
		fmt.Println("kube-controller-manager is not on the PATH, so the pod garbage collector is left out")
	}
	b.floorAsAgent(b.newScene(1000))
	for _, n := range []int{110, 1000} {
		b.race(n, min(b.runs, 2), contenders...)
	}
}

func large(b *bench) {
	b.start()
	b.floorAsAgent(b.newScene(1000))
	var small, big, peak, baseline samples
	var o outcome
	for range min(b.runs, 3) {
		small = append(small, b.agent(b.newScene(1000)).seconds)
		o = b.agent(b.newScene(10000))
		big, peak = append(big, o.seconds), append(peak, o.peakMiB)
		if b.baseline != "" {
			baseline = append(baseline, b.agentWith(b.baseline, b.newScene(10000)).seconds)
		}
	}
	report("1,000 leftovers, s", small)
	report("10,000 leftovers, s", big)
	if b.baseline != "" {
		report("10,000 leftovers, s: the baseline", baseline)
	}
	report("10,000 leftovers, the agent's requests", o.cost())
	report("10,000 leftovers, peak resident MiB", peak)
	target("time a pod, against that at 1,000", big.median()/10/small.median(), 1.3)
	target("highest peak, MiB", slices.Max(peak), memoryLimit)
}
