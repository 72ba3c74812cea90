package doctor

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// The kinds outside the core group are declared here by the few fields that the checks read:
// their real types would be linked into the agent.

type meta struct {
	Namespace, Name, UID string
	CreationTimestamp    metav1.Time
	DeletionTimestamp    *metav1.Time
	OwnerReferences      []metav1.OwnerReference
	Labels               map[string]string
	Annotations          annotations
}

// annotations drops the long values, such as kubectl's copy of the whole object.
type annotations map[string]string

func (a *annotations) UnmarshalJSON(text []byte) error {
	err := json.Unmarshal(text, (*map[string]string)(a))
	for key, value := range *a {
		if len(value) > 64 {
			(*a)[key] = "…"
		}
	}
	return err
}

// managed is true if something else made the object, and would undo a change or act on its absence.
func (m meta) managed() bool {
	marks := []string{
		"helm.sh/", "argocd.argoproj.io/", "toolkit.fluxcd.io/", "app.kubernetes.io/managed-by", "app.kubernetes.io/instance",
		"objectset.rio.cattle.io/", "kapp.k14s.io/", "config.k8s.io/owning-inventory", "configmanagement.gke.io/", policy.KeepAnnotation,
	}
	for _, keys := range []map[string]string{m.Labels, m.Annotations} {
		for key := range keys {
			if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(key, mark) }) {
				return true
			}
		}
	}
	return len(m.OwnerReferences) > 0
}

func (m meta) controller() *metav1.OwnerReference {
	return metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: m.OwnerReferences})
}

func (m meta) controlledBy(apiVersion, kind string) bool {
	owner := m.controller()
	return owner != nil && owner.APIVersion == apiVersion && owner.Kind == kind
}

type condition struct {
	Type, Status, Reason, Message string
	LastTransitionTime            metav1.Time
}

type template struct {
	Metadata struct {
		Labels      map[string]string
		Annotations annotations
	}
}

// workload is any object with a pod template, or a Namespace or a claim, of which only the metadata is read.
type workload struct {
	kind     string
	Metadata meta
	Spec     struct {
		TTLSecondsAfterFinished *int32
		Paused                  bool
		Template                template
		JobTemplate             *struct{ Spec struct{ Template template } }
	}
	Status struct {
		Conditions []condition
		StartTime  metav1.Time
	}
}

func (w *workload) template() *template {
	if w.Spec.JobTemplate != nil {
		return &w.Spec.JobTemplate.Spec.Template
	}
	return &w.Spec.Template
}

type budget struct {
	Metadata meta
	Spec     struct {
		Selector                   *metav1.LabelSelector
		UnhealthyPodEvictionPolicy string
	}
	Status struct {
		DisruptionsAllowed, CurrentHealthy, DesiredHealthy, ExpectedPods int
		Conditions                                                       []condition
	}
}

type apiService struct {
	Metadata meta
	Spec     struct {
		Service *struct{ Namespace, Name string }
	}
	Status struct{ Conditions []condition }
}

type node struct {
	policy.Node
	taints            []string // the autoscaler's own
	scaleDownDisabled bool
	agent             install.State
}

type pod struct {
	*policy.Pod
	ownerUID           string // its controller's
	labels             map[string]string
	finalizers, claims []string
	lesserOwners       []policy.Owner // those that are not its controller
	created            time.Time
	ready, broken      bool
	readyBy            time.Time // when a pod that shows no error has had its time to become Ready

	safeToEvict        string // the autoscaler's annotation
	daemon, expendable bool
	localVolumes       []string
}

// startTime is how long a pod may take to start, beside what its probes allow for.
const startTime = 5 * time.Minute

func newPod(in *corev1.Pod) *pod {
	p := &pod{
		Pod: policy.NewPod(in), labels: in.Labels, finalizers: in.Finalizers, created: in.CreationTimestamp.Time,
		safeToEvict: in.Annotations[safeToEvict], localVolumes: localVolumes(in), expendable: in.Spec.Priority != nil && *in.Spec.Priority < -10,
	}
	if owner := metav1.GetControllerOfNoCopy(in); owner != nil {
		p.ownerUID = string(owner.UID)
	}
	p.daemon = p.Owner.Kind == "DaemonSet" || in.Annotations[autoscalerPrefix+"daemonset-pod"] == "true"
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
		if c.Type == corev1.PodReady && c.LastTransitionTime.After(since) {
			since = c.LastTransitionTime.Time
		}
		p.ready = p.ready || c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && !p.Terminated()
	}
	p.readyBy = since.Add(startTime)
	for _, c := range slices.Concat(in.Spec.InitContainers, in.Spec.Containers) {
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
			if probe != nil {
				p.readyBy = p.readyBy.Add(time.Duration(probe.InitialDelaySeconds+probe.PeriodSeconds*probe.FailureThreshold) * time.Second)
			}
		}
	}
	p.broken = slices.ContainsFunc(slices.Concat(in.Status.InitContainerStatuses, in.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		w := c.State.Waiting
		return w != nil && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing"
	})
}

func (p *pod) live() bool { return !p.Terminated() && !p.Deleting }

// failing is false of a pod that is still starting.
func (p *pod) failing(now time.Time) bool {
	return p.live() && !p.ready && (p.broken || now.After(p.readyBy))
}

func ownerOf(ref *metav1.OwnerReference) policy.Owner {
	return policy.Owner{Group: schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group, Kind: ref.Kind}
}
