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

	mu             sync.Mutex
	pods           map[string]*policy.Pod
	node           policy.Node
	nodeCurrent    bool
	sent           map[string][]time.Duration
	lines          map[string][]string // the pods of each kind of line
	sweeps         []Summary
	inFlight, most int
	lists, peak    int
}

func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			T: t, settings: Settings{Policy: policy.Default(), Concurrency: 8}, start: time.Now(), changed: make(chan struct{}, 1),
			pods: map[string]*policy.Pod{}, sent: map[string][]time.Duration{}, lines: map[string][]string{},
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
func (r *rig) add(prefix string, n int, shapes ...func(*policy.Pod)) {
	for i := range n {
		name := fmt.Sprint(prefix, i)
		pod := &policy.Pod{Name: name, UID: name, Node: "n", Phase: "Failed", StatusReason: "Terminated", Owner: policy.NewOwner("apps", "ReplicaSet")}
		for _, shape := range shapes {
			shape(pod)
		}
		r.locked(func() { r.pods[name] = pod })
		if r.agent != nil {
			r.agent.Put(pod)
		}
	}
}

// run starts an agent, and plays its watch.
func (r *rig) run() {
	r.agent = NewAgent("n", r, r, r, r.settings)
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { r.agent.Run(ctx) })
	running.Go(func() {
		for ctx.Err() == nil {
			_ = r.agent.Replace(func(each func(*policy.Pod)) error { _, err := r.EachPod(ctx, kube.PodQuery{}, each); return err })
			r.agent.SetCurrent(true)
			select {
			case <-ctx.Done():
			case <-r.agent.Relist():
			}
		}
	})
	r.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

func (r *rig) pass() (Summary, error) {
	return Pass{Cluster: r, Recorder: r, Settings: r.settings}.Run(r.Context())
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

func (r *rig) EachPod(_ context.Context, q kube.PodQuery, each func(*policy.Pod)) (string, error) {
	var pods map[string]*policy.Pod
	r.locked(func() { pods, r.lists = maps.Clone(r.pods), r.lists+1 })
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		if q.Name == "" || q.Name == name {
			each(pods[name])
		}
	}
	if r.agent != nil {
		r.agent.locked(func() { r.peak = max(r.peak, r.agent.pods.bytes) })
	}
	return "", nil
}

func (r *rig) DeletePod(ctx context.Context, pod *policy.Pod) error {
	var attempt int
	r.locked(func() {
		if !slices.Contains(r.lines["deleting"], pod.Name) {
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
		r.remove(pod)
	}
	return err
}

func (r *rig) remove(pod *policy.Pod) {
	r.locked(func() { delete(r.pods, pod.Name) })
	if r.agent != nil {
		r.agent.Remove(pod)
	}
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

func (r *rig) Deleting(ctx context.Context, rec record.Record) error {
	return r.commit(ctx, "deleting", rec)
}
func (r *rig) WouldSweep(ctx context.Context, rec record.Record) error {
	return r.commit(ctx, "would", rec)
}
func (r *rig) Swept(rec record.Record)                              { r.log("swept", rec) }
func (r *rig) Skipped(rec record.Record, _ kube.Failure, _ int)     { r.log("skipped", rec) }
func (r *rig) DeleteFailed(rec record.Record, _ *kube.Error, _ int) { r.log("failed", rec) }
func (r *rig) SweepFinished(s Summary)                              { r.locked(func() { r.sweeps = append(r.sweeps, s) }) }

func (r *rig) Ended(rec record.Record) { r.log(string(rec.Seen), rec) }
func (r *rig) Removed(rec record.Record, byAnother bool) {
	r.log(map[bool]string{true: "by another", false: "unconfirmed"}[byAnother], rec)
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

func heavy(p *policy.Pod) { p.OwnerName = megabyte }

var megabyte = strings.Repeat("x", 1<<20)
