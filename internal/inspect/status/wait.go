package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Wait is for one node to be back and swept.
type Wait struct {
	Options
	// AfterBoot, if set, is a boot ID that the node must no longer have.
	AfterBoot string
	// AgentOptional waits for the node alone where no agent is installed.
	AgentOptional bool
	// Watching, if set, is closed once the node and its agent have been seen.
	Watching chan<- struct{}
	// Progress hears what is waited for, each time that changes.
	Progress func(string)
}

// waiter holds what the watches have brought.
type waiter struct {
	Wait
	setup
	now func() time.Time

	mu       sync.Mutex
	changed  chan struct{}
	troubles map[string]error
	nodes    *mirror[*corev1.Node]
	agents   *mirror[*corev1.Pod]
	pods     *mirror[*policy.Pod]
	configs  *mirror[*corev1.ConfigMap]
	// stale are the agent's containers of the old boot. After a crash they read as ready until the kubelet says otherwise.
	stale map[string]bool
}

// Run returns the node's row and how the wait ended. When ctx ends first, the error says what it still waited for.
func (options Wait) Run(ctx context.Context, r *kube.Reader) (report *Report, ending string, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w := &waiter{Wait: options, now: r.Now, changed: make(chan struct{}, 1), troubles: map[string]error{}, stale: map[string]bool{}}
	if err := w.find(ctx, r); err != nil {
		return nil, "", err
	}
	if err := w.watch(ctx, r); err != nil {
		return nil, "", err
	}
	for shown := ""; ; {
		row, awaited, err := w.look()
		if ctx.Err() != nil { // That closed the watches, so the look before it is the true one.
			err = fmt.Errorf("%w, still waiting for %s", context.Cause(ctx), cmp.Or(shown, awaited))
		}
		if err != nil {
			return nil, "", err
		}
		if row.Name != "" && w.Watching != nil {
			close(w.Watching)
			w.Watching = nil
		}
		if awaited == "" {
			return &Report{Nodes: []Node{row}, setup: w.setup}, row.ending(), nil
		}
		if awaited != shown {
			shown = awaited
			w.Progress(awaited)
		}
		var settled <-chan time.Time
		if !row.next.IsZero() {
			settled = time.After(row.next.Sub(w.now()))
		}
		select {
		case <-w.changed:
		case <-settled:
		case <-ctx.Done():
		}
	}
}

// find sits out a server that is away or starting, since the node that reboots may be its own.
func (w *waiter) find(ctx context.Context, r *kube.Reader) (err error) {
	const again, refusals = 2 * time.Second, 5
	for refused := 0; ; {
		w.install, err = install.Find(ctx, r)
		failed, ok := errors.AsType[*kube.Error](err)
		if !ok {
			break
		}
		// A server that is starting refuses everybody for a moment.
		if failed.Failure == kube.Forbidden || failed.Failure == kube.Unauthorized {
			refused++
			if refused == refusals {
				break
			}
		}
		w.Progress("the API server")
		select {
		case <-time.After(max(again, failed.RetryAfter)):
		case <-ctx.Done():
			return fmt.Errorf("%w, still waiting for the API server: %w", context.Cause(ctx), err)
		}
	}
	if w.AgentOptional && (errors.Is(err, install.ErrNone) || err == nil && !w.hasAgents()) {
		w.install = nil
		return nil
	}
	if err == nil && !w.hasAgents() {
		return fmt.Errorf("the install is %s, which has no agent to wait for; run nodesweep sweep --installed --node %s", w.install, w.Node)
	}
	return err
}

