package sweep

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// maxAttempts bounds one pod's deletes in a pass: the next pass is the longer retry.
	maxAttempts = 4
	// nodeFreshness is how old a Node's state may be when a pod on it is deleted. A pass has no watch.
	nodeFreshness = time.Second
	// maxPause is the longest Retry-After that a pass sits out.
	maxPause = time.Minute
)

// Cluster is what one pass needs of the API server.
type Cluster interface {
	Server
	EachPod(context.Context, kube.PodQuery, func(*record.Pod)) (string, error)
	Nodes(ctx context.Context, name string) (map[string]policy.Node, error)
}

// Pass is one sweep of a node, or of the cluster.
type Pass struct {
	Cluster  Cluster
	Evidence Evidence
	Listener Listener
	Settings Settings
	// Empty means every one.
	Node, Namespace string
	// Progress, if set, is called after each pod, never concurrently.
	Progress func(done, total int)
}

// pass makes one list, unless more pods are due than it can hold. It tries each pod once, and then those that failed again.
type pass struct {
	Pass
	engine *engine
	abort  context.CancelCauseFunc

	mu     sync.Mutex
	counts Counts
	left   int             // pods that are due, and not dealt with
	done   map[string]bool // the UIDs that a later list must pass by

	nodesMu sync.Mutex // guards the rest, and is held while a Node is read
	nodes   map[string]policy.Node
	readAt  map[string]time.Time
	listAt  time.Time
}

// Run makes the pass. An error means that it ended early; pods that failed are in the counts.
func (options Pass) Run(ctx context.Context) (_ Counts, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	p := &pass{Pass: options, abort: abort, done: map[string]bool{}, readAt: map[string]time.Time{}, listAt: time.Now()}
	p.engine = newEngine(p.Cluster, p.Evidence, p.Listener)
	if p.nodes, err = p.Cluster.Nodes(ctx, p.Node); err != nil {
		return p.counts, err
	}
	for more := true; more && ctx.Err() == nil; {
		var pods []*record.Pod
		if pods, more, err = p.list(ctx); err != nil {
			return p.counts, err
		}
		for attempt := 1; len(pods) > 0 && ctx.Err() == nil; attempt++ {
			if pods = p.round(ctx, pods, attempt); len(pods) > 0 {
				sleep(ctx, firstBackoff<<(attempt-1))
			}
			if ctx.Err() != nil {
				p.counts.Failed += len(pods)
			}
		}
	}
	return p.counts, context.Cause(ctx)
}

// list returns the pods that are due node by node, so that few Nodes need reading again. The order is
// otherwise random, so that pods which hang cannot use up every pass's time in the same way.
func (p *pass) list(ctx context.Context) (pods []*record.Pod, more bool, err error) {
	byNode, bytes, known := map[string][]*record.Pod{}, 0, p.Node == "" || len(p.nodes) > 0
	p.counts.Waiting, p.counts.Kept, p.left = 0, 0, 0
	_, err = p.Cluster.EachPod(ctx, kube.PodQuery{Node: p.Node, Namespace: p.Namespace, Ended: true}, func(pod *record.Pod) {
		known = true
		if p.Node != "" && pod.Node != p.Node || p.Namespace != "" && pod.Namespace != p.Namespace || p.done[pod.UID] {
			return
		}
		if count := p.notDue(pod, p.nodes[pod.Node]); count != nil { // A missing Node is not Ready.
			*count++
		} else if p.left++; bytes < budget {
			byNode[pod.Node], bytes = append(byNode[pod.Node], pod), bytes+pod.Size()+overhead
		} else {
			more = true
		}
	})
	if err == nil && !known {
		err = fmt.Errorf("%q: %w", p.Node, kube.ErrNoSuchNode)
	}
	for _, own := range byNode {
		rand.Shuffle(len(own), func(i, j int) { own[i], own[j] = own[j], own[i] })
		pods = append(pods, own...)
	}
	return pods, more, err
}

// notDue returns the count that the pod belongs to, or nil if it is due.
func (p *pass) notDue(pod *record.Pod, node policy.Node) *int {
	return [...]*int{policy.Keep: &p.counts.Kept, policy.Wait: &p.counts.Waiting, policy.Delete: nil}[policy.Decide(&pod.Pod, &node, p.Settings.Policy, p.Cluster.Now()).Action]
}

