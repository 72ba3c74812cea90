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

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/inspect/report/dump"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

var errNodeDown = errors.New("the node is not Ready")

// Node is a node that is meant to have an agent.
type Node struct {
	Name  string
	Ready bool
	Since time.Time // of its Ready condition
	// Log is nil if no agent is running, and Journal also if the agent keeps none.
	Log     func(context.Context, io.Writer) error
	Journal func(context.Context, journal.Part, io.Writer) error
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
			c.Nodes = append(c.Nodes, newNode(r, n, c.agents[n.Name]))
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

func newNode(r *kube.Reader, in *corev1.Node, agents []*corev1.Pod) Node {
	ready := policy.ReadyCondition(in)
	n := Node{Name: in.Name, Ready: ready.Status == corev1.ConditionTrue, Since: ready.LastTransitionTime.Time}
	at := slices.IndexFunc(agents, func(agent *corev1.Pod) bool { return agent.Status.Phase == corev1.PodRunning })
	if at < 0 {
		return n
	}
	agent := install.ContainerOf(agents[at])
	n.Log = func(ctx context.Context, out io.Writer) error { return r.ReadLog(ctx, agent, 0, out) }
	if dir := install.JournalOf(&agents[at].Spec); dir != "" {
		n.Journal = func(ctx context.Context, part journal.Part, out io.Writer) error {
			return dump.Journal(ctx, r, agent, dir, part, out)
		}
	}
	return n
}

// ReadNodes reads the journal of each node that the filter picks, or its agent's log where it has none.
// Where the filter asks for a part, it reads that, and then every node's spans from the first of those reboots on. Progress hears which nodes are left.
func (s *Sources) ReadNodes(ctx context.Context, nodes []Node, progress func(left []string)) {
	s.ReadReboots(ctx, nodes, progress)
	if hasEverySpan := s.filter.part() == (journal.Part{}) && s.filter.Node == ""; hasEverySpan {
		return
	}
	began := group.SpansAreNeededSince(s.pick(s.records.Periods()).Periods)
	if began.IsZero() {
		return
	}
	s.readEach(nodes, progress, func(n Node) error {
		_, isUnread := s.unread[n.Name]
		if n.Journal == nil || isUnread {
			return nil
		}
		return s.readJournal(ctx, n, journal.Part{SpansSince: began})
	})
}

// ReadReboots is the first half of that.
func (s *Sources) ReadReboots(ctx context.Context, nodes []Node, progress func(left []string)) {
	s.nodes = nodes
	s.readEach(nodes, progress, func(n Node) error {
		switch {
		case !n.Ready:
			return errNodeDown
		case n.Log == nil:
			return errors.New("no agent is running on it")
		case !s.filter.picksNode(n.Name):
			return nil
		}
		return s.readJournalOrLog(ctx, n)
	})
	s.noteReach()
}

func (s *Sources) readEach(nodes []Node, progress func(left []string), read func(Node) error) {
	var left []string
	for _, n := range nodes {
		left = append(left, n.Name)
	}
	progress(left)

	var mu sync.Mutex
	unread := map[string]error{}
	kube.InParallel(nodes, func(n Node) {
		err := read(n)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			unread[n.Name] = err
		}
		left = slices.DeleteFunc(left, func(name string) bool { return name == n.Name })
		if len(left) > 0 {
			progress(left)
		}
	})
	for name, err := range unread {
		s.unread[name] = err
		if s.filter.picksNode(name) {
			s.failed(name, err)
		}
	}
}

func (s *Sources) readJournalOrLog(ctx context.Context, n Node) error {
	log := func(out io.Writer) error { return n.Log(ctx, out) }
	if n.Journal == nil {
		return s.fetchLog(n.Name, log)
	}
	err := s.readJournal(ctx, n, s.filter.part())
	if errors.Is(err, dump.ErrNoExec) && s.fetchLog(n.Name, log) == nil {
		return fmt.Errorf("%w; only its agent's current log is shown", err)
	}
	return err
}

func (s *Sources) readJournal(ctx context.Context, n Node, part journal.Part) error {
	return s.fetchDump(n.Name, func(out io.Writer) error { return n.Journal(ctx, part, out) })
}

// fetchDump is an error unless the dump is whole.
func (s *Sources) fetchDump(node string, write func(io.Writer) error) error {
	read, err := s.fetch(write)
	if err != nil {
		return err
	}
	if read.wholeDumps == 0 {
		return errCutShort
	}
	s.noteTorn(node, read)
	return read.problem()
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

// fetch parses what a function writes.
func (s *Sources) fetch(write func(io.Writer) error) (*parser, error) {
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(write(out)) }()
	return s.parse(in)
}
