package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// In seconds. Talos gives a shutdown talosTotal, of which talosCritical are the critical pods', and allows at most talosMost.
const defaultGrace, talosTotal, talosCritical, talosMost = 30, 30, 10, 20 * 60

// kubelet is how long one node's gives pods to stop.
type kubelet struct {
	address string
	err     error

	ShutdownGracePeriod, ShutdownGracePeriodCriticalPods metav1.Duration
	ShutdownGracePeriodByPodPriority                     []priorityGrace
}

type priorityGrace struct{ Priority, ShutdownGracePeriodSeconds int64 }

func newKubelet(n *corev1.Node) *kubelet {
	k := &kubelet{address: n.Name}
	if at := slices.IndexFunc(n.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP }); at >= 0 {
		k.address = n.Status.Addresses[at].Address
	}
	if !policy.NewNode(n).Ready {
		k.err = errors.New("the node is not Ready")
	}
	return k
}

func (k *kubelet) read(ctx context.Context, r *kube.Reader, name string) {
	if k.err == nil {
		k.err = r.GetJSON(ctx, "/api/v1/nodes/"+name+"/proxy/configz", &struct{ KubeletConfig *kubelet }{k})
	}
}

// shares are the seconds of the ordinary pods, and then of the critical ones.
func (k *kubelet) shares() (ordinary, critical int64) {
	critical = int64(k.ShutdownGracePeriodCriticalPods.Seconds())
	return int64(k.ShutdownGracePeriod.Seconds()) - critical, critical
}

// gives is the seconds of a pod's group: the highest that its priority reaches, or else the lowest.
func (k *kubelet) gives(priority int64) int64 {
	groups := slices.SortedFunc(slices.Values(k.ShutdownGracePeriodByPodPriority), func(a, b priorityGrace) int { return cmp.Compare(a.Priority, b.Priority) })
	if ordinary, critical := k.shares(); len(groups) == 0 {
		groups = []priorityGrace{{0, ordinary}, {record.CriticalPriority, critical}}
	}
	group := groups[0]
	for _, g := range groups {
		if g.Priority <= priority {
			group = g
		}
	}
	return group.ShutdownGracePeriodSeconds
}

func (k *kubelet) patch(total, critical int64) string {
	return command([]string{"talosctl", "patch", "machineconfig", "--nodes", k.address, "--patch",
		fmt.Sprintf(`{"machine":{"kubelet":{"extraConfig":{"shutdownGracePeriod":"%ds","shutdownGracePeriodCriticalPods":"%ds"}}}}`, total, critical)})
}

func noGracefulShutdown(s *RebootState, _ Options) (findings []Finding) {
	for name, k := range s.kubelets {
		if k.err == nil && k.gives(0) <= 0 {
			findings = append(findings, Finding{
				Kind: "Node", Name: name, Node: name, Command: k.patch(talosTotal, talosCritical),
				Why: "Its kubelet gives pods no time to stop. Set shutdownGracePeriod and shutdownGracePeriodCriticalPods in its configuration, " +
					"as this does on Talos, or drain before each reboot.",
			})
		}
	}
	return findings
}

// graceCutShort gives one patch for all the workloads that it names, so that none undoes another.
func graceCutShort(s *RebootState, o Options) (findings []Finding) {
	cut, needs := map[[2]string]runningPod{}, map[bool]int64{}
	for _, p := range s.pods {
		if k := s.kubelets[p.node]; k != nil && k.err == nil && k.gives(0) > 0 && p.grace > max(defaultGrace, k.gives(p.priority)) {
			cut[[2]string{p.node, p.Namespace + "/" + p.Subject()}] = p
			if critical := p.priority >= record.CriticalPriority; p.grace+talosCritical <= talosMost {
				needs[critical] = max(needs[critical], p.grace)
			}
		}
	}
	for p := range maps.Values(cut) {
		k := s.kubelets[p.node]
		ordinary, critical := k.shares()
		ordinary, critical = max(ordinary, needs[false]), max(critical, needs[true])
		f := p.finding(p.node, fmt.Sprintf("It asks for %ds to stop, and this node's shutdown gives it %ds. ", p.grace, k.gives(p.priority)), o)
		switch {
		case len(k.ShutdownGracePeriodByPodPriority) > 0:
			f.Why += "Raise its group's time in the kubelet's shutdownGracePeriodByPodPriority, or drain first."
		case p.grace+talosCritical > talosMost || ordinary+critical > talosMost:
			f.Why += "Talos lets the kubelet's shutdownGracePeriod be at most 20m, so drain first."
		default:
			f.Why += fmt.Sprintf("Drain first, or set the kubelet's shutdownGracePeriod to %ds and shutdownGracePeriodCriticalPods to %ds, as this does on Talos.", ordinary+critical, critical)
			f.Command = k.patch(ordinary+critical, critical)
		}
		findings = append(findings, f)
	}
	return findings
}
