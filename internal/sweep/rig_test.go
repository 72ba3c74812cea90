package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// These tests are about time and order, so they run on synctest's clock, which also fails on a leaked
// goroutine. What depends on the API server is in test/integration.

// rig stands in for the server and the log, and plays the watches. Its fields are set before an agent or a pass starts.
type rig struct {
	watchLags bool // The view is not told of a deleted pod.

	*testing.T
	agent *Agent
	view  *nodewatch.View
	stop  func()
	start time.Time
	// answer and write may sleep.
	answer   func(ctx context.Context, name string, attempt int) error
	write    func(context.Context) error
	logFails bool
	// The server's clock and the machine's are ahead of the true time by these.
	serverAhead, machineAhead atomic.Int64

	mu             sync.Mutex
	settings       Settings
	pods           map[string]*corev1.Pod
	version        int
	node           *corev1.Node // nil while the server is away
	sent           map[string][]time.Duration
	lines          map[string][]string // the pods of each kind of line
	sweeps         []Summary
	inFlight, most int
}

func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			T: t, settings: Settings{Policy: policy.Default(), Concurrency: 8}, start: time.Now(),
			pods: map[string]*corev1.Pod{}, sent: map[string][]time.Duration{}, lines: map[string][]string{},
			node: readyNode(time.Now().Add(-time.Hour), "boot-1"), stop: func() {},
			answer: func(context.Context, string, int) error { return nil }, write: func(context.Context) error { return nil },
		}
		defer func() { r.stop(); time.Sleep(finishTime) }()
		test(r)
	})
}

func readyNode(since time.Time, bootID string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}, Status: corev1.NodeStatus{
		NodeInfo:   corev1.NodeSystemInfo{BootID: bootID},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(since)}},
	}}
}

func downNode() *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}} }

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// add makes leftovers named prefix0 and up, or new versions of them.
func (r *rig) add(prefix string, n int, shapes ...func(*corev1.Pod)) {
	for i := range n {
		name := fmt.Sprint(prefix, i)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(r.start),
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Controller: new(true)}},
			},
			Spec: corev1.PodSpec{NodeName: "n"}, Status: corev1.PodStatus{Phase: "Failed", Reason: "Terminated"},
		}
		for _, shape := range shapes {
			shape(pod)
		}
		r.locked(func() {
			r.version++
			pod.ResourceVersion = fmt.Sprint(r.version)
			r.pods[name] = pod
		})
		if r.view != nil {
			r.view.PodStore().Put(nodewatch.NewPod(pod))
		}
	}
}

func (r *rig) options() Options {
	settings := func() (s Settings) {
		r.locked(func() { s = r.settings })
		return s
	}
	return Options{Settings: settings, Server: r, Reporter: r}
}

// run starts an agent, with both watches open.
func (r *rig) run() {
	offNode := func(string) (time.Duration, bool) { return 0, false }
	r.view = nodewatch.New(nodewatch.Options{Node: "n", Now: r.Now, Wall: r.wall, Uptime: offNode})
	r.agent = NewAgent(r.view, r.options())
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { r.agent.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	r.view.NodeStore().Put(r.node)
	r.list()
	r.view.NodeStore().SetCurrent(true)
	r.view.PodStore().SetCurrent(true)
	synctest.Wait()
}

func (r *rig) list() {
	var pods []*nodewatch.Pod
	_, _ = r.EachPod(r.Context(), kube.PodQuery{}, func(pod *corev1.Pod) { pods = append(pods, nodewatch.NewPod(pod)) })
	r.view.PodStore().Replace(pods)
}

func (r *rig) reload(change func(*Settings)) {
	r.locked(func() { change(&r.settings) })
	r.agent.QueueAll()
}

func (r *rig) pass() (Summary, error) {
	return RunPass(r.Context(), PassOptions{Options: r.options(), Lister: r, Wall: r.wall, Progress: func(int, int) {}})
}

// count sums over the pods whose names have the prefix.
func (r *rig) count(prefix string) (left, deletes int) {
	r.locked(func() {
		for name := range r.pods {
			if strings.HasPrefix(name, prefix) {
				left++
			}
		}
		for name, times := range r.sent {
			if strings.HasPrefix(name, prefix) {
				deletes += len(times)
			}
		}
	})
	return left, deletes
}

func (r *rig) expectAfter(wait time.Duration, prefix string, left int) {
	r.Helper()
	time.Sleep(wait)
	if got, _ := r.count(prefix); got != left {
		r.Fatalf("at %s, %d %q pods are left, want %d", time.Since(r.start), got, prefix, left)
	}
}

func (r *rig) logged(kind string) (pods []string) {
	r.locked(func() { pods = slices.Clone(r.lines[kind]) })
	return pods
}

func (r *rig) Now() time.Time  { return time.Now().Add(time.Duration(r.serverAhead.Load())) }
func (r *rig) wall() time.Time { return time.Now().Add(time.Duration(r.machineAhead.Load())) }

func (r *rig) EachNode(_ context.Context, _ string, each func(*corev1.Node)) (string, error) {
	var node *corev1.Node
	r.locked(func() { node = r.node })
	if node == nil {
		return "", failure(kube.Unreachable)
	}
	each(node)
	return "", nil
}

func (r *rig) EachPod(_ context.Context, q kube.PodQuery, each func(*corev1.Pod)) (string, error) {
	var pods map[string]*corev1.Pod
	r.locked(func() { pods = maps.Clone(r.pods) })
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		if q.Name == "" || q.Name == name {
			each(pods[name])
		}
	}
	return "", nil
}