// round makes one attempt on each pod, and returns those that are to have another.
func (p *pass) round(ctx context.Context, pods []*record.Pod, attempt int) []*record.Pod {
	deletes, cancel := outlast(ctx)
	defer cancel()
	next := make(chan int)
	var workers sync.WaitGroup
	for range p.Settings.Concurrency {
		workers.Go(func() {
			for i := range next {
				pods[i] = p.try(ctx, deletes, pods[i], attempt)
			}
		})
	}
	for i := range pods {
		next <- i
	}
	close(next)
	workers.Wait()
	return slices.DeleteFunc(pods, func(pod *record.Pod) bool { return pod == nil })
}

// try returns the pod if it has failed, and is to be tried again.
func (p *pass) try(ctx, deletes context.Context, pod *record.Pod, attempt int) *record.Pod {
	for ctx.Err() == nil {
		node, err := p.node(ctx, pod.Node)
		if err != nil {
			p.abort(err)
			break
		}
		switch result, err := p.engine.step(ctx, deletes, pod, node, p.Settings, attempt); result {
		case notDue:
			if count := p.notDue(pod, node); count != nil {
				return p.finish(pod, count, false)
			}
		case spared:
			return p.finish(pod, &p.counts.WouldSweep, true)
		case deleted:
			return p.finish(pod, &p.counts.Swept, true)
		case notDeleted:
			return p.failed(ctx, pod, kube.AsError(err), attempt)
		case notRecorded:
			p.abort(err)
		}
	}
	if attempt == 1 {
		return nil
	}
	return pod
}

func (p *pass) node(ctx context.Context, name string) (policy.Node, error) {
	p.nodesMu.Lock()
	defer p.nodesMu.Unlock()
	if min(time.Since(p.listAt), time.Since(p.readAt[name])) >= nodeFreshness && !p.Settings.DryRun {
		fresh, err := p.Cluster.Nodes(ctx, name)
		if err != nil {
			return policy.Node{}, err
		}
		p.nodes[name], p.readAt[name] = fresh[name], time.Now()
	}
	return p.nodes[name], nil
}

// failed ends the pass only for what holds for every pod. No answer may be one pod's webhook; if
// the server is away, the next read says so.
func (p *pass) failed(ctx context.Context, pod *record.Pod, err *kube.Error, attempt int) *record.Pod {
	switch {
	case err.Failure == kube.Unauthorized || err.RetryAfter > maxPause:
		p.abort(fmt.Errorf("deleting %s/%s: %w", pod.Namespace, pod.Name, err))
	case err.Failure == kube.Refused || err.Failure == kube.Forbidden || err.Failure == kube.Unreachable && attempt > 1:
		attempt = maxAttempts
	case err.Failure == kube.Conflict || err.Failure == kube.Gone: // Only a read makes a 404 final.
		var fresh *record.Pod
		_, err := p.Cluster.EachPod(ctx, kube.PodQuery{Namespace: pod.Namespace, Name: pod.Name}, func(found *record.Pod) {
			if found.UID == pod.UID && found.Node == pod.Node {
				fresh = found
			}
		})
		if err != nil {
			p.abort(err)
			break
		}
		if fresh == nil {
			return p.finish(pod, &p.counts.Gone, true)
		}
		pod = fresh
	}
	if attempt >= maxAttempts {
		return p.finish(pod, &p.counts.Failed, true)
	}
	return pod
}

// finish counts a pod, and returns nil. One that is not final is counted afresh by a later list.
func (p *pass) finish(pod *record.Pod, count *int, final bool) *record.Pod {
	p.engine.setRecorded(pod.UID, recorded{})
	p.mu.Lock()
	defer p.mu.Unlock()
	*count++
	p.done[pod.UID], p.left = final, p.left-1
	if c := p.counts; p.Progress != nil {
		done := c.Swept + c.WouldSweep + c.Gone + c.Waiting + c.Kept
		p.Progress(done, done+c.Failed+p.left)
	}
	return nil
}
