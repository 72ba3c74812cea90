package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// drainTime is how long before its node went down a pod may have been made, and still be waiting for that node.
const drainTime = 10 * time.Minute

// live is the cluster now. Of the pods that are Ready it keeps only a count.
type live struct {
	owners    *workload.Owners
	config    notes.Config
	downSince map[string]time.Time // by the name of each node that is not Ready
	workloads map[workload.Key]*liveWorkload
	static    []*workload.Pod
	// hosts are the nodes with a pod whose workload can be down.
	hosts map[string]bool
}

type liveWorkload struct {
	sample       nodewatch.Identity
	harmless     []int32
	ready, alive int
	notReady     []*workload.Pod
	// onDownNodes are the down nodes that hold a pod of it. A node counts too if a pod of it has had nowhere to go since that node went down.
	onDownNodes []string
	// wentWithItsNode counts a DaemonSet's pods there. It still wants them, and that is no other node's fault.
	wentWithItsNode int
}

// DownNode is a node that is not Ready now.
type DownNode struct {
	Node  string    `json:"node"`
	Since time.Time `json:"since"`
}

// JoinLive is Join with what the cluster shows now. With an error, the history lacks only that.
func (s *Sources) JoinLive(ctx context.Context, r *kube.Reader, c *Cluster) (*History, error) {
	l, err := c.readLive(ctx, r, s.filter.Namespace)
	var cluster downtime.Cluster
	if err == nil {
		cluster.Ask = l.asker(ctx, s.filter)
	}
	h := s.JoinAt(r.Now(), cluster)
	h.unread = s.nodesWithNoSpans(l.hosts)
	h.lacks.unknownNamespace = h.lacks.unknownNamespace && len(l.workloads) == 0
	if err != nil {
		return h, err
	}
	return h, h.addLive(ctx, l)
}

// nodesWithNoSpans are those that could not be read, and those that have pods and no journal.
func (s *Sources) nodesWithNoSpans(hosts map[string]bool) (names []string) {
	for name := range hosts {
		if !s.records.HasSpans(name) {
			names = append(names, name)
		}
	}
	names = slices.AppendSeq(names, maps.Keys(s.unread))
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// readLive lists the pods of one namespace, or with no name of all.
func (c *Cluster) readLive(ctx context.Context, r *kube.Reader, namespace string) (*live, error) {
	l := &live{owners: workload.NewOwners(r), downSince: map[string]time.Time{}, workloads: map[workload.Key]*liveWorkload{}, hosts: map[string]bool{}}
	for _, n := range c.Nodes {
		if !n.Ready {
			l.downSince[n.Name] = n.Since
		}
	}
	// Without the config, the advice may only name a code that it lists already.
	if installed, unread := c.install.Config(ctx, r, c.agents); unread == nil {
		l.config = installed.ForNotes()
	}
	l.owners.ListTheCommonKinds(namespace)
	_, err := r.EachPod(ctx, kube.PodQuery{Namespace: namespace}, func(in *corev1.Pod) { l.add(workload.NewPod(in)) })
	return l, err
}

func (l *live) add(p *workload.Pod) {
	if l.isDown(p.Node) {
		p = p.WithItsNodeDown()
	}
	key := workload.KeyOf(&p.State.Identity)
	w := l.workloads[key]
	if w == nil {
		w = &liveWorkload{sample: p.State.Identity, harmless: l.config.HarmlessExits(p.Pod)}
		l.workloads[key] = w
	}
	if p.Mirror {
		l.static = append(l.static, p)
	}
	if p.Node != "" && p.State.CanBeDown() && p.Live() {
		l.hosts[p.Node] = true
	}
	if p.Live() {
		w.alive++
	}
	if p.Ready() {
		w.ready++
	} else if !p.Terminated() {
		w.notReady = append(w.notReady, p)
	}

	for node, since := range l.downSince {
		homeless := p.Node == "" && p.Live() && p.State.CreatedAt >= since.Add(-drainTime).Unix()
		switch {
		case p.OfNode() && p.Node == node:
			w.wentWithItsNode++
		case !p.OfNode() && (p.Node == node || homeless):
			w.onDownNodes = append(w.onDownNodes, node)
		}
	}
}

func (l *live) isDown(node string) bool {
	_, isDown := l.downSince[node]
	return isDown
}

// of returns an empty value for a workload that has no pod.
func (l *live) of(key workload.Key) *liveWorkload { return cmp.Or(l.workloads[key], &liveWorkload{}) }

// asker finds a workload's controller through a pod that is there now, or else by its name.
func (l *live) asker(ctx context.Context, f Filter) func(namespace, name string) downtime.Now {
	return func(namespace, name string) downtime.Now {
		if !f.picksNamespace(namespace) {
			return downtime.Now{}
		}
		w := l.of(workload.Key{Namespace: namespace, Workload: name})
		sample := w.sample
		if sample.Workload == "" {
			sample = nodewatch.Identity{Namespace: namespace, Workload: name}
			sample.OwnerKind, sample.OwnerName, _ = strings.Cut(name, "/")
		}
		wants := l.owners.Controller(ctx, &sample).Wants
		return downtime.Now{Known: wants != workload.Unknown, Wants: wants, Ready: w.ready}
	}
}

func (s *Sources) downNodes() (down []DownNode) {
	for _, n := range s.nodes {
		if !n.Ready && s.filter.picksNode(n.Name) {
			down = append(down, DownNode{n.Name, n.Since.UTC()})
		}
	}
	return down
}
