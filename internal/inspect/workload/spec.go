package workload

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// The annotations with which a pod speaks to the cluster autoscaler and to Karpenter.
const (
	SafeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	DoNotDisrupt = "karpenter.sh/do-not-disrupt"
)

// Spec is what a pod's author asked for.
type Spec struct {
	Priority int64
	// PreStopSleep is the most seconds for which a hook of it sleeps, and ProbeTime how long its probes allow it to start.
	PreStopSleep int64
	ProbeTime    time.Duration

	Finalizers, Claims []string
	// LocalVolumes are on its node's disk, and are not marked as safe to lose.
	LocalVolumes []string
	// LesserOwners are those that are not its controller.
	LesserOwners []policy.Owner

	SafeToEvict, DoNotDisrupt string
	MarkedAsDaemon            bool

	tolerations  []corev1.Toleration
	nodeSelector map[string]string
	affinity     *corev1.Affinity
}

func specOf(in *corev1.Pod) Spec {
	s := Spec{
		Finalizers:     in.Finalizers,
		SafeToEvict:    in.Annotations[SafeToEvict],
		DoNotDisrupt:   in.Annotations[DoNotDisrupt],
		MarkedAsDaemon: in.Annotations["cluster-autoscaler.kubernetes.io/daemonset-pod"] == "true",
		nodeSelector:   in.Spec.NodeSelector,
		affinity:       in.Spec.Affinity,
	}
	if in.Spec.Priority != nil {
		s.Priority = int64(*in.Spec.Priority)
	}
	for _, ref := range in.OwnerReferences {
		if ref.Controller == nil || !*ref.Controller {
			s.LesserOwners = append(s.LesserOwners, policy.Owner(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()))
		}
	}
	for _, t := range in.Spec.Tolerations {
		taint := corev1.Taint{Key: t.Key}
		everyPodHasIt := install.IsTaintOfAbsence(taint) && t.Effect == corev1.TaintEffectNoExecute
		if !everyPodHasIt {
			s.tolerations = append(s.tolerations, t)
		}
	}
	s.readVolumes(in)
	for i := range in.Spec.InitContainers {
		s.readProbes(&in.Spec.InitContainers[i])
	}
	for i := range in.Spec.Containers {
		s.readProbes(&in.Spec.Containers[i])
		s.PreStopSleep = max(s.PreStopSleep, preStopSleep(in.Spec.Containers[i].Lifecycle))
	}
	return s
}

func (s *Spec) readVolumes(in *corev1.Pod) {
	safeToLose := strings.Split(in.Annotations[SafeToEvict+"-local-volumes"], ",")
	for _, v := range in.Spec.Volumes {
		onDisk := v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
		local := onDisk || v.HostPath != nil
		if local && !slices.Contains(safeToLose, v.Name) {
			s.LocalVolumes = append(s.LocalVolumes, v.Name)
		}
		if v.PersistentVolumeClaim != nil {
			s.Claims = append(s.Claims, v.PersistentVolumeClaim.ClaimName)
		}
	}
}

func (s *Spec) readProbes(c *corev1.Container) {
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
		if probe != nil {
			s.ProbeTime += time.Duration(probe.InitialDelaySeconds+probe.PeriodSeconds*probe.FailureThreshold) * time.Second
		}
	}
}

// sleepCommand finds "sleep 25" or "/bin/sleep 25s", by itself or in a script.
var sleepCommand = regexp.MustCompile(`\bsleep (\d+)s?\b`)

func preStopSleep(hooks *corev1.Lifecycle) (seconds int64) {
	switch {
	case hooks == nil || hooks.PreStop == nil:
		return 0
	case hooks.PreStop.Sleep != nil:
		return hooks.PreStop.Sleep.Seconds
	case hooks.PreStop.Exec == nil:
		return 0
	}
	if found := sleepCommand.FindStringSubmatch(strings.Join(hooks.PreStop.Exec.Command, " ")); found != nil {
		seconds, _ = strconv.ParseInt(found[1], 10, 64)
	}
	return seconds
}

// TolerationsOf are those of the pod's that let the scheduler put it on a node with this taint.
func (s *Spec) TolerationsOf(taintKey string) []corev1.Toleration {
	taint := corev1.Taint{Key: taintKey, Effect: corev1.TaintEffectNoSchedule}
	doesNot := func(t corev1.Toleration) bool { return !t.ToleratesTaint(klog.Background(), &taint, true) }
	return slices.DeleteFunc(slices.Clone(s.tolerations), doesNot)
}

// fits goes by its tolerations, node selector and node affinity. It passes over the taints that a node loses soon after its return.
func (s *Spec) fits(n *corev1.Node) bool {
	repels := func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !install.IsTaintOfAbsence(*t)
	}
	_, isRepelled := scheduling.FindMatchingUntoleratedTaint(klog.Background(), n.Spec.Taints, s.tolerations, repels, true)
	isSelected, _ := nodeaffinity.NewRequiredNodeAffinity(s.nodeSelector, s.affinity).Match(n) // A term that is not valid matches no node.
	return isSelected && !isRepelled
}
