package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// This file reads the cluster for the gate, until the gate opens.

var errNotListedYet = errors.New("the watches have neither opened nor failed")

// look is the cluster before the reboot, and what the gate made of it.
type look struct {
	cluster *workload.Cluster
	verdict Verdict
}

// DryRun waits as Run would before its command, or with once, looks once. With an error it returns the last verdict, if there was one.
func (f Follow) DryRun(ctx context.Context, client *kube.Reader, once bool) (*Verdict, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w := f.watchCluster(ctx, client)
	last, err := w.lookUntil(ctx, func(v Verdict) bool { return v.Safe || once })
	if last == nil {
		return nil, err
	}
	w.warn(last.verdict)
	if err == nil && !last.verdict.Safe {
		err = fmt.Errorf("a reboot of %s would wait for %s", f.Node, last.verdict.awaited())
	}
	return &last.verdict, err
}

// lookUntil returns the last look, which is nil if there was none.
func (w *watching) lookUntil(ctx context.Context, isEnough func(Verdict) bool) (last *look, _ error) {
	for {
		c, err := w.read(ctx)
		request, requestFailed := errors.AsType[*kube.Error](err)
		switch {
		case ctx.Err() != nil:
			return last, w.neverBegun(context.Cause(ctx))
		case errors.Is(err, errNotListedYet):
			kube.Sleep(ctx, restTime)
			continue
		case requestFailed && !request.IsDenied():
			w.show(kube.TheServer(err))
		case err != nil:
			return nil, err
		default:
			last = &look{c, w.Judge(c)}
			if isEnough(last.verdict) {
				return last, nil
			}
			w.show(last.verdict.awaited())
		}
		kube.Sleep(ctx, askEvery)
	}
}

func (w *watching) neverBegun(why error) error {
	awaited := cmp.Or(w.shown, "the API server's first answer")
	if w.Reboot == nil {
		return fmt.Errorf("%w, still waiting for %s", why, awaited)
	}
	return fmt.Errorf("%w, and the command was never run; still waiting for %s", why, awaited)
}

// read takes the nodes and the pods from the watches again after its requests, which can take long. So the command follows the last look at once.
func (w *watching) read(ctx context.Context) (*workload.Cluster, error) {
	var f workload.Facts
	err := w.readWatches(&f)
	if err != nil {
		return nil, err
	}
	f.Controllers = w.owners.ReadFor(ctx, f.Pods, w.Node)
	f.Budgets, err = workload.ReadBudgets(ctx, w.client, "")
	if err != nil {
		return nil, err
	}
	if !w.onlyWatches {
		f.Leases, err = workload.ReadLeases(ctx, w.client, f.Nodes, w.Node)
	}
	if err := cmp.Or(err, w.readWatches(&f)); err != nil {
		return nil, err
	}
	f.Now = w.client.Now()
	return workload.NewCluster(f), nil
}

func (w *watching) readWatches(f *workload.Facts) error {
	nodes, nodesCurrent := w.nodes.All()
	pods, podsCurrent := w.pods.All()
	if !nodesCurrent || !podsCurrent {
		return cmp.Or(w.nodes.Trouble(), w.pods.Trouble(), errNotListedYet)
	}
	if w.sweep != nil && !w.sweep.Current() {
		return cmp.Or(w.sweep.Trouble(), errNotListedYet)
	}
	f.Nodes = nodes
	f.Pods = inNamespacesOf(w.Node, pods)
	return w.checkNode(named(nodes, w.Node))
}

func (w *watching) checkNode(node *corev1.Node) error {
	if node == nil {
		return fmt.Errorf("%q: %w", w.Node, kube.ErrNoSuchNode)
	}
	if node.Status.NodeInfo.BootID == "" {
		return fmt.Errorf("%s reports no boot ID, so there is no way to see it reboot", w.Node)
	}
	return nil
}

// inNamespacesOf are the pods that may share a workload or a budget with a pod on the node. They are sorted by name, so that two looks give the same words.
func inNamespacesOf(node string, pods []*workload.Pod) []*workload.Pod {
	namespaces := map[string]bool{}
	for _, p := range pods {
		if p.Node == node {
			namespaces[p.Namespace] = true
		}
	}
	those := workload.Those(pods, func(p *workload.Pod) bool { return namespaces[p.Namespace] })
	slices.SortFunc(those, func(a, b *workload.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return those
}

func (w *watching) warn(v Verdict) {
	for _, warning := range v.Warnings {
		w.Remark(warning)
	}
}

// reboot runs the command. If the command was to drain and fails, the error says how to skip the drain.
func (w *watching) reboot(ctx context.Context, drainFor []string) error {
	err := w.Reboot(ctx, len(drainFor) > 0)
	if err == nil || len(drainFor) == 0 {
		return err
	}
	return fmt.Errorf("%w. If the drain failed, you can reboot without it. That breaks the budget, and takes %s", err, workload.IgnoreFlags(drainFor...))
}
