package workload

import (
	"cmp"
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// ServerLeases selects the API servers' Leases in kube-system.
const ServerLeases = "apiserver.kubernetes.io/identity=kube-apiserver"

const (
	// lateness is how much later than its time a Lease may be renewed.
	lateness = 5 * time.Second
	// An API server's leaseDurationSeconds is an hour, and says nothing of how often it writes.
	serverRenewsEvery = 10 * time.Second
)

// Leases are the kubelets' and the API servers'.
type Leases struct{ Kubelets, Servers []*coordinationv1.Lease }

// ReadLeases lists those that matter to a reboot of the node, or with no name, of any. With an error, it returns what it has.
func ReadLeases(ctx context.Context, r *kube.Reader, nodes []*corev1.Node, node string) (l Leases, err error) {
	l.Kubelets, err = listLeases(ctx, r, corev1.NamespaceNodeLease, "")
	plane := controlPlane(nodes)
	hasPeers := len(plane) > 1 && (node == "" || slices.Contains(plane, node))
	if err != nil || !hasPeers {
		return l, err
	}
	l.Servers, err = listLeases(ctx, r, metav1.NamespaceSystem, ServerLeases)
	return l, err
}

func listLeases(ctx context.Context, r *kube.Reader, namespace, labels string) (all []*coordinationv1.Lease, _ error) {
	path := kube.Path("/apis/coordination.k8s.io/v1", namespace, "leases")
	err := kube.Each(ctx, r, path, labels, func(l *coordinationv1.Lease) { all = append(all, l) })
	return all, err
}

// renewedAt prefers the server's own note of the last write, since renewTime is by the writer's clock.
func renewedAt(l *coordinationv1.Lease) time.Time {
	if len(l.ManagedFields) == 0 && l.Spec.RenewTime != nil {
		return l.Spec.RenewTime.Time
	}
	renewed := l.CreationTimestamp.Time
	for _, write := range l.ManagedFields {
		if write.Time != nil && write.Time.After(renewed) {
			renewed = write.Time.Time
		}
	}
	return renewed
}

func kubeletIsSilent(l *coordinationv1.Lease, now time.Time) bool {
	const defaultSeconds = 40
	lasts := time.Duration(*cmp.Or(l.Spec.LeaseDurationSeconds, new(int32(defaultSeconds)))) * time.Second
	renewsEvery := lasts / 4
	return now.Sub(renewedAt(l)) > renewsEvery+lateness
}

func serverIsSilent(l *coordinationv1.Lease, now time.Time) bool {
	return now.Sub(renewedAt(l)) > serverRenewsEvery+lateness
}
