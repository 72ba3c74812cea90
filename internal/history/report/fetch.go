package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/downtime"
	"github.com/nodesweep/nodesweep/internal/history/report/dump"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
)

var errNodeDown = errors.New("the node is not Ready")

// Node is one that is meant to have an agent.
type Node struct {
	Name  string
	ready bool
	since time.Time   // of its Ready condition
	agent *corev1.Pod // nil if none is running
}

// Cluster is an install and its nodes.
type Cluster struct {
	Nodes   []Node
	install *install.Install
	agents  map[string][]*corev1.Pod
}

// Find returns every node that is meant to have an agent. The named one, if any, must exist, and is among them in any case.
func Find(ctx context.Context, r *kube.Reader, name string) (*Cluster, error) {
	in, err := install.Find(ctx, r)
	if err != nil {
		return nil, err
	}
	if !in.HasAgents() {
		return nil, fmt.Errorf("the install is %s, which has no agents; give the log of one of its pods with --from-file", in)
	}
	c := &Cluster{install: in}
	c.agents, err = in.Agents(ctx, r)
	if err != nil {
		return nil, err
	}
	_, err = r.EachNode(ctx, "", func(n *corev1.Node) {
		if n.Name == name || in.Selects(n) || c.agents[n.Name] != nil {
			c.Nodes = append(c.Nodes, newNode(n, c.agents[n.Name]))
		}
	})
	if err != nil {
		return nil, err
	}
	if name != "" && len(c.Only(name)) == 0 {
		return nil, fmt.Errorf("%q: %w", name, kube.ErrNoSuchNode)
	}
	return c, nil
}

// Only is the node with that name, or none.
func (c *Cluster) Only(name string) []Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool { return n.Name != name })
}

func newNode(in *corev1.Node, agents []*corev1.Pod) Node {
	n := Node{Name: in.Name}
	for _, c := range in.Status.Conditions {
		if c.Type == corev1.NodeReady {
			n.ready = c.Status == corev1.ConditionTrue
			n.since = c.LastTransitionTime.Time
		}
	}
	for _, agent := range agents {
		if n.agent == nil && agent.Status.Phase == corev1.PodRunning {
			n.agent = agent
		}
	}
	return n
}

func (n *Node) journal() string {
	if n.agent == nil {
		return ""
	}
	return install.JournalOf(&n.agent.Spec)
}

// ReadNodes reads each agent's journal, or its log where it has none. Of a node that the filter leaves
// out only the journal is read, for its spans. Progress hears which nodes are left.
func (s *Sources) ReadNodes(ctx context.Context, r *kube.Reader, nodes []Node, progress func(left []string)) {
	s.nodes = nodes
	var left []string
	for _, n := range nodes {
		left = append(left, n.Name)
	}
	progress(left)

	var mu sync.Mutex
	kube.InParallel(nodes, func(n Node) {
		var err error
		if s.filter.picksNode(n.Name) || n.journal() != "" {
			err = s.readNode(ctx, r, n)
		}
		if err != nil && s.filter.picksNode(n.Name) {
			s.failed(n.Name, err)
		}

		mu.Lock()
		defer mu.Unlock()
		if err != nil || n.journal() == "" {
			s.unseen = append(s.unseen, downtime.Span{Node: n.Name, NotWatched: true})
		}
		left = slices.DeleteFunc(left, func(name string) bool { return name == n.Name })
		if len(left) > 0 {
			progress(left)
		}
	})
	s.noteReach()
}

func (s *Sources) readNode(ctx context.Context, r *kube.Reader, n Node) error {
	if !n.ready {
		return errNodeDown
	}
	if n.agent == nil {
		return errors.New("no agent is running on it")
	}
	agent := install.ContainerOf(n.agent)
	log := func(out io.Writer) error { return r.ReadLog(ctx, agent, 0, out) }
	if n.journal() == "" {
		return s.fetchLog(n.Name, log)
	}

	read, err := s.fetchDump(func(out io.Writer) error { return dump.Journal(ctx, r, agent, n.journal(), out) })
	if err == nil {
		s.noteTorn(n.Name, read)
		return read.problem()
	}
	execFailed := !errors.Is(err, dump.ErrSilent) && !errors.Is(err, errCutShort)
	if execFailed && s.fetchLog(n.Name, log) == nil {
		return fmt.Errorf("%w; only its agent's current log is shown", err)
	}
	return err
}

func (s *Sources) fetchLog(node string, write func(io.Writer) error) error {
	read, err := s.fetch(write)
	if err != nil {
		return err
	}
	s.noteTorn(node, read)
	if read.lines == 0 {
		return errNoRecords
	}
	return read.problem()
}

// fetchDump is an error unless the dump is whole.
func (s *Sources) fetchDump(write func(io.Writer) error) (*parser, error) {
	read, err := s.fetch(write)
	if err == nil && read.wholeDumps == 0 {
		return nil, errCutShort
	}
	return read, err
}

// fetch parses what a function writes.
func (s *Sources) fetch(write func(io.Writer) error) (*parser, error) {
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(write(out)) }()
	return s.parse(in)
}
