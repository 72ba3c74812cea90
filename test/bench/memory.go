package main

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// In MiB: what the agent promises up to Kubernetes' cap on dead pods, and the limit that the installs ship.
const (
	memoryLimit    = 48
	containerLimit = 256
	deadPodCap     = 12_500
)

// mix is some leftovers, beside Job pods that stay.
type mix struct {
	name            string
	leftovers, jobs int
	leftover, job   cluster.Shape
}

func withEnv(bytes int) cluster.Shape {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, corev1.EnvVar{Name: "BULK", Value: strings.Repeat("x", bytes)})
	}
}

func withImage(bytes int) cluster.Shape {
	return func(p *corev1.Pod) { p.Spec.Containers[0].Image = p.Name + strings.Repeat("x", bytes) }
}

func memory(b *bench) {
	plain := func(*corev1.Pod) {}
	for _, m := range []mix{
		{"100 leftovers and 500 Job pods of 70 KB", 100, 500, plain, withEnv(70 << 10)},
		{"150 leftovers of 1.3 MB", 150, 0, withEnv(1_300_000), nil},
		{"150 leftovers with an image name of 1.3 MB", 150, 0, withImage(1_300_000), nil},
		{"100 leftovers and 60,000 Job pods", 100, 60_000, plain, plain},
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
	load := func(prefix string) {
		b.c.Load(b, cluster.Numbered(m.leftovers, node, prefix, node, cluster.ShutDown, m.leftover))
		cluster.Check(b, os.Truncate(string(b.c.Audit), 0))
	}
	load("a")
	a := b.c.StartAgent(b, b.binary, id, b.c.Endpoint())
	cluster.Await(b, 10*time.Minute, "the sweep", func() bool {
		time.Sleep(time.Second)
		return a.Metric(b, "nodesweep_pods_swept_total") == float64(m.leftovers)
	})
	target(m.name+": run, peak MiB", b.memory(a.Process.Pid, "VmHWM"), containerLimit/2)
	a.Stop(syscall.SIGTERM)
	load("b")
	took := b.timed(b.binary, "sweep", "--node", node, "--kubeconfig", b.c.Kubeconfig)
	target("the same: sweep, peak MiB", took.peakMiB, containerLimit/2)
}

// growth has the journal, and pods of about 5 KB that are due when the agent starts.
func growth(b *bench) {
	for _, pods := range []int{deadPodCap / 10, deadPodCap, deadPodCap * 10} {
		b.scoped(fmt.Sprint(pods, " leftovers"), func(b *bench) { b.measureGrowth(pods) })
	}
}

// measureGrowth stops once as many pods as the cap have gone, since the peak is where the agent holds the most.
func (b *bench) measureGrowth(pods int) {
	b.start()
	s := b.newScene(pods)
	started := time.Now()
	a := b.c.StartAgent(b, b.binary, s.id, b.c.Endpoint(), "--journal", b.diskDir())
	awaitSwept := func(n int) {
		cluster.Await(b, 10*time.Minute, "the sweep", func() bool {
			time.Sleep(time.Second)
			return a.Metric(b, "nodesweep_pods_swept_total") >= float64(n)
		})
	}
	some := min(pods, deadPodCap)
	awaitSwept(some / 2)
	b.c.SetNode(b, s.node, cluster.LongReady()) // Every pod is judged again.
	awaitSwept(some)
	report(fmt.Sprintf("%d leftovers: from the agent's start until %d had gone, s", pods, some), time.Since(started).Round(time.Second).Seconds())
	what := fmt.Sprintf("%d leftovers and the journal, peak MiB", pods)
	peak := b.memory(a.Process.Pid, "VmHWM")
	if pods <= deadPodCap {
		target(what, peak, memoryLimit)
	} else {
		report(what, fmt.Sprintf("%.2f", peak))
	}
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
	target("3,500 idle connections and 80 long headers, peak MiB", b.memory(a.Process.Pid, "VmHWM"), containerLimit)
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

// blocked has Job pods come and go while nothing reads the agent's log.
func blocked(b *bench) {
	const round = 10_000
	b.start()
	node, id := b.newNode()
	b.c.Load(b, cluster.Numbered(500, node, "left", node, cluster.ShutDown))
	r, w, err := os.Pipe()
	cluster.Check(b, err)
	defer r.Close()
	a := b.c.StartAgentLoggingTo(b, w, b.binary, id, b.c.Endpoint())
	a.AwaitMetric(b, "nodesweep_api_connected", 1)
	a.AwaitReady(b, false)
	jobs := node + "-jobs"
	b.c.CreateNamespace(b, jobs)
	for passed := 1000; passed <= 3*round; passed += 1000 {
		b.c.Load(b, cluster.Numbered(1000, jobs, fmt.Sprint("job-", passed), node, cluster.OwnedBy("batch/v1", "Job", "backup"), cluster.Exited(0)))
		cluster.Check(b, b.c.Admin.CoreV1().Pods(jobs).DeleteCollection(b.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		cluster.Check(b, os.Truncate(string(b.c.Audit), 0))
		if passed%round == 0 {
			target(fmt.Sprintf("%d Job pods have come and gone, peak MiB", passed), b.memory(a.Process.Pid, "VmHWM"), memoryLimit)
		}
	}
}
