package doctor

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// startTime is how long a pod may take to start, beside what its probes allow for.
	startTime = 5 * time.Minute
	// Pods below expendablePriority hold no node against the autoscaler.
	expendablePriority = -10
)

// pod is what the checks ask of one. A cluster's pods are all held at once.
type pod struct {
	*policy.Pod
	ownerUID           string // its controller's
	labels             map[string]string
	finalizers, claims []string
	lesserOwners       []policy.Owner // those that are not its controller
	created, started   time.Time
	idleSince          time.Time // when all of its containers had ended, while it is Running
	goneBy             time.Time // the end of its deletion's grace period, or zero
	ready, broken      bool
	readyBy            time.Time // when a pod that shows no error has had its time to become Ready

	safeToEvict        string // the autoscaler's annotation
	doNotDisrupt       string // Karpenter's
	daemon, expendable bool
	localVolumes       []string
}

func newPod(in *corev1.Pod) *pod {
	p := &pod{
		Pod:          policy.NewPod(in),
		labels:       in.Labels,
		finalizers:   in.Finalizers,
		created:      in.CreationTimestamp.Time,
		started:      cmp.Or(in.Status.StartTime, &in.CreationTimestamp).Time,
		idleSince:    idleSince(in),
		doNotDisrupt: in.Annotations[doNotDisrupt],
		safeToEvict:  in.Annotations[safeToEvict],
		localVolumes: localVolumes(in),
		expendable:   in.Spec.Priority != nil && *in.Spec.Priority < expendablePriority,
	}
	if in.DeletionTimestamp != nil {
		p.goneBy = in.DeletionTimestamp.Time
	}
	p.daemon = p.Owner.Kind == "DaemonSet" || in.Annotations[autoscalerPrefix+"daemonset-pod"] == "true"
	if owner := metav1.GetControllerOfNoCopy(in); owner != nil {
		p.ownerUID = string(owner.UID)
	}
	for _, ref := range in.OwnerReferences {
		if ref.Controller == nil || !*ref.Controller {
			p.lesserOwners = append(p.lesserOwners, ownerOf(&ref))
		}
	}
	for _, v := range in.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			p.claims = append(p.claims, v.PersistentVolumeClaim.ClaimName)
		}
	}
	p.readHealth(in)
	return p
}

func (p *pod) readHealth(in *corev1.Pod) {
	since := p.created
	for _, c := range in.Status.Conditions {
		if c.Type != corev1.PodReady {
			continue
		}
		p.ready = c.Status == corev1.ConditionTrue && !p.Terminated()
		if c.LastTransitionTime.After(since) {
			since = c.LastTransitionTime.Time
		}
	}
	p.readyBy = since.Add(startTime)
	for _, c := range slices.Concat(in.Spec.InitContainers, in.Spec.Containers) {
		p.readyBy = p.readyBy.Add(patienceOf(c.StartupProbe) + patienceOf(c.ReadinessProbe))
	}
	for _, c := range slices.Concat(in.Status.InitContainerStatuses, in.Status.ContainerStatuses) {
		if nodewatch.CannotStart(c.State.Waiting) {
			p.broken = true
		}
	}
}

func patienceOf(probe *corev1.Probe) time.Duration {
	if probe == nil {
		return 0
	}
	return time.Duration(probe.InitialDelaySeconds+probe.PeriodSeconds*probe.FailureThreshold) * time.Second
}

func (p *pod) live() bool { return !p.Terminated() && !p.Deleting }

// failing is false of a pod that is still starting.
func (p *pod) failing(now time.Time) bool {
	if !p.live() || p.ready {
		return false
	}
	return p.broken || now.After(p.readyBy)
}
