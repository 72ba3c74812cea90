package sweep

import (
	"context"
	"errors"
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

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// These tests are about time and order, so they run on synctest's clock, which also fails on a leaked
// goroutine. What depends on the API server is in test/integration.

// rig stands in for the server, the node and the log. Its fields are set before an agent or a pass starts.
type rig struct {
	*testing.T
	agent    *Agent
	stop     func()
	settings Settings
	start    time.Time
	changed  chan struct{}
	// answer and write may sleep.
	answer func(ctx context.Context, name string, attempt int) error
	write  func(context.Context) error

	mu, watch      sync.Mutex
	pods           map[string]*corev1.Pod
	node           policy.Node
	nodeCurrent    bool
	sent           map[string][]time.Duration
	lines          map[string][]string // the pods of each kind of line
	inFlight, most int
	lists, peak    int
}

func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			T: t, settings: Settings{Policy: policy.Default(), Concurrency: 8}, start: time.Now(), changed: make(chan struct{}, 1),
			pods: map[string]*corev1.Pod{}, sent: map[string][]time.Duration{}, lines: map[string][]string{},
			node: policy.Node{Ready: true}, nodeCurrent: true, stop: func() {},
			answer: func(context.Context, string, int) error { return nil }, write: func(context.Context) error { return nil },
		}
		defer func() { r.stop(); time.Sleep(drainTime) }()
		test(r)
	})
}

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
		r.locked(func() { r.pods[name] = pod })
		if r.agent != nil {
			r.watching(func() { r.agent.Put(pod) })
		}
	}
}

// run starts an agent, and plays its watch.
func (r *rig) run() {
	r.agent = NewAgent("n", r, r, r.evidence(), r, r.settings)
	ctx, cancel := context.WithCancel(r.Context())
	var parts sync.WaitGroup
	parts.Go(func() { r.agent.Run(ctx) })
	parts.Go(func() {
		for ctx.Err() == nil {
			r.watching(func() { _ = r.agent.Replace(func(each func(*corev1.Pod)) error { r.list("", each); return nil }) })
			r.agent.SetCurrent(true)
			select {
			case <-ctx.Done():
			case <-r.agent.Relist():
			}
		}
	})
	r.stop = func() { cancel(); parts.Wait() }
	synctest.Wait()
}

func (r *rig) pass() (Counts, error) {
	return Pass{Cluster: r, Evidence: r.evidence(), Listener: r, Settings: r.settings}.Run(r.Context())
}

func (r *rig) setNode(node policy.Node, current bool) {
	r.locked(func() { r.node, r.nodeCurrent = node, current })
	signal(r.changed)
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

func (r *rig) Node() (node policy.Node, current bool) {
	r.locked(func() { node, current = r.node, r.nodeCurrent })
	return node, current
}
func (r *rig) Changed() <-chan struct{} { return r.changed }
func (*rig) Now() time.Time             { return time.Now() }

func (r *rig) Nodes(context.Context, string) (map[string]policy.Node, error) {
	if node, current := r.Node(); current {
		return map[string]policy.Node{"n": node}, nil
	}
	return nil, failure(kube.Unreachable)
}

func (r *rig) EachPod(_ context.Context, q kube.PodQuery, each func(*record.Pod)) (string, error) {
	r.list(q.Name, func(pod *corev1.Pod) { each(record.NewPod(pod)) })
	return "", nil
}

func (r *rig) list(only string, each func(*corev1.Pod)) {
	var pods map[string]*corev1.Pod
	r.locked(func() { pods, r.lists = maps.Clone(r.pods), r.lists+1 })
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		if only == "" || only == name {
			each(pods[name])
		}
	}
	if r.agent != nil {
		r.agent.store.mu.Lock()
		defer r.agent.store.mu.Unlock()
		r.peak = max(r.peak, r.agent.store.bytes)
	}
}

func (r *rig) DeletePod(ctx context.Context, pod *policy.Pod) error {
	var attempt int
	r.locked(func() {
		if !slices.Contains(r.lines[Deleting], pod.Name) {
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

// remove plays the watch's part on the worker's goroutine, so it must wait its turn.
func (r *rig) remove(name string) {
	r.locked(func() { delete(r.pods, name) })
	if r.agent != nil {
		r.watching(func() { r.agent.Remove(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name)}}) })
	}
}

func (r *rig) watching(do func()) {
	r.watch.Lock()
	defer r.watch.Unlock()
	do()
}

func (r *rig) log(kind string, rec record.Record) {
	r.locked(func() { r.lines[kind] = append(r.lines[kind], rec.Pod) })
}

func (r *rig) commit(ctx context.Context, kind string, rec record.Record) error {
	err := r.write(ctx)
	if err == nil {
		r.log(kind, rec)
	}
	return err
}

func (r *rig) evidence() Evidence {
	return Evidence{Log: r.commit, Describe: func(pod *record.Pod, _ policy.Verdict, _ policy.Node) record.Record {
		return record.Record{Identity: record.Identity{Pod: pod.Name}}
	}}
}

func (*rig) Sending(string, int) {}

func (r *rig) Answered(rec record.Record, err *kube.Error, _ int) {
	r.log(map[bool]string{true: "swept", false: "failed"}[err == nil], rec)
}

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

func heavy(p *corev1.Pod)   { p.OwnerReferences[0].Name = megabyte }
func evicted(p *corev1.Pod) { p.Status.Reason = "Evicted" }
func ofJob(p *corev1.Pod) {
	p.OwnerReferences[0].APIVersion, p.OwnerReferences[0].Kind = "batch/v1", "Job"
}
func running(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning }

func annotated(key, value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Annotations = map[string]string{key: value} }
}

var megabyte = strings.Repeat("x", 1<<20)
