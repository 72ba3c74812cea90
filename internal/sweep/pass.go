package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// maxAttempts bounds one pod's deletes in a pass: the next pass is the longer retry.
	maxAttempts = 4
	// maxPause is the longest Retry-After that a pass sits out.
	maxPause = time.Minute
)

// PassOptions describe one sweep of a node, or of the cluster.
type PassOptions struct {
	Options
	Lister Lister
	// Wall is this machine's clock.
	Wall func() time.Time
	// Empty means every one.
	Node, Namespace string
	// Progress is called after each pod, never concurrently.
	Progress func(done, total int)
}

// pass is a single sweep under way. It tries each pod once, and then retries those that failed.
type pass struct {
	PassOptions
	view    *listedView
	sweeper *sweeper
	abort   context.CancelCauseFunc

	mu          sync.Mutex
	counts      Counts
	done, total int
	again       []*nodewatch.Pod // for the next round
}

// RunPass sweeps once. An error means that it ended early; pods that failed are in the counts.
func RunPass(ctx context.Context, o PassOptions) (Summary, error) {
	started := time.Now()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	view := &listedView{lister: o.Lister, now: o.Server.Now, wall: o.Wall, dryRun: o.Settings().DryRun, abort: abort}
	if err := view.list(ctx, o.Node, o.Namespace); err != nil {
		return Summary{}, err
	}

	p := &pass{PassOptions: o, view: view, sweeper: newSweeper(view, o.Options), abort: abort}
	failing := p.round(ctx, p.duePods(), 1)
	wait := firstBackoff
	for attempt := 2; len(failing) > 0 && ctx.Err() == nil; attempt++ {
		kube.Sleep(ctx, wait)
		wait *= 2
		failing = p.round(ctx, failing, attempt)
	}

	summary := p.sweeper.tally.take()
	summary.Counts = p.counts
	summary.Failed += len(failing)
	summary.Duration = time.Since(started)
	if summary.Swept > 0 {
		p.Reporter.SweepFinished(summary)
	}
	return summary, context.Cause(ctx)
}

// duePods returns the pods that are due, and counts the rest. They come node by node, so that few Nodes need reading again.
// The order is otherwise random, so that pods which hang cannot use up every pass's time in the same way.
func (p *pass) duePods() (due []*nodewatch.Pod) {
	settings := p.Settings()
	for _, pod := range p.view.pods {
		node := p.view.node(pod.Node)
		verdict := policy.Decide(&pod.Pod, &node.Node, settings.Policy, p.Server.Now())
		if verdict.Action == policy.Delete {
			due = append(due, pod)
		} else {
			p.counts.addVerdict(verdict.Action, settings.DryRun)
		}
	}
	p.total = len(p.view.pods)
	p.done = p.total - len(due)
	rand.Shuffle(len(due), reflect.Swapper(due))
	slices.SortStableFunc(due, func(a, b *nodewatch.Pod) int { return cmp.Compare(a.Node, b.Node) })
	return due
}

// round makes one attempt on each pod, and returns those that have failed and are to have another.
func (p *pass) round(ctx context.Context, pods []*nodewatch.Pod, attempt int) []*nodewatch.Pod {
	p.again = nil
	workers := newWorkers(p.Settings)
	for _, pod := range pods {
		workers.start(func() { p.try(ctx, pod, attempt) })
	}
	workers.wait()
	return p.again
}

func (p *pass) try(ctx context.Context, pod *nodewatch.Pod, attempt int) {
	verdict, err := p.sweeper.sync(ctx, pod.UID)
	if err == nil {
		p.finish(func(c *Counts) { c.addVerdict(verdict.Action, p.Settings().DryRun) })
		return
	}
	if failure, sent := errors.AsType[notDeleted](err); sent {
		p.failed(ctx, pod, failure.why, attempt)
		return
	}
	// Its record could not be written, or the pass has ended already.
	p.abort(err)
	if failedBefore := attempt > 1; failedBefore {
		p.finish(func(c *Counts) { c.Failed++ })
	}
}

// failed takes a DELETE that failed. It counts the pod, or keeps it for the next round.
// A dead token or a long Retry-After ends the whole pass.
func (p *pass) failed(ctx context.Context, pod *nodewatch.Pod, failure *kube.Error, attempt int) {
	if failure.Failure == kube.Unauthorized || failure.RetryAfter > maxPause {
		p.abort(fmt.Errorf("deleting %s/%s: %w", pod.Namespace, pod.Name, failure))
	}
	// Only a read makes a 404 final.
	if failure.IsStale() {
		stillThere, err := p.view.readPodAgain(ctx, pod)
		if err != nil {
			p.abort(err)
		} else if !stillThere {
			p.finish(func(c *Counts) { c.Gone++ })
			return
		}
	}
	if attempt >= attemptsAfter(failure.Failure) {
		p.finish(func(c *Counts) { c.Failed++ })
		return
	}
	p.tryAgain(pod)
}

// attemptsAfter is how many a pod gets in all, when its last one failed in that way.
func attemptsAfter(failure kube.Failure) int {
	switch failure {
	case kube.Refused, kube.Forbidden:
		return 1
	case kube.Unreachable:
		return 2 // It may be one pod's webhook that hangs. If the server is away, the next read says so.
	}
	return maxAttempts
}

func (p *pass) tryAgain(pod *nodewatch.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.again = append(p.again, pod)
}

func (p *pass) finish(count func(*Counts)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	count(&p.counts)
	p.done++
	p.Progress(p.done, p.total)
}
