package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// The kinds outside the core group are declared here by the few fields that the checks read:
// their real types would be linked into the agent.

type meta struct {
	Namespace, Name, UID string
	DeletionTimestamp    *metav1.Time
	OwnerReferences      []metav1.OwnerReference
	Annotations          struct {
		Revision string `json:"deployment.kubernetes.io/revision"`
	}
}

func (m meta) controller() *metav1.OwnerReference {
	return metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: m.OwnerReferences})
}

func (m meta) controlledBy(apiVersion, kind string) bool {
	owner := m.controller()
	return owner != nil && owner.APIVersion == apiVersion && owner.Kind == kind
}

type condition struct{ Type, Status, Reason, Message string }

// workload is a ReplicaSet, a Deployment or a Job.
type workload struct {
	Metadata meta
	Spec     struct{ TTLSecondsAfterFinished *int32 }
	Status   struct{ Conditions []condition }
}

type budget struct {
	Metadata meta
	Spec     struct{ Selector *metav1.LabelSelector }
	Status   struct{ DisruptionsAllowed, CurrentHealthy int }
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
}

type pod struct {
	*policy.Pod
	ownerUID      string
	labels        map[string]string
	finalizers    []string
	ready, broken bool
	created       metav1.Time

	safeToEvict  string // the autoscaler's annotation
	daemon       bool
	localVolumes []string
}

func newPod(in *corev1.Pod) *pod {
	p := &pod{
		Pod: policy.NewPod(in), labels: in.Labels, finalizers: in.Finalizers, created: in.CreationTimestamp,
		safeToEvict: in.Annotations[safeToEvict], localVolumes: localVolumes(in),
	}
	if owner := metav1.GetControllerOfNoCopy(in); owner != nil {
		p.ownerUID = string(owner.UID)
	}
	p.daemon = p.Owner.Kind == "DaemonSet" || in.Annotations[autoscalerPrefix+"daemonset-pod"] == "true"
	p.ready = !p.Terminated() && slices.ContainsFunc(in.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	p.broken = slices.ContainsFunc(slices.Concat(in.Status.InitContainerStatuses, in.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		w := c.State.Waiting
		return c.RestartCount > 0 || w != nil && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing"
	})
	return p
}
