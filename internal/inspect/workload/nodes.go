package workload

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// This file is which nodes count as down. Kubernetes takes 50 s to mark a dead one, and never marks one whose etcd is dead.

// Leases are the nodes', by name.
type Leases map[string]lease

// lease has its times by the server's clock.
type lease struct{ renewed, overdue time.Time }

// ReadLeases lists them.
func ReadLeases(ctx context.Context, r *kube.Reader) (Leases, error) {
	leases := Leases{}
	path := kube.Path("/apis/coordination.k8s.io/v1", corev1.NamespaceNodeLease, "leases")
	err := kube.Each(ctx, r, path, "", func(in *coordinationv1.Lease) { leases[in.Name] = newLease(in) })
	return leases, err
}

// newLease goes by the server's own note of the last write, since renewTime is by the node's clock.
func newLease(in *coordinationv1.Lease) lease {
	const defaultSeconds, lateness = 40, 5 * time.Second
	renewed := in.CreationTimestamp.Time
	for _, write := range in.ManagedFields {
		if write.Time != nil && write.Time.After(renewed) {
			renewed = write.Time.Time
		}
	}
	lasts := time.Duration(*cmp.Or(in.Spec.LeaseDurationSeconds, new(int32(defaultSeconds)))) * time.Second
	renewedEvery := lasts / 4
	return lease{renewed: renewed, overdue: renewed.Add(renewedEvery + lateness)}
}

// NodesDown are those that a reboot of another node must wait for. Each hazard's Nodes are those others.
func NodesDown(nodes []*corev1.Node, leases Leases, pods []*Pod, now time.Time) (hazards []Hazard) {
	plane := newControlPlane(nodes, pods)
	for _, n := range nodes {
		h := Hazard{Key: Key{Workload: "Node/" + n.Name}}
		lease, hasLease := leases[n.Name]
		lacking := plane.lackedBy(n.Name)
		switch {
		case !policy.NewNode(n).Ready:
			h.State = "not Ready"
			h.Nodes = namesBut(n.Name, nodes)
		case hasLease && now.After(lease.overdue):
			h.State = "silent: its Lease has not been renewed since " + lease.renewed.Local().Format("15:04:05 MST")
			h.Nodes = namesBut(n.Name, nodes)
		case len(lacking) > 0:
			h.State = fmt.Sprintf("a control-plane node without its peers' static pods (%s), as when its etcd is down", printable.Few(lacking))
			h.Nodes = plane.peersOf(n.Name)
		default:
			continue
		}
		hazards = append(hazards, h)
	}
	slices.SortFunc(hazards, func(a, b Hazard) int { return a.Compare(b.Key) })
	return hazards
}

func namesBut(name string, nodes []*corev1.Node) (names []string) {
	for _, n := range nodes {
		if n.Name != name {
			names = append(names, n.Name)
		}
	}
	return names
}

// controlPlane has the static pods of each of its nodes.
type controlPlane map[string]map[Key]bool

func newControlPlane(nodes []*corev1.Node, pods []*Pod) controlPlane {
	plane := controlPlane{}
	for _, n := range nodes {
		if _, hasRole := n.Labels["node-role.kubernetes.io/control-plane"]; hasRole {
			plane[n.Name] = map[Key]bool{}
		}
	}
	for _, p := range pods {
		if p.Mirror && plane[p.Node] != nil {
			plane[p.Node][p.staticKey()] = true
		}
	}
	return plane
}

func (plane controlPlane) peersOf(node string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(plane)), func(name string) bool { return name == node })
}

// lackedBy names the static pods that most of a node's peers have and it does not. If it has none at all, any peer's count.
func (plane controlPlane) lackedBy(node string) (names []string) {
	own, isMember := plane[node]
	if !isMember {
		return nil
	}
	peers := plane.peersOf(node)
	peersWith := map[Key]int{}
	for _, peer := range peers {
		for key := range plane[peer] {
			peersWith[key]++
		}
	}
	for key, n := range peersWith {
		expected := 2*n > len(peers) || len(own) == 0
		if expected && !own[key] {
			names = append(names, key.Workload)
		}
	}
	slices.Sort(names)
	return names
}
