package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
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
	Pods(context.Context, kube.PodQuery) ([]*policy.Pod, error)
	Nodes(ctx context.Context, name string) (map[string]policy.Node, error)
}

// ErrNoSuchNode is a pass over a node of which the cluster has no trace.
var ErrNoSuchNode = errors.New("no such node; kubectl get nodes lists them")

// Pass is one sweep of a node, or of the cluster.
type Pass struct {
	Cluster  Cluster
	Recorder Recorder
	Config   config.Config
	Node     string // empty for every node
	// Progress, if set, is called after each pod, never concurrently.
	Progress func(done, total int)

	mu          sync.Mutex
	summary     Summary
	done        int
	pausedUntil time.Time

	nodesMu sync.Mutex
	nodes   map[string]policy.Node
	readAt  map[string]time.Time
	listAt  time.Time
}

// Run makes the pass. An error means that it ended early; pods that failed are in the summary.
func (p *Pass) Run(ctx context.Context) (Summary, error) {
	started := time.Now()
	pods, err := p.Cluster.Pods(ctx, kube.PodQuery{Node: p.Node, Ended: true})
	if err != nil {
		return Summary{}, err
	}
	p.readAt, p.listAt = map[string]time.Time{}, time.Now()
	if p.nodes, err = p.Cluster.Nodes(ctx, p.Node); err != nil {
		return Summary{}, err
	}
	if p.Node != "" && len(p.nodes)+len(pods) == 0 {
		return Summary{}, fmt.Errorf("%q: %w", p.Node, ErrNoSuchNode)
	}
	pods = slices.DeleteFunc(pods, func(pod *policy.Pod) bool { return !p.covers(pod) })
	// Node by node, so that few Nodes need reading again.
	slices.SortStableFunc(pods, func(a, b *policy.Pod) int { return cmp.Compare(a.Node, b.Node) })

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	deletes, cancel := kube.Outlast(ctx, drainTime)
	defer cancel()
	var running sync.WaitGroup
	slots := make(chan struct{}, p.Config.Concurrency)
	for _, pod := range pods {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		running.Go(func() {
			defer func() { <-slots }()
			counter, err := p.sweep(ctx, deletes, pod)
			if err != nil {
				abort(err)
			}
			p.count(counter, len(pods))
		})
	}
	running.Wait()
	p.summary.Duration = time.Since(started)
	return p.summary, context.Cause(ctx)
}

func (p *Pass) covers(pod *policy.Pod) bool { return p.Node == "" || pod.Node == p.Node }

// sweep sees one pod through, and returns the counter that it belongs in. An error ends the pass.
func (p *Pass) sweep(ctx, deletes context.Context, pod *policy.Pod) (*int, error) {
	var unfinished *int // A pod that was never tried is in no counter.
	for attempt := 1; ; attempt++ {
		if !p.sitOutPause(ctx) {
			return unfinished, nil
		}
		record, err := p.judge(ctx, pod)
		switch {
		case err != nil:
			return unfinished, err
		case record.Verdict.Action == policy.Keep:
			return &p.summary.Kept, nil
		case record.Verdict.Action == policy.Wait:
			return &p.summary.Waiting, nil
		case p.Config.DryRun:
			p.Recorder.WouldSweep(record)
			return &p.summary.WouldSweep, nil
		}

		unfinished = &p.summary.Failed
		switch e := send(deletes, p.Cluster.DeletePod, p.Recorder, record, attempt); {
		case e == nil:
			return &p.summary.Swept, nil
		case e.Failure == kube.Unauthorized || e.RetryAfter > maxPause || e.Failure == kube.Unreachable && attempt > 1:
			return unfinished, fmt.Errorf("deleting %s/%s: %w", pod.Namespace, pod.Name, e)
		case e.Failure == kube.Refused || e.Failure == kube.Forbidden:
			return unfinished, nil
		case e.Failure == kube.Conflict || e.Failure == kube.Gone: // Admission can give a 404 for a pod that exists.
			fresh, err := p.Cluster.Pods(ctx, kube.PodQuery{Namespace: pod.Namespace, Name: pod.Name})
			if err != nil {
				return unfinished, err
			}
			if len(fresh) != 1 || fresh[0].UID != pod.UID || !p.covers(fresh[0]) {
				return &p.summary.Gone, nil
			}
			pod = fresh[0]
		default:
			p.pause(e.RetryAfter)
		}
		if attempt == maxAttempts {
			return unfinished, nil
		}
		kube.Sleep(ctx, backoff(firstProbe, lastProbe, attempt-1))
	}
}

// judge reads the pod's Node again only where the pod is about to be deleted on old news of it.
func (p *Pass) judge(ctx context.Context, pod *policy.Pod) (Record, error) {
	p.nodesMu.Lock()
	defer p.nodesMu.Unlock()
	decide := func() Record {
		node := p.nodes[pod.Node] // A missing Node is not Ready.
		return Record{Pod: pod, BootID: node.BootID, Verdict: policy.Decide(pod, &node, p.Config.Policy, p.Cluster.Now())}
	}
	record := decide()
	age := min(time.Since(p.listAt), time.Since(p.readAt[pod.Node]))
	if record.Verdict.Action != policy.Delete || age < nodeFreshness || p.Config.DryRun {
		return record, nil
	}
	fresh, err := p.Cluster.Nodes(ctx, pod.Node)
	if err != nil {
		return Record{}, err
	}
	p.nodes[pod.Node], p.readAt[pod.Node] = fresh[pod.Node], time.Now()
	return decide(), nil
}

func (p *Pass) pause(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.pausedUntil) {
		p.pausedUntil = until
	}
}

// sitOutPause is false if ctx ended first.
func (p *Pass) sitOutPause(ctx context.Context) bool {
	for ctx.Err() == nil {
		p.mu.Lock()
		left := time.Until(p.pausedUntil)
		p.mu.Unlock()
		if left <= 0 {
			return true
		}
		kube.Sleep(ctx, left)
	}
	return false
}

func (p *Pass) count(counter *int, total int) {
	if counter == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	*counter++
	if p.done++; p.Progress != nil {
		p.Progress(p.done, total)
	}
}
