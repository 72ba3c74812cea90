// Package follow watches one node through a reboot, until its workloads are back. It only reads.
package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/status"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// askEvery is how often the controllers of the workloads that are short are asked what they want.
const askEvery = 3 * time.Second

// Follow is one node's reboot.
type Follow struct {
	Node string
	// Reboot, if set, is called once the state before it has been noted. It must return when its context ends.
	Reboot func(context.Context) error
	// Progress hears what is waited for, once Reboot has returned.
	Progress func(string)
}

// Result is as much as was seen.
type Result struct {
	// Ending says how the node came back, and is empty if it did not.
	Ending    string
	HasAgent  bool
	BootID    string
	Workloads []Workload
	// Blind is how long the API server was away.
	Blind time.Duration
}

// Run returns when the node is back and swept, and its workloads have their pods. When ctx ends first, the error says what it still waited for.
func (f Follow) Run(ctx context.Context, r *kube.Reader) (Result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w, err := watch(ctx, r, f.Node)
	if err != nil {
		return Result{}, err
	}

	// The wait begins before the reboot does, so that it knows the old agent from the new.
	var result Result
	watching, swept, rebooted := make(chan struct{}), make(chan error, 1), make(chan error, 1)
	wait := status.Wait{
		Options: status.Options{Node: f.Node, Flags: &config.Flags{}}, AfterBoot: w.bootID, AgentOptional: true, Watching: watching,
		Progress: func(what string) { w.change(func() { w.nodeAwaited = what }) },
	}
	go func() {
		report, ending, err := wait.Run(ctx, r)
		if err == nil {
			w.change(func() { result.Ending, result.HasAgent, w.nodeAwaited = ending, report.HasAgent(), "" })
		}
		swept <- err
	}()
	select {
	case <-watching:
	case err := <-swept: // It ends this early only if somebody else has rebooted the node, or on an error.
		return result, cmp.Or(err, errors.New("the node rebooted before it could be followed"))
	}
	go func() {
		if f.Reboot == nil {
			rebooted <- nil
		} else {
			rebooted <- f.Reboot(ctx)
		}
	}()

	ask := time.NewTicker(askEvery)
	defer ask.Stop()
	for shown, last := "", ""; ; {
		awaited := w.awaited()
		if ctx.Err() != nil { // That closed the watches, so the look before it is the true one.
			err = fmt.Errorf("%w, still waiting for %s", context.Cause(ctx), cmp.Or(last, "the command to end"))
		}
		if last = awaited; err != nil || rebooted == nil && swept == nil && awaited == "" {
			break
		}
		if rebooted == nil && awaited != shown {
			shown = awaited
			f.Progress(awaited)
		}
		select {
		case <-w.changed:
		case <-ask.C:
			w.askControllers(ctx, r)
		case err = <-swept:
			swept = nil
		case err = <-rebooted:
			rebooted = nil
		case <-ctx.Done():
		}
	}
	stop()
	if rebooted != nil {
		<-rebooted
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	result.BootID, result.Workloads, result.Blind = w.node.Status.NodeInfo.BootID, w.results(), w.blind
	return result, err
}

// askControllers asks about the workloads that are short, once the node is back.
func (w *watcher) askControllers(ctx context.Context, r *kube.Reader) {
	w.mu.Lock()
	var short []*tracked
	back := w.node.Status.NodeInfo.BootID != w.bootID && w.nodeAwaited == ""
	// A DaemonSet wants no pod on a node that still has the taint of its absence.
	tainted := slices.ContainsFunc(w.node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
	for _, t := range w.workloads {
		if back && t.ready < t.ReadyBefore && (!tainted || t.owner.OwnerKind != "DaemonSet") {
			short = append(short, t)
		}
	}
	w.mu.Unlock()
	for _, t := range short {
		wants, _ := workload.Wants(ctx, r, t.owner) // Without an answer it wants what it had.
		w.hear(t, wants)
	}
}

// hear believes a lower wish only when it has heard it twice.
func (w *watcher) hear(t *tracked, wants int) {
	w.change(func() {
		w.count(t) // The time so far passed under the old wish.
		if t.wants = t.ReadyBefore; wants != workload.Unknown && t.lastAnswer != workload.Unknown {
			t.wants = min(t.wants, max(wants, t.lastAnswer))
		}
		t.lastAnswer = wants
	})
}

// awaited is empty once nothing is.
func (w *watcher) awaited() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.nodeAwaited != "" {
		return w.nodeAwaited
	}
	if !w.podsCurrent || w.node.Status.NodeInfo.BootID == w.bootID {
		return "the API server"
	}
	var short []string
	for _, t := range w.sorted() {
		if t.ready < t.wants {
			short = append(short, fmt.Sprintf("%s/%s, %d of %d Ready (%s)", t.Namespace, t.Workload.Workload, t.ready, t.wants, workload.Trouble(t.all())))
		}
	}
	if len(short) > 0 && w.node.Spec.Unschedulable {
		short = append(short, w.node.Name+" is cordoned")
	}
	return strings.Join(short, "; ")
}
