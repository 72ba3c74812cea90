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

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
)

var errNotListedYet = errors.New("the watches have neither opened nor failed")

// baseline is the state before the reboot.
type baseline struct {
	at   time.Time
	node *corev1.Node
	// groups are the workloads with a pod on the node.
	groups []*workload.Group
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

func (w *watching) lookBefore(ctx context.Context) (_ *baseline, awaited string, _ error) {
	nodes, nodesCurrent := w.nodes.All()
	pods, podsCurrent := w.pods.All()
	if !nodesCurrent || !podsCurrent || !w.sweep.Current() {
		return nil, "", cmp.Or(w.nodes.Trouble(), w.pods.Trouble(), w.sweep.Trouble(), errNotListedYet)
	}
	before := &baseline{at: w.client.Now(), node: named(nodes, w.Node)}
	if before.node == nil {
		return nil, "", fmt.Errorf("%q: %w", w.Node, kube.ErrNoSuchNode)
	}
	if before.node.Status.NodeInfo.BootID == "" {
		return nil, "", fmt.Errorf("%s reports no boot ID, so a reboot of it cannot be told", w.Node)
	}

	groups := w.owners.Groups(ctx, inNamespacesOf(w.Node, pods))
	before.groups = slices.DeleteFunc(slices.Clone(groups), func(g *workload.Group) bool { return !g.HasPodOn(w.Node) })
	w.owners.ReadDesired(ctx, before.groups)
	if w.Reboot == nil {
		return before, "", nil
	}
	budgets, err := workload.ReadBudgets(ctx, w.client, "", pods)
	if err != nil {
		return nil, "", err
	}
	short := append(workload.AlreadyShort(groups, budgets, before.at), workload.Uncounted(before.groups)...)
	return before, w.reasonToWait(workload.NodesDown(nodes, w.Node), short), nil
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
func (w *watching) reasonToWait(nodesDown, short []workload.Hazard) string {
	short = slices.DeleteFunc(short, func(h workload.Hazard) bool { return !slices.Contains(h.Nodes, w.Node) })
	var states, names []string
	for _, h := range slices.Concat(nodesDown, short) {
		if !w.Ignore.Has(h.Key) {
			states = append(states, h.Name()+", "+h.State)
			names = append(names, h.Name())
		}
	}
	if len(states) == 0 {
		return ""
	}
	return fmt.Sprintf("a safe moment: %s. To go ahead anyway, add %s", strings.Join(states, "; "), flagsFor(names))
}
