// Package install finds how nodesweep is installed in a cluster, by chart or kustomize, in any namespace.
package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// Label selects every install's objects.
const Label = nodewatch.NameLabel + "=" + nodewatch.OurName

// ErrNone is a cluster with no install.
var ErrNone = errors.New("nodesweep is not installed in this cluster")

// ErrUnbound comes with ErrNone where something looks like an install, and no labelled role is bound to it. It may be a real install whose role has other labels.
var ErrUnbound = errors.New("no ClusterRoleBinding with that label names its account")

// Install is the DaemonSet, or the CronJob.
type Install struct {
	Kind, Namespace, Name string
	Spec                  corev1.PodSpec
	// Rollout says how far an upgrade of the DaemonSet has come. It is empty if none is under way.
	Rollout string

	replicaFailure string // the message of that condition
}

// Find does not trust the label alone, which anybody can use in a namespace of their own. It wants
// the workload whose account a ClusterRoleBinding names, or else, if those cannot be read, the only one.
func Find(ctx context.Context, r *kube.Reader) (*Install, error) {
	bound, err := boundAccounts(ctx, r)
	if err != nil && !kube.Is(err, kube.Forbidden) {
		return nil, err
	}
	bindingsRead := err == nil

	none := ErrNone
	for _, labelled := range []func(context.Context, *kube.Reader) ([]*Install, error){daemonSets, cronJobs} {
		candidates, err := labelled(ctx, r)
		if err != nil {
			return nil, err
		}
		var found []*Install
		for _, i := range candidates {
			if bindingsRead && !bound[account{i.Namespace, i.Spec.ServiceAccountName}] {
				none = fmt.Errorf("%w: %s has its label, but %w", ErrNone, i, ErrUnbound)
				continue
			}
			found = append(found, i)
		}
		if len(found) > 1 {
			return nil, fmt.Errorf("both %s and %s look like the install; remove one", found[0], found[1])
		}
		if len(found) == 1 {
			return found[0], nil
		}
	}
	return nil, none
}

type account struct{ namespace, name string }

func boundAccounts(ctx context.Context, r *kube.Reader) (map[account]bool, error) {
	bound := map[account]bool{}
	err := kube.Each(ctx, r, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", Label, func(b *rbacv1.ClusterRoleBinding) {
		for _, subject := range b.Subjects {
			bound[account{subject.Namespace, subject.Name}] = true
		}
	})
	return bound, err
}

func daemonSets(ctx context.Context, r *kube.Reader) (found []*Install, _ error) {
	err := kube.Each(ctx, r, "/apis/apps/v1/daemonsets", Label, func(d *appsv1.DaemonSet) {
		in := &Install{Kind: "DaemonSet", Namespace: d.Namespace, Name: d.Name, Spec: d.Spec.Template.Spec, Rollout: rolloutOf(d)}
		for _, c := range d.Status.Conditions {
			if c.Type == "ReplicaFailure" && c.Status == corev1.ConditionTrue {
				in.replicaFailure = c.Message
			}
		}
		found = append(found, in)
	})
	return found, err
}

func rolloutOf(d *appsv1.DaemonSet) string {
	status := d.Status
	upgradeUnseen := d.Generation > max(1, status.ObservedGeneration)
	switch {
	case upgradeUnseen:
		return "its controller has yet to see the change"
	case status.UpdatedNumberScheduled < status.DesiredNumberScheduled:
		return fmt.Sprintf("%d of %d agents are up to date", status.UpdatedNumberScheduled, status.DesiredNumberScheduled)
	case status.NumberAvailable < status.DesiredNumberScheduled:
		return fmt.Sprintf("%d of %d agents are available", status.NumberAvailable, status.DesiredNumberScheduled)
	}
	return ""
}

func cronJobs(ctx context.Context, r *kube.Reader) (found []*Install, _ error) {
	err := kube.Each(ctx, r, "/apis/batch/v1/cronjobs", Label, func(c *batchv1.CronJob) {
		found = append(found, &Install{Kind: "CronJob", Namespace: c.Namespace, Name: c.Name, Spec: c.Spec.JobTemplate.Spec.Template.Spec})
	})
	return found, err
}

// HasAgents is false of a CronJob, and of no install.
func (i *Install) HasAgents() bool { return i != nil && i.Kind == "DaemonSet" }

func (i *Install) String() string { return fmt.Sprintf("%s %s/%s", i.Kind, i.Namespace, i.Name) }

// Container is nodesweep's own, among any that were injected.
func Container(spec *corev1.PodSpec) *corev1.Container {
	for i := range spec.Containers {
		if spec.Containers[i].Name == "nodesweep" {
			return &spec.Containers[i]
		}
	}
	return &spec.Containers[0]
}

// ContainerOf names it in an agent's pod.
func ContainerOf(pod *corev1.Pod) kube.Container {
	return kube.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: Container(&pod.Spec).Name}
}

// Agents reads the DaemonSet's pods, for ByNode.
func (i *Install) Agents(ctx context.Context, r *kube.Reader) (map[string][]*corev1.Pod, error) {
	var pods []*corev1.Pod
	_, err := r.EachPod(ctx, kube.PodQuery{Namespace: i.Namespace, Labels: Label}, func(pod *corev1.Pod) { pods = append(pods, pod) })
	return i.ByNode(pods), err
}

// ByNode picks out the DaemonSet's pods, each node's newest first.
func (i *Install) ByNode(pods []*corev1.Pod) map[string][]*corev1.Pod {
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	agents := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner != nil && owner.Kind == i.Kind && owner.Name == i.Name {
			node := nodeOf(pod)
			agents[node] = append(agents[node], pod)
		}
	}
	return agents
}

// nodeOf knows the node of a DaemonSet's pod that is not scheduled yet, from its affinity.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil {
		return pod.Spec.NodeName
	}
	required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return ""
	}
	for _, term := range required.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// Selects is true if the node is meant to have an agent.
func (i *Install) Selects(node *corev1.Node) bool {
	selected, err := nodeaffinity.NewRequiredNodeAffinity(i.Spec.NodeSelector, i.Spec.Affinity).Match(node)
	return selected || err != nil
}
