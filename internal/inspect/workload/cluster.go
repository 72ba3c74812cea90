package workload

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// Facts are what was read.
type Facts struct {
	Now         time.Time
	Nodes       []*corev1.Node
	Leases      Leases
	Pods        []*Pod
	Budgets     []*policyv1.PodDisruptionBudget
	Controllers Controllers
}

// Cluster is the facts, put together. It makes no request and reads no clock.
type Cluster struct {
	Now   time.Time
	Nodes []*corev1.Node
	// Pods are not Ready where their node is down.
	Pods    []*Pod
	Budgets []*Budget
	// Groups are by name.
	Groups []*Group

	leases Leases
	// whyDown has a few words for each node that is.
	whyDown   map[string]string
	lineage   Lineage
	groupOf   map[*Pod]*Group
	budgetsOf map[*Pod][]*Budget
}

// NewCluster changes nothing in the facts.
func NewCluster(f Facts) *Cluster {
	c := &Cluster{Now: f.Now, Nodes: f.Nodes, leases: f.Leases, lineage: f.Controllers.Lineage, groupOf: map[*Pod]*Group{}}
	c.whyDown = whyNodesAreDown(f.Nodes, f.Leases, f.Now)
	for _, p := range f.Pods {
		if c.IsDown(p.Node) {
			p = p.WithItsNodeDown()
		}
		c.Pods = append(c.Pods, p)
	}
	c.Budgets = WithPods(f.Budgets, c.Pods)
	c.budgetsOf = BudgetsByPod(c.Budgets)
	c.Groups = groupsOf(c.Pods, c.lineage)
	for _, g := range c.Groups {
		g.setControllers(f.Controllers)
		for _, p := range g.Pods {
			c.groupOf[p] = g
			g.HasBudget = g.HasBudget || len(c.budgetsOf[p]) > 0
		}
	}
	return c
}

// IsDown is true of a node that is not Ready, or has stopped renewing its Lease.
func (c *Cluster) IsDown(node string) bool { return c.whyDown[node] != "" }

// KeyOf names a pod's workload.
func (c *Cluster) KeyOf(p *Pod) Key { return Of(&p.State.Identity, c.lineage).Key }

// GroupOf is nil for a pod that is not meant to be running.
func (c *Cluster) GroupOf(p *Pod) *Group { return c.groupOf[p] }

// GroupsOn are the workloads with a pod on the node, or with no name, on any.
func (c *Cluster) GroupsOn(node string) []*Group {
	return slices.DeleteFunc(slices.Clone(c.Groups), func(g *Group) bool { return !g.hasPodOn(node) })
}

// IsRunningAJob is true of a Job's pod that a reboot of its node would interrupt.
func (c *Cluster) IsRunningAJob(p *Pod) bool {
	return p.OfJob() && p.Started() && !c.IsDown(p.Node)
}
