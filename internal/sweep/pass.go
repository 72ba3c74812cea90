package sweep

import (
	"context"
	"fmt"
	"sync"
	"time"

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
	EachPod(context.Context, kube.PodQuery, func(*policy.Pod)) (string, error)
	Nodes(ctx context.Context, name string) (map[string]policy.Node, error)
}

// Pass is one sweep of a node, or of the cluster.
type Pass struct {
	Cluster  Cluster
	Recorder Recorder
	Settings Settings
	// Empty means every one.
	Node, Namespace string
	// Progress, if set, is called after each pod, never concurrently.
	Progress func(done, total int)
}

// pass feeds the engine from lists: one, unless more pods are due than it can hold.
type pass struct {
	Pass
	engine *engine
	abort  context.CancelCauseFunc
	idle   chan struct{}

	// Guarded by the engine's lock.
	gone    int
	awaited bool // a list is complete, and its pods are being worked on

	mu     sync.Mutex // guards the nodes, and is held while one is read
	nodes  map[string]policy.Node
	readAt map[string]time.Time
	listAt time.Time
}

// Run makes the pass. An error means that it ended early; pods that failed are in the summary.
func (options Pass) Run(ctx context.Context) (Summary, error) {
	started := time.Now()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	p := &pass{Pass: options, abort: abort, idle: make(chan struct{}, 1), readAt: map[string]time.Time{}}
	p.engine = newEngine(p.Cluster, p.Recorder, p, p.Settings)
	if err := p.run(ctx); err != nil {
		abort(err)
	}
	p.engine.stop()
	s := p.summary()
	s.Duration = time.Since(started)
	return s, context.Cause(ctx)
}

func (p *pass) run(ctx context.Context) (err error) {
	p.listAt = time.Now()
	if p.nodes, err = p.Cluster.Nodes(ctx, p.Node); err != nil {
		return err
	}
	known := p.Node == "" || len(p.nodes) > 0
	p.engine.hire(ctx)
	for more := true; more; {
		found, err := p.list(ctx)
		if err != nil {
			return err
		}
		if !known && !found {
			return fmt.Errorf("%q: %w", p.Node, kube.ErrNoSuchNode)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-p.idle:
			p.engine.locked(func() { more = p.engine.pods.incomplete() })
		}
	}
	return nil
}

// list queues the pods node by node, so that few Nodes need reading again. The order is otherwise
// random, so that pods which hang cannot use up every pass's time in the same way.
func (p *pass) list(ctx context.Context) (found bool, err error) {
	e := p.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	err = e.replace(func() error {
		_, err := p.Cluster.EachPod(ctx, kube.PodQuery{Node: p.Node, Namespace: p.Namespace, Ended: true}, func(pod *policy.Pod) {
			found = true
			p.put(pod)
		})
		return err
	}, e.pods.remove)
	if err != nil {
		return found, err
	}
	byNode := map[string][]*entry{}
	for _, held := range e.pods.byUID {
		if held.pod != nil {
			byNode[held.pod.Node] = append(byNode[held.pod.Node], held)
		}
	}
	for _, entries := range byNode {
		for _, held := range entries {
			e.queue.Add(held)
		}
	}
	p.awaited = true
	p.worked()
	return found, nil
}

func (p *pass) put(pod *policy.Pod) {
	if p.Node != "" && pod.Node != p.Node || p.Namespace != "" && pod.Namespace != p.Namespace {
		return
	}
	p.mu.Lock()
	node := p.nodes[pod.Node] // A missing Node is not Ready.
	p.mu.Unlock()
	p.engine.locked(func() { p.engine.put(p.engine.pods.find(pod.UID), pod, node) })
}

func (p *pass) node(ctx context.Context, name string) (policy.Node, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if min(time.Since(p.listAt), time.Since(p.readAt[name])) >= nodeFreshness && !p.Settings.DryRun {
		fresh, err := p.Cluster.Nodes(ctx, name)
		if err != nil {
			p.abort(err)
			return policy.Node{}, false
		}
		p.nodes[name], p.readAt[name] = fresh[name], time.Now()
	}
	return p.nodes[name], true
}

// holds is false, since a pass waits for nothing.
func (*pass) holds(*policy.Pod, policy.Verdict) bool { return false }

func (p *pass) unrecorded(err error) { p.abort(err) }

// failed ends the pass only for what holds for every pod. No answer may be one pod's webhook; if
// the server is away, the next read says so.
func (p *pass) failed(ctx context.Context, _ *entry, pod *policy.Pod, err *kube.Error, attempt int) next {
	switch {
	case err.Failure == kube.Unauthorized || err.RetryAfter > maxPause:
		p.abort(fmt.Errorf("deleting %s/%s: %w", pod.Namespace, pod.Name, err))
		return giveUp
	case err.Failure == kube.Refused || err.Failure == kube.Forbidden || err.Failure == kube.Unreachable && attempt > 1:
		return giveUp
	case err.Failure == kube.Conflict || err.Failure == kube.Gone:
		p.readAgain(ctx, pod)
	}
	if attempt >= maxAttempts {
		return giveUp
	}
	return backOff
}

// readAgain does for one pod what an agent's watch would.
func (p *pass) readAgain(ctx context.Context, old *policy.Pod) {
	found := false
	_, err := p.Cluster.EachPod(ctx, kube.PodQuery{Namespace: old.Namespace, Name: old.Name}, func(pod *policy.Pod) {
		if pod.UID == old.UID && pod.Node == old.Node {
			found = true
			p.put(pod)
		}
	})
	if err != nil {
		p.abort(err)
	} else if !found {
		p.engine.locked(func() {
			p.engine.pods.remove(p.engine.pods.find(old.UID))
			p.gone++
		})
	}
}

func (p *pass) worked() {
	pods := &p.engine.pods
	if p.Progress != nil {
		s := p.summary()
		done := s.Swept + s.WouldSweep + s.Gone + s.Waiting + s.Kept
		p.Progress(done, done+s.Failed+pods.total(due))
	}
	if pods.bytes == 0 && p.engine.busy == 0 && p.awaited {
		p.awaited = false
		signal(p.idle)
	}
}

func (p *pass) summary() Summary {
	pods := &p.engine.pods
	return Summary{
		Swept: p.engine.tally.swept, Outcomes: p.engine.tally.outcomes, WouldSweep: pods.total(spared), Gone: p.gone,
		Failed: pods.total(failing), Waiting: pods.total(waiting), Kept: pods.total(kept),
	}
}
