package main

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// memoryLimit is what the agent promises, in MiB.
const memoryLimit = 48

// mix is some leftovers, beside Job pods that stay.
type mix struct {
	name            string
	leftovers, jobs int
	leftover, job   cluster.Shape
	concurrency     int
}

func withEnv(bytes int) cluster.Shape {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, corev1.EnvVar{Name: "BULK", Value: strings.Repeat("x", bytes)})
	}
}

func manyLabels(p *corev1.Pod) {
	for i := range 7000 {
		p.Labels[fmt.Sprint("label-", i)] = strings.Repeat("x", 60)
	}
}

func manyContainers(p *corev1.Pod) {
	for i := range 3000 {
		name := fmt.Sprint("c", i)
		p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: name, Image: "i"})
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{Name: name, State: p.Status.ContainerStatuses[0].State})
	}
}

func memory(b *bench) {
	plain := func(*corev1.Pod) {}
	for _, m := range []mix{
		{"100 leftovers and 500 Job pods of 70 KB", 100, 500, plain, withEnv(70 << 10), 8},
		{"100 leftovers of 600 KB", 100, 0, withEnv(600 << 10), nil, 8},
		{"100 leftovers of 1.4 MB, 64 at once", 100, 0, withEnv(1400 << 10), nil, 64},
		{"100 leftovers with 7,000 labels", 100, 0, manyLabels, nil, 8},
		{"100 leftovers with 3,000 containers", 100, 0, manyContainers, nil, 8},
		{"100 leftovers of 1.3 MB, half in labels, 64 at once", 100, 0, func(p *corev1.Pod) { manyLabels(p); withEnv(650 << 10)(p) }, nil, 64},
		{"30,000 leftovers", 30_000, 0, plain, nil, 8},
		{"100 leftovers and 60,000 Job pods", 100, 60_000, plain, plain, 8},
	} {
		// A server keeps every version of these pods for minutes, which for all the mixes is too much.
		b.scoped(m.name, func(b *bench) { b.measure(m) })
	}
}

func (b *bench) measure(m mix) {
	b.start()
	node, id := b.newNode()
	if m.jobs > 0 {
		b.c.CreateNamespace(b, node+"-jobs")
		b.c.Load(b, cluster.Numbered(m.jobs, node+"-jobs", "job", node, cluster.OwnedBy("batch/v1", "Job", "backup"), cluster.Exited(0), m.job))
	}
	config := cluster.WriteFile(b, "config.yaml", fmt.Sprint("concurrency: ", m.concurrency))
	load := func(prefix string) {
		b.c.Load(b, cluster.Numbered(m.leftovers, node, prefix, node, cluster.ShutDown, m.leftover))
		cluster.Check(b, os.Truncate(string(b.c.Audit), 0))
	}
	load("a")
	a := b.c.StartAgent(b, b.binary, id, b.c.Endpoint(), "--config", config)
	cluster.Await(b, 10*time.Minute, "the sweep", func() bool {
		time.Sleep(time.Second)
		return a.Metric(b, "nodesweep_pods_swept_total") == float64(m.leftovers)
	})
	target(m.name+": run, peak MiB", b.memory(a.Process.Pid, "VmHWM"), memoryLimit)
	a.Stop(syscall.SIGTERM)
	load("b")
	_, peak := b.timed("sweep", "--node", node, "--config", config, "--kubeconfig", b.c.Kubeconfig)
	target("the same: sweep, peak MiB", peak, memoryLimit)
}

// abuse is what can befall the process itself: its port, its config file and its log.
func abuse(b *bench) {
	a, s := b.idleAgent()
	var slowest time.Duration
	for i := range 3580 {
		conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", a.Address)
		cluster.Check(b, err)
		defer conn.Close()
		if i >= 3500 {
			_ = conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
			fmt.Fprint(conn, "GET / HTTP/1.1\r\nLong: "+strings.Repeat("x", 900<<10))
		}
		if started := time.Now(); i%20 == 0 {
			if !a.Ready(b) {
				b.Fatalf("the agent is unready")
			}
			slowest = max(slowest, time.Since(started))
		}
	}
	target("3,500 idle connections and 80 long headers, peak MiB", b.memory(a.Process.Pid, "VmHWM"), memoryLimit)
	report("the slowest probe meanwhile", slowest.Round(time.Millisecond))
	a.Stop(syscall.SIGTERM)

	globs := []byte("namespaces:\n  exclude:\n")
	for i := range 60_000 {
		globs = fmt.Appendf(globs, "  - team-%d-*\n", i)
	}
	b.repeat("plan, live, with 1 MB of globs", 3, "plan", "--kubeconfig", b.c.Kubeconfig, "--config", cluster.WriteFile(b, "config.yaml", string(globs)))

	r, w, err := os.Pipe()
	cluster.Check(b, err)
	defer r.Close()
	b.c.Load(b, cluster.Numbered(500, s.node, "left", s.node, cluster.ShutDown))
	a = b.c.StartAgentLoggingTo(b, w, b.binary, s.id, b.c.Endpoint())
	a.AwaitMetric(b, "nodesweep_api_connected", 1)
	a.AwaitReady(b, false)
	signalled := time.Now()
	a.Stop(syscall.SIGTERM)
	target("from SIGTERM to exit with a log that blocks, s", time.Since(signalled).Seconds(), 2)
}
