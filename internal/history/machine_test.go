package history_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/history"
	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// machine plays a node for the scenarios. Its agent has the real view, recorder and journal, on synctest's clock.
type machine struct {
	*testing.T
	dir    string // the journal's, or empty for none
	config notes.Config
	// What history asks the agent for, and knows beside.
	part    journal.Part
	cluster downtime.Cluster

	boots    int
	bootedAt time.Time
	behind   time.Duration // the node's clock
	node     *corev1.Node
	pods     map[string]*corev1.Pod
	version  int

	view      *nodewatch.View // nil while no agent is connected
	cutOff    *nodewatch.View
	stopAgent func()

	recorder     *history.Recorder
	agentsConfig atomic.Pointer[notes.Config]

	mu      sync.Mutex
	log     []record.Line // the present agent's
	counted []string      // by any agent
}

// play begins with a node that has been up for ten minutes, with an agent and these pods.
func play(t *testing.T, withJournal bool, pods string, scenario func(*machine)) {
	synctest.Test(t, func(t *testing.T) {
		m := &machine{T: t, config: notes.Config{Policy: policy.Default()}, pods: map[string]*corev1.Pod{}, stopAgent: func() {}}
		if withJournal {
			m.dir = t.TempDir()
		}
		m.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", CreationTimestamp: metav1.NewTime(time.Now().Add(time.Second))}}
		m.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady}}
		m.boot()
		m.startAgent()
		m.start(strings.Fields(pods)...)
		m.wait(600)
		defer func() { m.stopAgent() }()
		scenario(m)
	})
}

func (m *machine) check(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) wait(seconds int) {
	time.Sleep(time.Duration(seconds) * time.Second)
	synctest.Wait()
}

func (m *machine) byNode() metav1.Time { return metav1.NewTime(time.Now().Add(-m.behind)) }

// The node.

// boot takes ten seconds until the kubelet is Ready.
func (m *machine) boot() {
	m.powerOn()
	m.wait(10)
	m.ready()
}

func (m *machine) powerOn() {
	m.boots++
	m.bootedAt = time.Now()
}

func (m *machine) ready()    { m.setReady(corev1.ConditionTrue, "") }
func (m *machine) shutDown() { m.setReady(corev1.ConditionFalse, "node is shutting down") }

func (m *machine) setReady(status corev1.ConditionStatus, message string) {
	m.changeNode(func(n *corev1.Node) {
		n.Status.NodeInfo.BootID = fmt.Sprint("boot-", m.boots)
		if c := &n.Status.Conditions[0]; c.Status != status {
			*c = corev1.NodeCondition{Type: corev1.NodeReady, Status: status, Message: message, LastTransitionTime: m.byNode()}
		}
	})
}

func (m *machine) cordon(on bool) { m.changeNode(func(n *corev1.Node) { n.Spec.Unschedulable = on }) }

func (m *machine) changeNode(change func(*corev1.Node)) {
	m.node = m.node.DeepCopy()
	change(m.node)
	if m.view != nil {
		m.view.NodeStore().Put(m.node)
	}
}

// powerCut leaves the journal as it is at this moment, and the machine off for a minute.
func (m *machine) powerCut() {
	asItIs := m.dir
	if m.dir != "" {
		asItIs = m.TempDir()
		m.check(os.CopyFS(asItIs, os.DirFS(m.dir)))
	}
	m.stopAgent()
	m.dir = asItIs
	m.wait(60)
}

// reboot stops the agent, and starts the next one a minute later.
func (m *machine) reboot() {
	m.wait(1)
	m.stopAgent()
	m.wait(60)
	m.boot()
	m.startAgent()
}

// The pods. A name that begins with job is a Job's, and one with db a StatefulSet's. Any other is a ReplicaSet's.

func (m *machine) newPod(name string) *corev1.Pod {
	workload, _, _ := strings.Cut(name, "-")
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: workload, Controller: new(true)}
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "n", Containers: []corev1.Container{{Name: "app"}}, TerminationGracePeriodSeconds: new(int64(120))}}
	switch {
	case strings.HasPrefix(name, "job"):
		owner.APIVersion, owner.Kind = "batch/v1", "Job"
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	case strings.HasPrefix(name, "db"):
		owner.Kind = "StatefulSet"
	}
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now(), OwnerReferences: []metav1.OwnerReference{owner}}
	pod.Status = corev1.PodStatus{StartTime: new(m.byNode()), ContainerStatuses: []corev1.ContainerStatus{{Name: "app", RestartCount: -1}}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady}}
	return pod
}

func (m *machine) change(name string, change func(*corev1.Pod, *corev1.ContainerStatus)) {
	if m.pods[name] == nil {
		m.pods[name] = m.newPod(name)
	}
	pod := m.pods[name].DeepCopy()
	change(pod, &pod.Status.ContainerStatuses[0])
	m.version++
	pod.ResourceVersion = fmt.Sprint(m.version)
	m.pods[name] = pod
	if m.view != nil {
		m.view.PodStore().Put(m.view.PodStore().Shrink(pod))
	}
}

func (m *machine) setPodReady(pod *corev1.Pod, status corev1.ConditionStatus) {
	if c := &pod.Status.Conditions[0]; c.Status != status {
		c.Status, c.LastTransitionTime = status, m.byNode()
	}
}

// start makes each pod, or starts its container again. It is Ready at once.
func (m *machine) start(names ...string) {
	for _, name := range names {
		m.change(name, func(pod *corev1.Pod, c *corev1.ContainerStatus) {
			if c.State.Terminated != nil {
				c.LastTerminationState = c.State
			}
			c.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: m.byNode()}}
			c.RestartCount++
			pod.Status.Phase = corev1.PodRunning
			m.setPodReady(pod, corev1.ConditionTrue)
		})
	}
}

// exit ends a pod's container, and not the pod. The code 255 is the runtime's for one that it finds gone after a boot.
func (m *machine) exit(name string, code int32) {
	m.change(name, func(pod *corev1.Pod, c *corev1.ContainerStatus) {
		end := &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error", Message: "a secret", StartedAt: c.State.Running.StartedAt, FinishedAt: m.byNode()}
		if code == 255 {
			end.Reason = "Unknown"
		}
		c.State = corev1.ContainerState{Terminated: end}
		m.setPodReady(pod, corev1.ConditionFalse)
	})
}

func (m *machine) backOff(name string) {
	m.change(name, func(_ *corev1.Pod, c *corev1.ContainerStatus) {
		c.LastTerminationState = c.State
		c.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	})
}

// end ends the container and the pod. In a shutdown the pod gets its mark.
func (m *machine) end(name string, code int32) {
	m.exit(name, code)
	m.terminate(name)
}

func (m *machine) terminate(name string) {
	m.change(name, func(pod *corev1.Pod, _ *corev1.ContainerStatus) {
		pod.Status.Phase = corev1.PodFailed
		if m.node.Status.Conditions[0].Message != "" {
			pod.Status.Reason = "Terminated"
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "TerminationByKubelet", LastTransitionTime: m.byNode(),
				Message: "Pod was terminated in response to imminent node shutdown.",
			})
		}
	})
}

func (m *machine) delete(name string) {
	m.change(name, func(pod *corev1.Pod, _ *corev1.ContainerStatus) {
		pod.DeletionGracePeriodSeconds = pod.Spec.TerminationGracePeriodSeconds
		pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(120 * time.Second)))
	})
}

func (m *machine) remove(name string) {
	if m.view != nil {
		m.view.PodStore().Remove(m.view.PodStore().Shrink(m.pods[name]))
	}
	delete(m.pods, name)
}
