package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// writes plays an hour of each on a node with 110 pods, with no time between the minutes, and scales that to a day.
func writes(b *bench) {
	b.c = cluster.Start(b)
	b.c.Install(b, "")
	for _, binary := range []string{b.baseline, b.binary} {
		if binary == "" {
			continue
		}
		for what, minute := range map[string]func(string, *corev1.Pod, int){"a CronJob a minute": b.cronJobRun, "a probe that flaps every 20 s": b.flaps} {
			mb := b.writtenInADay(binary, minute)
			if binary == b.baseline {
				report(what+", baseline, MB a day", fmt.Sprintf("%.0f", mb))
			} else {
				target(what+", MB a day", mb, 50)
			}
		}
	}
}

// pace is more than an agent takes to write a change, so that no two share a write.
const pace = 250 * time.Millisecond

// writtenInADay counts whole pages, as the kernel does, and adds a page for each minute's heartbeat.
func (b *bench) writtenInADay(binary string, minute func(node string, one *corev1.Pod, i int)) (mb float64) {
	node, id := b.newNode()
	pods := cluster.Numbered(110, node, "web", node, realistic, runningNow)
	b.c.Create(b, pods...)
	a := b.c.StartAgent(b, binary, id, b.c.Endpoint(), "--journal", b.diskDir())
	defer a.Stop(syscall.SIGTERM)
	a.AwaitLine(b, "node booted")
	cluster.Sleep(b, 3*time.Second)

	before := b.written(a.Process.Pid)
	for i := range 60 {
		minute(node, pods[0], i)
	}
	cluster.Sleep(b, 2*time.Second)
	return (b.written(a.Process.Pid) - before + 60*4096) * 24 / 1e6
}

func runningNow(p *corev1.Pod) {
	p.Status.Phase, p.Status.StartTime = corev1.PodRunning, new(metav1.Now())
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}}}
}

// cronJobRun takes a pod through the five versions that a kubelet and the Job controller give it.
func (b *bench) cronJobRun(node string, _ *corev1.Pod, i int) {
	pod := cluster.Pod(node, fmt.Sprint("report-", i), node, cluster.OwnedBy("batch/v1", "Job", fmt.Sprint("report-", 29_000_000+i)), func(p *corev1.Pod) {
		p.Spec.RestartPolicy, p.Status = corev1.RestartPolicyNever, corev1.PodStatus{Phase: corev1.PodPending}
	})
	b.c.Create(b, pod)
	creating := func(p *corev1.Pod) {
		p.Status.StartTime = new(metav1.Now())
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}}}
	}
	for _, next := range []cluster.Shape{creating, runningNow, cluster.Exited(0)} {
		cluster.Sleep(b, pace)
		b.c.End(b, pod, next)
	}
	cluster.Sleep(b, pace)
	b.c.Remove(b, pod)
	cluster.Sleep(b, pace)
}

func (b *bench) flaps(_ string, pod *corev1.Pod, i int) {
	for n := range 3 {
		b.c.End(b, pod, func(p *corev1.Pod) {
			status := []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue}[(i*3+n)%2]
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.Now()}}
		})
		cluster.Sleep(b, pace)
	}
}

// written is the bytes that a process has sent towards a disk.
func (b *bench) written(pid int) (bytes float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	cluster.Check(b, err)
	_, after, _ := strings.Cut(string(text), "\nwrite_bytes: ")
	_, err = fmt.Sscan(after, &bytes)
	cluster.Check(b, err)
	return bytes
}
