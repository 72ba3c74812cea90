package workload

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// This file is which nodes count as down. Kubernetes takes 50 s to mark a dead node, and never marks a node whose etcd is dead.

const notReady = "not Ready"

// UnnamedServer stands for the API servers that are silent, and whose nodes cannot be told.
func UnnamedServer() Key { return Key{metav1.NamespaceSystem, "Lease/apiserver"} }

func nodeKey(name string) Key { return Key{Workload: "Node/" + name} }

func whyNodesAreDown(nodes []*corev1.Node, leases Leases, now time.Time) map[string]string {
	silence := map[string]string{}
	for _, l := range leases.Kubelets {
		if kubeletIsSilent(l, now) {
			silence[l.Name] = "silent: its Lease has not been renewed since " + renewedAt(l).Local().Format("15:04:05 MST")
		}
	}
	why := map[string]string{}
	for _, n := range nodes {
		why[n.Name] = silence[n.Name]
		if !policy.NewNode(n).Ready {
			why[n.Name] = notReady
		}
	}
	return why
}

// NodesDown are those that a reboot of another node must wait for.
func (c *Cluster) NodesDown() (hazards []Hazard) {
	var names []string
	for _, n := range c.Nodes {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	for _, name := range names {
		if !c.IsDown(name) {
			continue
		}
		h := Hazard{Key: nodeKey(name), State: c.whyDown[name], Nodes: without(name, names)}
		if c.mayStillServeABudget(name) {
			h.Nodes = names
		}
		hazards = append(hazards, h)
	}
	return append(hazards, c.serversDown()...)
}

// mayStillServeABudget is true of a silent node whose own reboot could break one, if its Lease is only late. Kubernetes settles that within a minute.
func (c *Cluster) mayStillServeABudget(node string) bool {
	return c.whyDown[node] != notReady && slices.ContainsFunc(c.Pods, func(p *Pod) bool {
		return p.Node == node && len(c.budgetsOf[p]) > 0
	})
}

// serversDown counts the API servers that write, since a Lease has a host name, which need not be a Node's.
func (c *Cluster) serversDown() (hazards []Hazard) {
	const symptom = "as when its etcd is down"
	plane := controlPlane(c.Nodes)
	writing, silent := c.serverHosts()
	missing := len(plane) - len(writing)
	if missing <= 0 || len(c.leases.Servers) == 0 {
		return nil
	}
	suspects := slices.DeleteFunc(slices.Clone(plane), func(node string) bool { return slices.Contains(writing, node) })
	// With more suspects than that, some write under another name, so only a silent Lease in a node's own name is proof.
	proven := suspects
	if len(suspects) > missing {
		proven = slices.DeleteFunc(slices.Clone(suspects), func(node string) bool { return !slices.Contains(silent, node) })
	}
	for _, node := range proven {
		if !c.IsDown(node) {
			state := "a control-plane node whose API server has stopped writing its Lease, " + symptom
			hazards = append(hazards, Hazard{Key: nodeKey(node), State: state, Nodes: without(node, plane)})
		}
	}
	if len(proven) < missing {
		state := fmt.Sprintf("written by %d of %d control-plane nodes: an API server has stopped, %s", len(writing), len(plane), symptom)
		down := slices.DeleteFunc(suspects, func(node string) bool { return !c.IsDown(node) })
		hazards = append(hazards, Hazard{Key: UnnamedServer(), State: state, Nodes: plane, DueTo: down})
	}
	return hazards
}

func (c *Cluster) serverHosts() (writing, silent []string) {
	for _, l := range c.leases.Servers {
		host := l.Labels[corev1.LabelHostname]
		if serverIsSilent(l, c.Now) {
			silent = append(silent, host)
		} else {
			writing = append(writing, host)
		}
	}
	return writing, silent
}

// controlPlane names its nodes, in order.
func controlPlane(nodes []*corev1.Node) (names []string) {
	for _, n := range nodes {
		if _, hasRole := n.Labels["node-role.kubernetes.io/control-plane"]; hasRole {
			names = append(names, n.Name)
		}
	}
	slices.Sort(names)
	return names
}

func without(name string, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}
