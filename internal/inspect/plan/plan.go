// Package plan shows the rule's verdicts as a table, in words, or for a program.
package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// Input is what a plan is made from.
type Input struct {
	Pods  *Pods
	Nodes map[string]policy.Node
	// Live says that Nodes is complete, so a node that it lacks is missing and not merely unknown.
	Live    bool
	Skipped map[string]int
	Policy  policy.Policy
	Now     time.Time
	Node    string // only this node's pods, if set
	All     bool   // show pods that have not terminated, and fold no rows
}

// Plan is every verdict, deletions first.
type Plan struct {
	Summary Summary
	// These shape the table. Width is the terminal's, or 0 for none.
	Width           int
	Wide, NoHeaders bool

	policy policy.Policy
	// forLackOfReplicaSets counts the pods that are kept only because owners leaves those out.
	forLackOfReplicaSets int
	rows                 []row
	now                  time.Time
	all                  bool
}

type row struct {
	*pod
	policy.Verdict
}

// Tally counts verdicts.
type Tally struct {
	Delete int `json:"delete"`
	Wait   int `json:"wait"`
	Keep   int `json:"keep"`
}

func (t *Tally) add(action policy.Action) {
	switch action {
	case policy.Delete:
		t.Delete++
	case policy.Wait:
		t.Wait++
	case policy.Keep:
		t.Keep++
	}
}

func (t Tally) total() int { return t.Delete + t.Wait + t.Keep }

// Summary counts every pod, shown or not.
type Summary struct {
	Pods       int `json:"pods"`
	Terminated int `json:"terminated"`
	Tally
	ByReason     map[policy.Reason]int `json:"byReason"`
	ByOwnerKind  map[string]*Tally     `json:"byOwnerKind"` // terminated pods only
	UnknownNodes int                   `json:"unknownNodes"`
	Skipped      map[string]int        `json:"skipped,omitempty"`
}

// New applies the rule to each pod.
func New(in Input) *Plan {
	p := &Plan{policy: in.Policy, now: in.Now, all: in.All, rows: make([]row, 0, in.Pods.Len())}
	p.Summary = Summary{ByReason: map[policy.Reason]int{}, ByOwnerKind: map[string]*Tally{}, Skipped: in.Skipped}
	withReplicaSets := in.Policy
	withReplicaSets.Owners = []policy.Owner{policy.ReplicaSet()}
	unknownNodes := map[string]bool{}
	for _, pod := range in.Pods.all {
		if in.Node != "" && pod.Node != in.Node {
			continue
		}
		node := in.nodeOf(pod)
		r := row{pod, policy.Decide(&pod.Pod, node, in.Policy, in.Now)}
		p.Summary.count(r)
		if node == nil && r.Action != policy.Keep {
			unknownNodes[pod.Node] = true
		}
		if r.Reason == policy.OtherOwner && withReplicaSets.Sweeps(&pod.Pod) {
			p.forLackOfReplicaSets++
		}
		if in.All || pod.Terminated() {
			p.rows = append(p.rows, r)
		}
	}
	p.Summary.UnknownNodes = len(unknownNodes)
	slices.SortFunc(p.rows, compareRows)
	return p
}

// nodeOf is nil if nothing is known of the pod's node. A node that a live cluster lacks is not Ready.
func (in *Input) nodeOf(p *pod) *policy.Node {
	node, known := in.Nodes[p.Node]
	if !known && !in.Live {
		return nil
	}
	return &node
}

// Notes are what a reader should know beside the plan, in any format.
func (p *Plan) Notes() (remarks []string) {
	if n := p.forLackOfReplicaSets; n > 0 {
		remarks = append(remarks, "the config's owners lacks ReplicaSet.apps, which owns every Deployment's pods; that alone keeps "+printable.Count(n, "pod"))
	}
	return remarks
}

func (s *Summary) count(r row) {
	s.Pods++
	s.add(r.Action)
	s.ByReason[r.Reason]++
	if !r.Terminated() {
		return
	}
	s.Terminated++
	kind := cmp.Or(ownerKind(r.Owner), "<none>")
	if s.ByOwnerKind[kind] == nil {
		s.ByOwnerKind[kind] = &Tally{}
	}
	s.ByOwnerKind[kind].add(r.Action)
}

// ownerKind adds the group outside Kubernetes' own, or another group's StatefulSet would pass for the real one.
func ownerKind(o policy.Owner) string {
	if o.Group == "apps" || o.Group == "batch" {
		return o.Kind
	}
	return o.String()
}

func compareRows(a, b row) int {
	if order := compareLikeness(a, b); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

// compareLikeness is zero for pods that tell the same story.
func compareLikeness(a, b row) int {
	order := cmp.Or(
		cmp.Compare(a.rank(), b.rank()),
		cmp.Compare(a.Reason, b.Reason),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Owner.Kind, b.Owner.Kind),
		cmp.Compare(a.Owner.Group, b.Owner.Group),
	)
	// A CronJob's pods each have a Job of their own, and are alike all the same.
	if order != 0 || a.Reason == policy.JobHistory {
		return order
	}
	return cmp.Or(cmp.Compare(a.OwnerName, b.OwnerName), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Phase, b.Phase))
}

// rank puts the deletions first, and the pods that have not terminated last.
func (r row) rank() int {
	switch {
	case r.Action == policy.Delete:
		return 0
	case r.Action == policy.Wait:
		return 1
	case r.Terminated():
		return 2
	}
	return 3
}
