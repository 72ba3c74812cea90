package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// atOnce is how many nodes are read in parallel.
const atOnce = 8

// ReadCluster reads each agent's journal, or its log where it has none. A node that cannot be read is no error here.
func (h *History) ReadCluster(ctx context.Context, r *kube.Reader) error {
	in, err := install.Find(ctx, r)
	if err != nil {
		return err
	}
	if in.Kind != "DaemonSet" {
		return fmt.Errorf("the install is %s, which has no agents; give the log of one of its pods with --from-file", in)
	}
	agents, err := in.Agents(ctx, r)
	if err != nil {
		return err
	}
	var nodes []policy.Node
	_, err = r.EachNode(ctx, h.Filter.Node, func(n *corev1.Node) {
		if h.Filter.Node != "" || in.Selects(n) || agents[n.Name] != nil {
			nodes = append(nodes, policy.NewNode(n))
		}
	})
	if err != nil {
		return err
	}
	if h.Filter.Node != "" && len(nodes) == 0 {
		return fmt.Errorf("%q: %w", h.Filter.Node, kube.ErrNoSuchNode)
	}

	var reading sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for _, n := range nodes {
		slots <- struct{}{}
		reading.Go(func() {
			defer func() { <-slots }()
			if err := h.readNode(ctx, r, n, agents[n.Name]); err != nil {
				h.Failed(n.Name, err)
			}
		})
	}
	reading.Wait()
	h.noteReach()
	return nil
}

func (h *History) readNode(ctx context.Context, r *kube.Reader, n policy.Node, agents []*corev1.Pod) error {
	i := slices.IndexFunc(agents, func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })
	if !n.Ready {
		return errors.New("the node is not Ready")
	} else if i < 0 {
		return errors.New("no agent is running on it")
	}
	pod := agents[i]
	agent := install.ContainerOf(pod)
	readLog := func(out io.Writer) error { return r.ReadLog(ctx, agent, 0, out) }
	flags, _ := install.FlagsOf(&pod.Spec)
	dir := flags.Journal
	if dir == "" {
		return h.ReadFrom(n.Name, readLog)
	}
	err := h.ReadFrom(n.Name, func(out io.Writer) error { return r.ReadJournal(ctx, agent, dir, out) })
	if err != nil && h.ReadFrom(n.Name, readLog) == nil {
		return fmt.Errorf("%w; only its agent's current log is shown", err)
	}
	return err
}

// ReadFrom is Read for what fetch writes.
func (h *History) ReadFrom(name string, fetch func(io.Writer) error) error {
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(fetch(out)) }()
	return h.Read(name, in)
}

// noteReach says how far back the logs go, from the shortest of them.
func (h *History) noteReach() {
	const most = 5
	var logs []*node
	for _, n := range h.nodes {
		if !n.from.IsZero() {
			logs = append(logs, n)
		}
	}
	slices.SortFunc(logs, func(a, b *node) int { return cmp.Or(b.from.Compare(a.from), cmp.Compare(a.name, b.name)) })
	reach := ""
	for _, n := range logs[:min(len(logs), most)] {
		reach += fmt.Sprintf(", %s to %s", n.name, clock(n.from))
	}
	if len(logs) > most {
		reach += fmt.Sprintf(", and %s further", printable.Count(len(logs)-most, "node"))
	}
	if reach != "" {
		h.note("without a journal this is only what the agents' current logs hold. They reach back: %s", reach[2:])
		h.note("without a journal, a pod shows only once it is swept; nodesweep plan -o wide has those still there")
	}
}