func (w *waiter) watch(ctx context.Context, r *kube.Reader) error {
	w.nodes = follow(ctx, w, r, kube.Query{Resource: "nodes", Fields: "metadata.name=" + w.Node}, kube.Whole[*corev1.Node])
	w.configs = &mirror[*corev1.ConfigMap]{current: true}
	if w.install == nil {
		w.agents, w.pods = &mirror[*corev1.Pod]{current: true}, &mirror[*policy.Pod]{current: true}
		return nil
	}
	name, err := w.install.ConfigMap()
	if err != nil && w.Config == nil {
		return err
	}
	w.agents = follow(ctx, w, r, kube.Query{Resource: "pods", Namespace: w.install.Namespace, Labels: install.Label}, kube.Whole[*corev1.Pod])
	w.pods = follow(ctx, w, r, kube.PodQuery{Node: w.Node, Ended: true}.Query(), policy.NewPod)
	if name != "" {
		w.configs = follow(ctx, w, r, kube.Query{Resource: "configmaps", Namespace: w.install.Namespace, Fields: "metadata.name=" + name}, kube.Whole[*corev1.ConfigMap])
	}
	return nil
}

// look returns what is still waited for, or nothing.
func (w *waiter) look() (row Node, awaited string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.nodes.current || !w.agents.current || !w.pods.current || !w.configs.current {
		for _, resource := range slices.Sorted(maps.Keys(w.troubles)) {
			return row, fmt.Sprintf("the API server (%v)", w.troubles[resource]), nil
		}
		return row, "the API server", nil
	}
	nodes := w.nodes.all()
	if len(nodes) == 0 && !w.nodes.everHad {
		return row, "", fmt.Errorf("%q: %w", w.Node, kube.ErrNoSuchNode)
	} else if len(nodes) == 0 {
		return row, w.Node + " to register again", nil
	}
	if w.install == nil {
		row = w.row(nodes[0], nil, nil, w.now())
		return row, w.awaited(&row, nodes[0].Status.NodeInfo.BootID), nil
	}
	found := &corev1.ConfigMap{}
	if all := w.configs.all(); len(all) > 0 {
		found = all[0]
	}
	agents := w.install.ByNode(w.agents.all())[w.Node]
	installed, err := w.install.ConfigFrom(found, map[string][]*corev1.Pod{w.Node: agents})
	if err := w.configure(w.Options, installed, err); err != nil { // The agent's next start may mend it.
		return Node{Name: w.Node}, fmt.Sprintf("the agent on %s (%v)", w.Node, err), nil
	}
	row = w.row(nodes[0], agents, w.pods.all(), w.now())
	return row, w.awaited(&row, nodes[0].Status.NodeInfo.BootID), nil
}

func (w *waiter) awaited(row *Node, bootID string) string {
	container := ""
	if p := row.agent.Pod; p != nil && len(p.Status.ContainerStatuses) > 0 {
		container = p.Status.ContainerStatuses[0].ContainerID
	}
	switch {
	case w.AfterBoot != "" && bootID == w.AfterBoot:
		w.stale[container] = container != "" && row.Ready
		return w.Node + " to boot"
	case !row.Ready:
		return w.Node + " to be Ready"
	case w.install == nil:
		return ""
	case row.agent.Down():
		return fmt.Sprintf("the agent on %s (%s)", w.Node, row.Agent)
	case w.stale[container]:
		return fmt.Sprintf("the agent on %s to start again", w.Node)
	case row.mode() != "" || row.agent.Word == install.NotSelected:
		return ""
	case row.settling > 0:
		return fmt.Sprintf("%s on %s to wait out the settle time", printable.Count(row.settling, "pod"), w.Node)
	case row.Due > 0:
		return fmt.Sprintf("%s on %s to be swept", printable.Count(row.Due, "pod"), w.Node)
	}
	return ""
}

func (n *Node) ending() string {
	text := n.Name + " is back and swept."
	switch {
	case n.agent.Word == notInstalled:
		text = n.Name + " is back."
	case n.agent.Word == install.NotSelected:
		text = n.Name + " is Ready. The DaemonSet does not select it, so nothing sweeps it."
	case n.Paused:
		text = n.Name + " is Ready, but paused by nodesweep/keep, so its leftovers stay."
	case n.DryRun:
		text = n.Name + " is Ready, but its agent is in a dry run, so its leftovers stay."
	}
	if n.Cordoned {
		text += " It is cordoned, so it takes no new pods."
	}
	return text
}
