package doctor

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// object is what the checks ask of a workload of any kind, of a Namespace or of a claim.
type object struct {
	kind string
	metav1.ObjectMeta
	template metav1.ObjectMeta // of its pods

	// Of a kind that keeps a number of replicas. selector is nil for any other.
	replicas int
	selector *metav1.LabelSelector
	failure  string // its controller's word on why it cannot make a pod

	paused bool // of a Deployment
	// Of a Job. finishedAt is zero if it has not finished.
	finishedAt metav1.Time
	hasTTL     bool
}

func newObject(kind string, meta, template metav1.ObjectMeta) *object {
	// These two are most of an object's size.
	meta.ManagedFields = nil
	delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
	return &object{kind: kind, ObjectMeta: meta, template: template}
}

func (o *object) keeps(replicas *int32, selector *metav1.LabelSelector) {
	o.replicas = int(*cmp.Or(replicas, new(int32(1))))
	o.selector = selector
}

func ofNamespace(n *corev1.Namespace) *object {
	return newObject("Namespace", n.ObjectMeta, metav1.ObjectMeta{})
}

func ofClaim(c *corev1.PersistentVolumeClaim) *object {
	return newObject("PersistentVolumeClaim", c.ObjectMeta, metav1.ObjectMeta{})
}

func ofReplicaSet(r *appsv1.ReplicaSet) *object {
	o := newObject("ReplicaSet", r.ObjectMeta, r.Spec.Template.ObjectMeta)
	o.keeps(r.Spec.Replicas, r.Spec.Selector)
	for _, c := range r.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
			o.failure = c.Message
		}
	}
	return o
}

func ofStatefulSet(s *appsv1.StatefulSet) *object {
	o := newObject("StatefulSet", s.ObjectMeta, s.Spec.Template.ObjectMeta)
	o.keeps(s.Spec.Replicas, s.Spec.Selector)
	return o
}

func ofDaemonSet(d *appsv1.DaemonSet) *object {
	return newObject("DaemonSet", d.ObjectMeta, d.Spec.Template.ObjectMeta)
}

func ofCronJob(c *batchv1.CronJob) *object {
	return newObject("CronJob", c.ObjectMeta, c.Spec.JobTemplate.Spec.Template.ObjectMeta)
}

func ofDeployment(d *appsv1.Deployment) *object {
	o := newObject("Deployment", d.ObjectMeta, d.Spec.Template.ObjectMeta)
	o.keeps(d.Spec.Replicas, d.Spec.Selector)
	o.paused = d.Spec.Paused
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			o.failure = c.Message
		}
	}
	return o
}

func ofReplicationController(c *corev1.ReplicationController) *object {
	o := newObject("ReplicationController", c.ObjectMeta, metav1.ObjectMeta{})
	if c.Spec.Template != nil {
		o.template = c.Spec.Template.ObjectMeta
	}
	return o
}

func ofJob(j *batchv1.Job) *object {
	o := newObject("Job", j.ObjectMeta, j.Spec.Template.ObjectMeta)
	o.hasTTL = j.Spec.TTLSecondsAfterFinished != nil
	o.finishedAt = finishTime(j)
	return o
}

func finishTime(j *batchv1.Job) metav1.Time {
	for _, c := range j.Status.Conditions {
		final := c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed
		switch {
		case !final || c.Status != corev1.ConditionTrue:
			continue
		case !c.LastTransitionTime.IsZero():
			return c.LastTransitionTime
		case j.Status.StartTime != nil:
			return *j.Status.StartTime
		}
		return j.CreationTimestamp
	}
	return metav1.Time{}
}

func (o *object) key() workload.Key {
	return workload.Key{Namespace: o.Namespace, Workload: o.kind + "/" + o.Name}
}

func (o *object) controller() *metav1.OwnerReference { return metav1.GetControllerOfNoCopy(o) }

func (o *object) ofADeployment() bool {
	owner := o.controller()
	return owner != nil && owner.APIVersion == "apps/v1" && owner.Kind == "Deployment"
}

// managed is true if something else made the object, and would undo a change or act on its absence.
func managed(o metav1.Object) bool {
	return len(o.GetOwnerReferences()) > 0 || hasToolsMark(o.GetLabels()) || hasToolsMark(o.GetAnnotations())
}

func hasToolsMark(keys map[string]string) bool {
	marks := []string{
		"helm.sh/", "argocd.argoproj.io/", "toolkit.fluxcd.io/", "app.kubernetes.io/managed-by", "app.kubernetes.io/instance",
		"objectset.rio.cattle.io/", "kapp.k14s.io/", "config.k8s.io/owning-inventory", "configmanagement.gke.io/", policy.KeepAnnotation,
	}
	for key := range keys {
		if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(key, mark) }) {
			return true
		}
	}
	return false
}

func ownerOf(ref *metav1.OwnerReference) policy.Owner {
	return policy.Owner{Group: schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group, Kind: ref.Kind}
}
