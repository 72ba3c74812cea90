package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// kubelet posts what a real one was seen to, for one node's running pods.
type kubelet struct {
	cluster.T
	c    *cluster.Cluster
	node string
	pods []corev1.Pod
}

var longAgo = metav1.NewTime(time.Now().Add(-time.Hour))

func started(p *corev1.Pod) {
	p.Status.StartTime = new(longAgo)
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: longAgo}}}}
}

// restarted is a pod whose end was never posted, and that runs again after the boot.
func restarted(code int32, reason string, at time.Time) cluster.Shape {
	return func(p *corev1.Pod) {
		s := &p.Status.ContainerStatuses[0]
		s.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: longAgo, FinishedAt: metav1.NewTime(at)}
		s.State.Running.StartedAt, s.RestartCount = metav1.Now(), 1
	}
}

// drain evicts every pod, and each stops cleanly.
func (k *kubelet) drain() {
	_, err := k.c.Admin.CoreV1().Nodes().Patch(k.Context(), k.node, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	cluster.Check(k, err)
	cluster.Sleep(k, time.Second)
	for _, pod := range k.pods {
		cluster.Check(k, k.c.Admin.CoreV1().Pods(namespace).EvictV1(k.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod.Name}}))
		k.c.End(k, &pod, cluster.Exited(0))
		k.c.Remove(k, &pod)
	}
	k.pods = nil
}

func ignoresSIGTERM(p *corev1.Pod) bool { return p.Labels["app"] == "mail" || p.Labels["app"] == "db" }

// shutDown ends every pod but those that ignore SIGTERM. It returns what posts theirs after the boot.
func (k *kubelet) shutDown() (afterBoot func()) {
	k.c.SetNode(k, k.node, cluster.NodeState{Since: time.Now(), BootID: "boot-1", ShuttingDown: true})
	cluster.Sleep(k, time.Second)
	var killed []*corev1.Pod
	for _, pod := range k.pods {
		switch {
		case ignoresSIGTERM(&pod):
			killed = append(killed, &pod)
		case pod.Labels["app"] == "orders":
			k.c.End(k, &pod, func(p *corev1.Pod) { cluster.ShutDownWith(1)(p); cluster.Saying("could not flush 42 orders")(p) })
		default:
			k.c.End(k, &pod, cluster.ShutDown)
		}
	}
	cluster.Sleep(k, time.Second+time.Duration(min(len(killed), 1))*time.Second)
	deadline := time.Now()
	return func() {
		for _, pod := range killed {
			k.c.End(k, pod, restarted(137, "Error", deadline))
		}
	}
}

// afterCrash restarts every pod in place.
func (k *kubelet) afterCrash() {
	for _, pod := range k.pods {
		k.c.End(k, &pod, restarted(255, "Unknown", time.Now()))
	}
}

// replace starts a new pod for each that has gone, on the node that has returned.
func (k *kubelet) replace(gone []corev1.Pod) {
	_, err := k.c.Admin.CoreV1().Nodes().Patch(k.Context(), k.node, types.MergePatchType, []byte(`{"spec":{"unschedulable":false}}`), metav1.PatchOptions{})
	cluster.Check(k, err)
	for _, old := range gone {
		k.c.Create(k, cluster.Pod(namespace, old.Name+replacement, k.node, cluster.OfDeployment(old.Labels["app"]), func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}}}
		}))
	}
}

// letAMinutePass gives the agent something to note, so that the demo need not wait for its next heartbeat.
func (k *kubelet) letAMinutePass() {
	k.c.Create(k, cluster.Pod(namespace, "backup"+replacement, k.node, cluster.OwnedBy("batch/v1", "Job", "backup"), cluster.Exited(0)))
	cluster.Sleep(k, 2*time.Second)
}
