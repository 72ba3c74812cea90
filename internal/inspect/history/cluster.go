package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/dump"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// atOnce is how many nodes are read in parallel.
const atOnce = 16

// Node is one that is meant to have an agent.
type Node struct {
	policy.Node
	agents []*corev1.Pod
}

// FindNodes returns them all, or the named one.
func FindNodes(ctx context.Context, r *kube.Reader, name string) (nodes []Node, err error) {
	in, err := install.Find(ctx, r)
	if err != nil {
		return nil, err
	}
	if in.Kind != "DaemonSet" {
		return nil, fmt.Errorf("the install is %s, which has no agents; give the log of one of its pods with --from-file", in)
	}
	agents, err := in.Agents(ctx, r)
	if err != nil {
		return nil, err
	}
	_, err = r.EachNode(ctx, name, func(n *corev1.Node) {
		if name != "" || in.Selects(n) || agents[n.Name] != nil {
			nodes = append(nodes, Node{policy.NewNode(n), agents[n.Name]})
		}
	})
	if err == nil && name != "" && len(nodes) == 0 {
		err = fmt.Errorf("%q: %w", name, kube.ErrNoSuchNode)
	}
	return nodes, err
}

// ReadNodes reads each agent's journal, or its log where it has none. Progress hears which nodes are left.
func (h *History) ReadNodes(ctx context.Context, r *kube.Reader, nodes []Node, progress func(left []string)) {
	var left []string
	done, slots := make(chan string), make(chan struct{}, atOnce)
	for _, n := range nodes {
		left = append(left, n.Name)
		go func() {
			slots <- struct{}{}
			if err := h.readNode(ctx, r, n); err != nil {
				h.Failed(n.Name, err)
			}
			<-slots
			done <- n.Name
		}()
	}
	for len(left) > 0 {
		progress(left)
		at := slices.Index(left, <-done)
		left = slices.Delete(left, at, at+1)
	}
	h.noteReach()
}

func (h *History) readNode(ctx context.Context, r *kube.Reader, n Node) error {
	i := slices.IndexFunc(n.agents, func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })
	if !n.Ready {
		return errors.New("the node is not Ready")
	} else if i < 0 {
		return errors.New("no agent is running on it")
	}
	agent := install.ContainerOf(n.agents[i])
	readLog := func() error {
		s, err := h.fetch(func(out io.Writer) error { return r.ReadLog(ctx, agent, 0, out) })
		if err != nil {
			return err
		}
		h.accept(n.Name, s)
		if s.lines == 0 {
			return errNoRecords
		}
		return s.problem()
	}
	dir := install.JournalOf(&n.agents[i].Spec)
	if dir == "" {
		return readLog()
	}
	s, err := h.fetchDump(func(out io.Writer) error { return dump.Journal(ctx, r, agent, dir, out) })
	switch {
	case err == nil:
		h.accept(n.Name, s)
		return s.problem()
	case !errors.Is(err, dump.ErrSilent) && !errors.Is(err, errCutShort) && readLog() == nil:
		return fmt.Errorf("%w; only its agent's current log is shown", err)
	}
	return err
}

// fetchDump is an error unless the dump is whole.
func (h *History) fetchDump(fetch func(io.Writer) error) (*source, error) {
	s, err := h.fetch(fetch)
	if err == nil && s.wholeDumps == 0 {
		return nil, errCutShort
	}
	return s, err
}

// fetch reads what a function writes.
func (h *History) fetch(fetch func(io.Writer) error) (*source, error) {
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(fetch(out)) }()
	return h.readText(in)
}

// noteReach says how far back the logs go, from the shortest of them.
func (h *History) noteReach() {
	const most = 5
	logs := slices.DeleteFunc(slices.Sorted(maps.Keys(h.facts)), func(name string) bool { return h.facts[name].logsFrom.IsZero() })
	slices.SortStableFunc(logs, func(a, b string) int { return h.facts[b].logsFrom.Compare(h.facts[a].logsFrom) })
	reach := ""
	for _, name := range logs[:min(len(logs), most)] {
		reach += fmt.Sprintf(", %s to %s", name, clock(h.facts[name].logsFrom))
	}
	if len(logs) > most {
		reach += fmt.Sprintf(", and %s further", printable.Count(len(logs)-most, "node"))
	}
	if reach != "" {
		h.note("without a journal this is only what the agents' current logs hold. They reach back: %s", reach[2:])
	}
}
