package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// rig plays a kubelet, as one was seen to behave, and the agents that come and go on its node.
type rig struct {
	*testing.T
	journal bool
	behind  time.Duration // the node's clock

	node     *corev1.Node
	pods     map[string]*corev1.Pod
	bootedAt time.Time
	boots    int
	agent    *Observer
	stop     func()

	mu      sync.Mutex
	facts   []*record.Line
	alive   record.Line
	saves   int
	crashed bool
	told    []string
	kind    reboot.Kind
}

func inBubble(t *testing.T, journal bool, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, journal: journal, pods: map[string]*corev1.Pod{}, stop: func() {}}
		r.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", CreationTimestamp: metav1.NewTime(time.Now().Add(time.Second))}}
		defer func() { r.stop(); time.Sleep(time.Second) }()
		test(r)
	})
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) wall() time.Time    { return time.Now().Add(-r.behind) }
func (r *rig) stamp() metav1.Time { return metav1.NewTime(r.wall().Truncate(time.Second)) }

func (r *rig) Fact(l record.Line) {
	l.V = record.Version
	r.locked(func() { r.facts = append(r.facts, &l) })
}
func (*rig) NodeMissing()                               {}
func (*rig) NodePaused(bool)                            {}
func (*rig) Hold(record.Running)                        {}
func (*rig) Release(string)                             {}
func (r *rig) tell(text string)                         { r.locked(func() { r.told = append(r.told, text) }) }
func (r *rig) RemovedByAnother(rec record.Record)       { r.tell(rec.Pod + " by another") }
func (r *rig) LastReboot(kind reboot.Kind, _ time.Time) { r.locked(func() { r.kind = kind }) }

func (r *rig) Unclean(rec record.Record, byReboot, _ bool) {
	r.tell(rec.Pod + map[bool]string{true: " unclean in a reboot", false: " unclean"}[byReboot])
}

func (r *rig) Recall(each func(record.Line)) (record.Line, error) {
	for _, l := range r.facts {
		each(*l)
	}
	return r.alive, nil
}

func (r *rig) SaveAlive(_ context.Context, l record.Line) error {
	r.locked(func() {
		if !r.crashed {
			r.alive, r.saves = l, r.saves+1
		}
	})
	return nil
}

// start runs a new agent. Without a journal, the last one's log is gone.
func (r *rig) start() {
	r.stop()
	options := Options{
		Node: "n", Now: time.Now, Wall: r.wall, Outlet: r, Logs: r, Relist: func() {},
		State:  func() (policy.Node, bool) { return policy.NewNode(r.node), true },
		Uptime: func(string) (time.Duration, bool) { return time.Since(r.bootedAt), true },
	}
	if r.crashed = false; r.journal {
		options.Journal = r
	} else {
		r.facts = nil
	}
	r.agent = New(options, Settings{Policy: policy.Default()})
	_ = r.agent.Recall()
	r.agent.Nodes().Put(r.node)
	r.list()
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { r.agent.Run(ctx) })
	r.stop = func() { cancel(); running.Wait(); r.agent, r.stop = nil, func() {} }
	time.Sleep(time.Second)
}

func (r *rig) list() {
	_ = r.agent.Replace(func(each func(*corev1.Pod)) error {
		for _, name := range slices.Sorted(maps.Keys(r.pods)) {
			each(r.pods[name])
		}
		return nil
	})
}

func (r *rig) setNode(change func(*corev1.Node)) {
	time.Sleep(time.Second)
	if change(r.node); r.agent != nil {
		r.agent.Nodes().Put(r.node)
	}
}

func (r *rig) setReady(status corev1.ConditionStatus, message string) {
	r.setNode(func(n *corev1.Node) {
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, Message: message, LastTransitionTime: r.stamp()}}
	})
}

func (r *rig) shutDown()      { r.setReady(corev1.ConditionFalse, "node is shutting down") }
func (r *rig) cordon(on bool) { r.setNode(func(n *corev1.Node) { n.Spec.Unschedulable = on }) }

func (r *rig) crash() {
	r.locked(func() { r.crashed = true })
	r.stop()
}

// boot leaves Ready as it was, if that is true.
func (r *rig) boot(after time.Duration) {
	r.stop()
	time.Sleep(after)
	r.bootedAt, r.boots = time.Now(), r.boots+1
	time.Sleep(9 * time.Second)
	if r.node.Status.NodeInfo.BootID = fmt.Sprint("boot-", r.boots); !policy.NewNode(r.node).Ready {
		r.setReady(corev1.ConditionTrue, "")
	}
}

