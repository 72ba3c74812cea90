package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/advice"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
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

func newKubelet(n *corev1.Node) *kubelet {
	k := &kubelet{Kubelet: advice.Kubelet{OSImage: n.Status.NodeInfo.OSImage, Talos: nodewatch.NewNode(n).State.Talos, Address: addressOf(n)}}
	if !policy.NewNode(n).Ready {
		k.err = errors.New("the node is not Ready")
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

// stoppingPod is one with what it asks of a shutdown.
type stoppingPod struct {
	*workload.Pod
	grace, priority, preStopSleep int64
}

func newStoppingPod(in *corev1.Pod) *stoppingPod {
	p := &stoppingPod{Pod: workload.NewPod(in), grace: advice.DefaultGrace}
	if in.Spec.TerminationGracePeriodSeconds != nil {
		p.grace = *in.Spec.TerminationGracePeriodSeconds
	}
	if in.Spec.Priority != nil {
		p.priority = int64(*in.Spec.Priority)
	}
	for _, c := range in.Spec.Containers {
		if c.Lifecycle != nil && c.Lifecycle.PreStop != nil {
			p.preStopSleep = max(p.preStopSleep, sleepOf(c.Lifecycle.PreStop))
		}
	}
	return p
}

func sleepOf(hook *corev1.LifecycleHandler) (seconds int64) {
	if hook.Sleep != nil {
		return hook.Sleep.Seconds
	}
	if hook.Exec == nil {
		return 0
	}
	// This finds "sleep 25" or "/bin/sleep 25s", by itself or in a script.
	sleepCommand := regexp.MustCompile(`\bsleep (\d+)s?\b`)
	if found := sleepCommand.FindStringSubmatch(strings.Join(hook.Exec.Command, " ")); found != nil {
		seconds, _ = strconv.ParseInt(found[1], 10, 64)
	}
	return seconds
}

// cutShort says how, and is empty if the node gives the pod enough. The default grace is passed over, since nearly every pod has it and few need it.
func (p *stoppingPod) cutShort(k *kubelet) string {
	given := k.gives(p.priority)
	switch {
	case p.grace <= given:
		return ""
	case p.preStopSleep > 0 && p.preStopSleep >= given:
		return fmt.Sprintf("Its preStop hook sleeps for %ds, and this node's shutdown gives it %ds in all.", p.preStopSleep, given)
	case p.grace > advice.DefaultGrace:
		return fmt.Sprintf("It asks for %ds to stop, and this node's shutdown gives it %ds.", p.grace, given)
	}
	return ""
}

func (s *RebootState) advise(f Finding, remedy advice.Remedy, drainHelps bool) Finding {
	f.Why += " " + remedy.Text(drainHelps)
	if drainHelps {
		f.Why += s.refusalOfADrain(f.Node)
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
	var cut []*stoppingPod
	var ordinaryNeed, criticalNeed int64
	for _, p := range s.pods {
		k := s.kubelets[p.Node]
		shutsDownGracefully := k != nil && k.err == nil && k.gives(0) > 0
		if p.Mirror || !shutsDownGracefully || p.cutShort(k) == "" {
			continue
		}
		cut = append(cut, p)
		switch {
		case !k.CanGive(p.grace):
			continue
		case p.State.Critical:
			criticalNeed = max(criticalNeed, p.grace)
		default:
			ordinaryNeed = max(ordinaryNeed, p.grace)
		}
	}

	for _, p := range cut {
		k := s.kubelets[p.Node]
		var remedy advice.Remedy
		if k.CanGive(p.grace) {
			ordinary, critical := k.shares()
			remedy = k.Give(max(ordinary, ordinaryNeed), max(critical, criticalNeed))
		}
		owner := targetOf(workload.KeyOf(&p.State.Identity))
		f := s.advise(owner.findingOn(p.Node, o, p.cutShort(k)), remedy, !p.OfNode())
		if k.CanGive(p.grace) {
			f.Why += " " + advice.CostOfTime
		}
		findings = append(findings, f)
	}
	return findings
}
