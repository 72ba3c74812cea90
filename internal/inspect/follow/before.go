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
	policyv1 "k8s.io/api/policy/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/advice"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
)

var errNotListedYet = errors.New("the watches have neither opened nor failed")

// answers are what cannot be watched, and must be asked for.
type answers struct {
	counts  map[workload.Key]workload.Counts
	budgets []*policyv1.PodDisruptionBudget
	leases  workload.Leases
}

// baseline is the state before the reboot.
type baseline struct {
	at      time.Time
	node    *corev1.Node
	nodes   []*corev1.Node
	pods    []*workload.Pod
	budgets []*workload.Budget
	leases  workload.Leases
	// neighbours are the workloads of the namespaces that have a pod on the node, and groups those that have one themselves.
	neighbours, groups []*workload.Group
}

// awaitSafety returns once a reboot can make nothing worse. With no command to hold back, it does not wait for that.
func (w *watching) awaitSafety(ctx context.Context) (*baseline, error) {
	for {
		before, awaited, err := w.lookBefore(ctx)
		request, requestFailed := errors.AsType[*kube.Error](err)
		switch {
		case ctx.Err() != nil:
			return nil, w.neverBegun(context.Cause(ctx), cmp.Or(w.shown, "the API server's first answer"))
		case errors.Is(err, errNotListedYet):
			kube.Sleep(ctx, restTime)
			continue
		case requestFailed && !request.IsDenied():
			awaited = kube.TheServer(err)
		case err != nil || awaited == "":
			return before, err
		}
		w.show(awaited)
		kube.Sleep(ctx, askEvery)
	}
}

func (w *watching) neverBegun(why error, awaited string) error {
	if w.Reboot == nil {
		return fmt.Errorf("%w, still waiting for %s", why, awaited)
	}
	return fmt.Errorf("%w, and the command was never run; still waiting for %s", why, awaited)
}

// lookBefore looks at the watches again after its requests, which can take long. So the command follows the last look at once.
func (w *watching) lookBefore(ctx context.Context) (_ *baseline, awaited string, _ error) {
	first, err := w.newBaseline(ctx, answers{})
	if err != nil {
		return nil, "", err
	}
	asked, err := w.ask(ctx, first.groups)
	if err != nil {
		return nil, "", err
	}
	before, err := w.newBaseline(ctx, asked)
	if err != nil || w.Reboot == nil {
		return before, "", err
	}
	for _, g := range before.groups {
		if _, wasAsked := asked.counts[g.Key]; !wasAsked {
			return nil, fmt.Sprintf("the count of %s, which is new on the node", g.Key), nil
		}
	}
	return before, w.reasonToWait(before), nil
}

func (w *watching) ask(ctx context.Context, groups []*workload.Group) (a answers, err error) {
	w.owners.ReadCounts(ctx, groups)
	a.counts = map[workload.Key]workload.Counts{}
	for _, g := range groups {
		a.counts[g.Key] = g.Counts
	}
	a.budgets, err = workload.ReadBudgets(ctx, w.client, "")
	if err != nil || w.Reboot == nil {
		return a, err
	}
	a.leases, err = workload.ReadLeases(ctx, w.client)
	return a, err
}

func (w *watching) newBaseline(ctx context.Context, asked answers) (*baseline, error) {
	nodes, nodesCurrent := w.nodes.All()
	pods, podsCurrent := w.pods.All()
	if !nodesCurrent || !podsCurrent || !w.sweep.Current() {
		return nil, cmp.Or(w.nodes.Trouble(), w.pods.Trouble(), w.sweep.Trouble(), errNotListedYet)
	}
	b := &baseline{at: w.client.Now(), node: named(nodes, w.Node), nodes: nodes, pods: pods, leases: asked.leases}
	if b.node == nil {
		return nil, fmt.Errorf("%q: %w", w.Node, kube.ErrNoSuchNode)
	}
	if b.node.Status.NodeInfo.BootID == "" {
		return nil, fmt.Errorf("%s reports no boot ID, so a reboot of it cannot be told", w.Node)
	}

	b.budgets = workload.WithPods(asked.budgets, pods)
	b.neighbours = w.owners.Groups(ctx, inNamespacesOf(w.Node, pods), b.budgets)
	for _, g := range b.neighbours {
		if counts, wasAsked := asked.counts[g.Key]; wasAsked {
			g.Counts = counts
		}
		if g.HasPodOn(w.Node) {
			b.groups = append(b.groups, g)
		}
	}
	return b, nil
}

