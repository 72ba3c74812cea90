package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/advice"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// This file has the checks before a reboot that weigh a pod's time to stop. All of their times are seconds.

// kubelet is one node's.
type kubelet struct {
	advice.Kubelet
	settings shutdownSettings
	err      error
}

// shutdownSettings are fields of a KubeletConfiguration, whose own type would link much else.
type shutdownSettings struct {
	ShutdownGracePeriod, ShutdownGracePeriodCriticalPods metav1.Duration
	ShutdownGracePeriodByPodPriority                     []priorityGrace
}

type priorityGrace struct{ Priority, ShutdownGracePeriodSeconds int64 }

func newKubelet(n *corev1.Node, isDown bool) *kubelet {
	k := &kubelet{Kubelet: advice.Kubelet{OSImage: n.Status.NodeInfo.OSImage, Talos: nodewatch.NewNode(n).State.Talos, Address: addressOf(n)}}
	if isDown {
		k.err = errors.New("the node is down")
	}
	return k
}

func addressOf(n *corev1.Node) string {
	for _, a := range n.Status.Addresses {
		if a.Type == corev1.NodeInternalIP {
			return a.Address
		}
	}
	return n.Name
}

func (k *kubelet) read(ctx context.Context, r *kube.Reader, name string) {
	if k.err != nil {
		return
	}
	var configz struct{ KubeletConfig shutdownSettings }
	k.err = r.GetJSON(ctx, "/api/v1/nodes/"+name+"/proxy/configz", &configz)
	k.set(configz.KubeletConfig)
}

func (k *kubelet) set(settings shutdownSettings) {
	k.settings = settings
	k.ByPriority = len(settings.ShutdownGracePeriodByPodPriority) > 0
}

// shares are the time of the ordinary pods, and then of the critical ones.
func (k *kubelet) shares() (ordinary, critical int64) {
	critical = int64(k.settings.ShutdownGracePeriodCriticalPods.Seconds())
	return int64(k.settings.ShutdownGracePeriod.Seconds()) - critical, critical
}

// gives is the time of a pod's group: the highest that its priority reaches, or else the lowest.
func (k *kubelet) gives(priority int64) int64 {
	groups := slices.Clone(k.settings.ShutdownGracePeriodByPodPriority)
	if len(groups) == 0 {
		ordinary, critical := k.shares()
		groups = []priorityGrace{{0, ordinary}, {nodewatch.CriticalPriority, critical}}
	}
	slices.SortFunc(groups, func(a, b priorityGrace) int { return cmp.Compare(a.Priority, b.Priority) })
	group := groups[0]
	for _, g := range groups {
		if g.Priority <= priority {
			group = g
		}
	}
	return group.ShutdownGracePeriodSeconds
}

// graceOf is the time that a pod asks for.
func graceOf(p *workload.Pod) int64 {
	return *cmp.Or(p.State.Grace, new(int64(nodewatch.DefaultGrace)))
}

// cutShort says how, and is empty if the node gives the pod enough. The default grace is passed over, since nearly every pod has it and few need it.
func (k *kubelet) cutShort(p *workload.Pod) string {
	given := k.gives(p.Priority)
	switch {
	case graceOf(p) <= given:
		return ""
	case p.PreStopSleep > 0 && p.PreStopSleep >= given:
		return fmt.Sprintf("Its preStop hook sleeps for %ds, and this node's shutdown gives it %ds in all.", p.PreStopSleep, given)
	case graceOf(p) > nodewatch.DefaultGrace:
		return fmt.Sprintf("It asks for %ds to stop, and this node's shutdown gives it %ds.", graceOf(p), given)
	}
	return ""
}

func (s *RebootState) advise(f Finding, remedy advice.Remedy, drainHelps bool) Finding {
	f = f.saying(remedy.Text(drainHelps))
	if drainHelps {
		f = f.saying(s.refusalOfADrain(f.Node))
	}
	if len(remedy.Commands) > 0 {
		f.Command = printable.Command(remedy.Commands[0]...)
	}
	if len(remedy.Commands) > 1 {
		f.OtherCommand = printable.Command(remedy.Commands[1]...)
	}
	return f
}

func noGracefulShutdown(s *RebootState, o Options) (findings []Finding) {
	for name, k := range s.kubelets {
		if k.err == nil && k.gives(0) <= 0 {
			findings = append(findings, s.advise(nodeTarget(name).finding(o, "Its kubelet gives pods no time to stop."), k.TurnOn(), true))
		}
	}
	return findings
}

// graceCutShort gives one setting for all the workloads that it names, so that no change undoes another.
func graceCutShort(s *RebootState, o Options) (findings []Finding) {
	var cut []*workload.Pod
	var ordinaryNeed, criticalNeed int64
	for _, p := range s.Pods {
		k := s.kubelets[p.Node]
		shutsDownGracefully := k != nil && k.err == nil && k.gives(0) > 0
		isJudged := p.Live() && !p.Mirror && shutsDownGracefully
		if !isJudged || k.cutShort(p) == "" {
			continue
		}
		cut = append(cut, p)
		switch {
		case !k.CanGive(graceOf(p)):
			continue
		case p.State.Critical:
			criticalNeed = max(criticalNeed, graceOf(p))
		default:
			ordinaryNeed = max(ordinaryNeed, graceOf(p))
		}
	}

	for _, p := range cut {
		k := s.kubelets[p.Node]
		var remedy advice.Remedy
		if k.CanGive(graceOf(p)) {
			ordinary, critical := k.shares()
			remedy = k.Give(max(ordinary, ordinaryNeed), max(critical, criticalNeed))
		}
		owner := targetOf(s.KeyOf(p))
		f := s.advise(owner.findingOn(p.Node, o, k.cutShort(p)), remedy, !p.OfNode())
		if k.CanGive(graceOf(p)) {
			f = f.saying(advice.CostOfTime)
		}
		findings = append(findings, f)
	}
	return findings
}