func (r *rig) DeletePod(ctx context.Context, pod *policy.Pod) error {
	var attempt int
	r.locked(func() {
		if !slices.Contains(r.lines[Deleting], pod.Name) || !slices.Contains(r.lines["journal"], pod.Name) {
			r.Errorf("%s has no record", pod.Name)
		}
		r.sent[pod.Name] = append(r.sent[pod.Name], time.Since(r.start))
		attempt, r.inFlight = len(r.sent[pod.Name]), r.inFlight+1
		r.most = max(r.most, r.inFlight)
	})
	defer r.locked(func() { r.inFlight-- })
	time.Sleep(10 * time.Millisecond)
	err := r.answer(ctx, pod.Name, attempt)
	if err == nil {
		r.remove(pod.Name)
	}
	return err
}

func (r *rig) remove(name string) {
	r.locked(func() { delete(r.pods, name) })
	if r.view != nil && !r.watchLags {
		r.view.PodStore().Remove(&nodewatch.Pod{Pod: policy.Pod{UID: name}})
	}
}

func (r *rig) RecordOf(pod *nodewatch.Pod, _ *nodewatch.Node, _ policy.Verdict) Record {
	return evidence{r, pod.Name}
}

func (r *rig) SweepFinished(s Summary) { r.locked(func() { r.sweeps = append(r.sweeps, s) }) }

type evidence struct {
	rig *rig
	pod string
}

func (e evidence) add(kind string) {
	e.rig.locked(func() { e.rig.lines[kind] = append(e.rig.lines[kind], e.pod) })
}

func (e evidence) Log(ctx context.Context, kind string) error {
	var fails bool
	e.rig.locked(func() { fails = e.rig.logFails })
	if fails && kind != "journal" {
		return errors.New("broken pipe")
	}
	err := e.rig.write(ctx)
	if err == nil {
		e.add(kind)
	}
	return err
}

func (e evidence) Journal(ctx context.Context) error { return e.Log(ctx, "journal") }
func (e evidence) Swept()                            { e.add("swept") }
func (e evidence) DeleteFailed(*kube.Error, int)     { e.add("failed") }
func (e evidence) NotDeleted()                       { e.add("not deleted") }
func (e evidence) NoAnswer()                         { e.add("no answer") }
func (*rig) FellBehind()                             {}
func (e evidence) RemovedByAnother()                 { e.add("by another") }

func failure(f kube.Failure) *kube.Error { return &kube.Error{Failure: f, Err: errors.New(string(f))} }

// cursed fails the pods whose names start with "cursed" for ever, and each other pod some times.
func cursed(f kube.Failure, takes time.Duration, others int) func(context.Context, string, int) error {
	return func(ctx context.Context, name string, attempt int) error {
		if strings.HasPrefix(name, "cursed") {
			select {
			case <-ctx.Done():
			case <-time.After(takes):
			}
			return failure(f)
		}
		if attempt <= others {
			return failure(kube.ServerError)
		}
		return nil
	}
}

func evicted(p *corev1.Pod) { p.Status.Reason = "Evicted" }
func ofJob(p *corev1.Pod) {
	p.OwnerReferences[0].APIVersion, p.OwnerReferences[0].Kind = "batch/v1", "Job"
}
func running(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning }

func annotated(key, value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Annotations = map[string]string{key: value} }
}