// inNamespacesOf is the pods that may share a workload with one on the node.
func inNamespacesOf(node string, pods []*workload.Pod) []*workload.Pod {
	namespaces := map[string]bool{}
	for _, p := range pods {
		if p.Node == node {
			namespaces[p.Namespace] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(pods), func(p *workload.Pod) bool { return !namespaces[p.Namespace] })
}

// reasonToWait is empty if the reboot is safe.
func (w *watching) reasonToWait(b *baseline) string {
	hazards := slices.Concat(
		workload.NodesDown(b.nodes, b.leases, b.pods, b.at),
		workload.AlreadyShort(b.neighbours, b.budgets, b.at),
		workload.Uncounted(b.groups),
	)
	var states, names []string
	for _, h := range hazards {
		if slices.Contains(h.Nodes, w.Node) && !w.Ignore.Has(h.Key) {
			states = append(states, h.Name()+", "+h.State)
			names = append(names, h.Name())
		}
	}
	if drainFor := w.needingADrain(b); len(drainFor) > 0 && !w.Drains {
		states = append(states, w.statesOf(drainFor)+", so drain first")
		names = append(names, namesOf(drainFor)...)
	}
	if len(states) == 0 {
		return ""
	}
	return fmt.Sprintf("a safe moment: %s. To go ahead anyway, add %s", strings.Join(states, "; "), workload.IgnoreFlags(slices.Compact(names)...))
}

// brokenBudgets are those that a reboot with no drain would break, and that are not ignored.
func (w *watching) brokenBudgets(b *baseline) []*workload.Budget {
	return slices.DeleteFunc(slices.Clone(b.budgets), func(budget *workload.Budget) bool {
		return !budget.BrokenByARebootOf(w.Node) || w.Ignore.Has(budget.Key())
	})
}

func (w *watching) needingADrain(b *baseline) []*workload.Budget {
	return slices.DeleteFunc(w.brokenBudgets(b), func(budget *workload.Budget) bool { return !budget.CanMoveFrom(w.Node, b.nodes) })
}

func (w *watching) statesOf(budgets []*workload.Budget) string {
	var states []string
	for _, budget := range budgets {
		states = append(states, budget.Key().String()+" "+budget.StateOn(w.Node))
	}
	return strings.Join(states, "; ")
}

func namesOf(budgets []*workload.Budget) (names []string) {
	for _, budget := range budgets {
		names = append(names, budget.Key().String())
	}
	return names
}

// warn names what the reboot will take down, and no wait would save.
func (w *watching) warn(b *baseline) {
	for _, budget := range w.brokenBudgets(b) {
		if !budget.CanMoveFrom(w.Node, b.nodes) {
			w.Remark(fmt.Sprintf("%s %s. No other node can take its pods, so no drain helps, and the reboot goes ahead.", budget.Key(), budget.StateOn(w.Node)))
		}
	}
	for _, g := range b.groups {
		allHere := len(g.Pods) > 1 && g.OnlyNode() == w.Node
		if allHere && !g.HasBudget {
			w.Remark(fmt.Sprintf("%s has every Ready replica on %s, so it will be down. %s", g.Key, w.Node, advice.Spread(g.HasBudget)))
		}
	}
}

// reboot runs the command. The error of one that was to drain says how to go on without.
func (w *watching) reboot(ctx context.Context, drainFor []*workload.Budget) error {
	err := w.Reboot(ctx, len(drainFor) > 0)
	if err == nil || len(drainFor) == 0 {
		return err
	}
	return fmt.Errorf("%w. If it was the drain that failed, this goes on without one, and breaks the budget: %s", err, workload.IgnoreFlags(namesOf(drainFor)...))
}