func (r *rig) change(name string, change func(*corev1.Pod, *corev1.ContainerStatus)) {
	pod := r.pods[name]
	if change(pod, &pod.Status.ContainerStatuses[0]); r.agent != nil {
		r.agent.Put(pod)
	}
}

// run starts pods, each named for its controller's kind and perhaps a number.
func (r *rig) run(names ...string) {
	for _, name := range names {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()},
			Spec:       corev1.PodSpec{NodeName: "n", Containers: []corev1.Container{{Name: "app"}}, TerminationGracePeriodSeconds: new(int64(120))},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(r.stamp()), ContainerStatuses: []corev1.ContainerStatus{{Name: "app"}}},
		}
		kind := strings.TrimRight(name, "0123456789")
		if version := map[string]string{"ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "Job": "batch/v1"}[kind]; version != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: version, Kind: kind, Name: name, Controller: new(true)}}
		}
		r.pods[name] = pod
		r.change(name, func(_ *corev1.Pod, s *corev1.ContainerStatus) {
			s.State.Running = &corev1.ContainerStateRunning{StartedAt: r.stamp()}
		})
	}
}

func (r *rig) exit(s *corev1.ContainerStatus, code int32, at metav1.Time) corev1.ContainerState {
	end := &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error", StartedAt: s.State.Running.StartedAt, FinishedAt: at}
	if code == 255 {
		end.Reason = "Unknown"
	}
	return corev1.ContainerState{Terminated: end}
}

func (r *rig) end(name string, code int32, shapes ...func(*corev1.Pod)) {
	r.change(name, func(p *corev1.Pod, s *corev1.ContainerStatus) {
		p.Status.Phase, s.State = corev1.PodFailed, r.exit(s, code, r.stamp())
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: r.stamp()})
		for _, shape := range shapes {
			shape(p)
		}
	})
}

func (r *rig) disrupt(p *corev1.Pod, reason, message string) {
	p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: r.stamp(),
	})
}

func (r *rig) marked(p *corev1.Pod) { r.disrupt(p, "TerminationByKubelet", "imminent node shutdown") }
func underPressure(p *corev1.Pod)   { p.Status.Reason = "Evicted" }

// restart is of a container whose end, at the given time, the kubelet never posted.
func (r *rig) restart(name string, code int32, at metav1.Time) {
	r.change(name, func(_ *corev1.Pod, s *corev1.ContainerStatus) {
		s.LastTerminationState, s.RestartCount = r.exit(s, code, at), s.RestartCount+1
		s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: r.stamp()}}
	})
}

func (r *rig) delete(name string) {
	r.change(name, func(p *corev1.Pod, _ *corev1.ContainerStatus) {
		p.DeletionTimestamp, p.DeletionGracePeriodSeconds = new(metav1.NewTime(time.Now().Add(120*time.Second))), new(int64(120))
	})
}

func (r *rig) evict(name string) {
	r.disrupt(r.pods[name], "EvictionByEvictionAPI", "")
	r.delete(name)
}

func (r *rig) remove(names ...string) {
	for _, name := range names {
		if r.agent != nil {
			r.agent.Remove(r.pods[name])
		}
		delete(r.pods, name)
	}
}

// up is a node in its first boot, with an agent and these pods.
func (r *rig) up(pods ...string) {
	r.boot(0)
	r.run(pods...)
	r.start()
	time.Sleep(time.Hour)
}

// expect compares the history, a line for each period.
func (r *rig) expect(want ...string) {
	r.Helper()
	time.Sleep(time.Second)
	var got []string
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range reboot.Of(r.facts) {
		words := []string{[]string{"earlier", string(p.Kind), "up", "down"}[p.When], string(p.Gap)}
		if p.Drained {
			words = append(words, "drained")
		}
		if !p.DownAt.IsZero() {
			words = append(words, p.BackAt.Sub(p.DownAt).String())
		}
		if p.When == reboot.Reboot && time.Since(p.At) > 24*time.Hour {
			words = append(words, "LONG AGO")
		}
		var pods []string
		for _, l := range p.Pods {
			if pods = append(pods, l.Pod+"="+string(l.Outcome)); l.StopSeconds != nil {
				pods[len(pods)-1] += fmt.Sprint("/", *l.StopSeconds)
			}
		}
		got = append(got, strings.Join(strings.Fields(strings.Join(append(words, slices.Sorted(slices.Values(pods))...), " ")), " "))
	}
	if !slices.Equal(got, want) {
		r.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// expectTold compares what was reported since it was last called.
func (r *rig) expectTold(want ...string) {
	r.Helper()
	time.Sleep(time.Second)
	r.locked(func() {
		if slices.Sort(r.told); !slices.Equal(r.told, want) {
			r.Errorf("told %q, want %q", r.told, want)
		}
		r.told = nil
	})
}
