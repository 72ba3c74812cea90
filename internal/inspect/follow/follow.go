// Package follow watches one node through a reboot: it waits until that is safe, and then until the node's workloads are back. It only reads.
package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/inspect/status"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
)

const (
	// askEvery is how often what cannot be watched is read: the controllers' counts, and the budgets.
	askEvery = 3 * time.Second
	// restTime between two looks keeps a busy cluster from costing a whole CPU.
	restTime = 50 * time.Millisecond

	theCommand = "the command to end"
)

// Follow is one node's reboot.
type Follow struct {
	Gate
	// Reboot, if set, is called once it is safe, and the state before it has been noted. It must return when its context ends.
	Reboot func(ctx context.Context, drain bool) error
	// Progress hears what is waited for, each time that changes. Remark hears what the operator should know before the reboot.
	Progress, Remark func(string)
}

// watching is a Follow under way. One goroutine uses it.
type watching struct {
	Follow
	client  *kube.Reader
	owners  *workload.Owners
	changed kube.Signal
	nodes   *kube.Copy[*corev1.Node]
	pods    *kube.Copy[*workload.Pod]
	// sweep is nil in a dry run.
	sweep *status.Watch
	// onlyWatches is true where somebody else reboots the node, so that there is nothing to hold back.
	onlyWatches bool

	shown string // what Progress last heard
}

// Run returns when the node is back and swept, and its workloads have their pods. With an error, it returns as much as
// was seen, or nil if the reboot had not begun. When ctx ends first, the error says what it still waited for.
func (f Follow) Run(ctx context.Context, client *kube.Reader) (*Result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w := f.watchCluster(ctx, client)
	w.onlyWatches = f.Reboot == nil
	if err := w.watchSweep(ctx); err != nil {
		return nil, err
	}
	before, err := w.lookUntil(ctx, func(v Verdict) bool { return v.Safe || w.onlyWatches })
	if err != nil {
		return nil, err
	}
	t := newTracker(before.cluster, f.Gate, !w.onlyWatches)
	// This look tells the old agent from the new.
	if _, _, err := w.sweep.Look(t.node.oldBootID); err != nil {
		return nil, err
	}

	var commandDone chan error // nil while no command runs
	if !w.onlyWatches {
		commandDone = make(chan error, 1)
		w.warn(before.verdict)
		drainFor := before.verdict.DrainFor
		go func() { commandDone <- w.reboot(ctx, drainFor) }()
	}
	return w.awaitReturn(ctx, stop, t, commandDone)
}

func (f Follow) watchCluster(ctx context.Context, client *kube.Reader) *watching {
	w := &watching{Follow: f, client: client, owners: workload.NewOwners(client), changed: kube.NewSignal()}
	w.nodes = kube.NewCopy(ctx, client, kube.NodeQuery(""), kube.Whole[*corev1.Node], w.changed)
	w.pods = kube.NewCopy(ctx, client, kube.PodQuery{}.Query(), workload.NewPod, w.changed)
	return w
}

func (w *watching) watchSweep(ctx context.Context) error {
	in, err := install.Find(ctx, w.client)
	if err != nil && !errors.Is(err, install.ErrNone) {
		return err
	}
	if !in.HasAgents() {
		in = nil
	}
	w.sweep, err = status.NewWatch(ctx, w.client, in, status.Options{Node: w.Node}, w.changed)
	return err
}

// awaitReturn waits for the node, its workloads and the command. If it gives up, it calls stop, which ends the command.
func (w *watching) awaitReturn(ctx context.Context, stop func(), t *tracker, commandDone chan error) (*Result, error) {
	var err error
	for err == nil {
		var awaited string
		awaited, err = w.track(ctx, t)
		if commandDone != nil && awaited == "" {
			awaited = theCommand
		}
		if err != nil || awaited == "" {
			break
		}
		w.show(awaited)

		select {
		case err = <-commandDone:
			commandDone = nil
		case <-w.changed:
			kube.Sleep(ctx, restTime)
		case <-time.After(status.LookEvery):
		case <-ctx.Done():
		}
		if ctx.Err() != nil { // The end of ctx closed the watches, so only the look before this is true.
			err = fmt.Errorf("%w, still waiting for %s", context.Cause(ctx), awaited)
		}
	}
	result := t.result(w.client.Now())
	stop()
	if commandDone != nil {
		<-commandDone
	}
	return result, err
}

// track brings the tracker up to date, and says what is still waited for.
func (w *watching) track(ctx context.Context, t *tracker) (awaited string, _ error) {
	nodes, nodesCurrent := w.nodes.All()
	pods, podsCurrent := w.pods.All()
	now := w.client.Now()
	if !nodesCurrent || !podsCurrent {
		t.cutOff(now)
		return kube.TheServer(cmp.Or(w.nodes.Trouble(), w.pods.Trouble())), nil
	}
	t.see(now, nodes, pods, func(p *workload.Pod) workload.Key { return w.owners.KeyOf(ctx, p) })

	t.swept = nil
	report, awaited, err := w.sweep.Look(t.node.oldBootID)
	if err != nil || awaited != "" {
		return awaited, err
	}
	if !t.node.booted { // The sweep's watch on the node has outrun this one.
		return w.Node + " to reboot", nil
	}
	t.swept = &report.Nodes[0]
	for _, short := range t.dueToBeAsked(now) {
		short.noteController(w.owners.Controller(ctx, &short.owner), now)
	}
	return t.awaited(now), nil
}

// named is nil if there is none.
func named(nodes []*corev1.Node, name string) *corev1.Node {
	for _, n := range nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

func (w *watching) show(awaited string) {
	if awaited != w.shown {
		w.shown = awaited
		w.Progress(awaited)
	}
}
