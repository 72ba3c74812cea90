// Package install finds how nodesweep is installed in a cluster, by chart or kustomize, in any namespace.
package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// Label selects every install's objects.
const Label = "app.kubernetes.io/name=nodesweep"

// ErrNone is a cluster with no install.
var ErrNone = errors.New("nodesweep is not installed in this cluster")

// ErrUnbound comes with ErrNone where something looks like an install, and may be one whose role was labelled otherwise.
var ErrUnbound = errors.New("no ClusterRoleBinding with that label names its account")

// Install is the DaemonSet, or the CronJob.
type Install struct {
	Kind, Namespace, Name string
	Spec                  corev1.PodSpec
}

// workload has the fields of both kinds.
type workload struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Template    corev1.PodTemplateSpec
		JobTemplate struct {
			Spec struct{ Template corev1.PodTemplateSpec }
		}
	}
}

// Find does not trust the label alone, which anybody can use in a namespace of their own. It wants
// the workload whose account a ClusterRoleBinding names, or else, if those cannot be read, the only one.
func Find(ctx context.Context, r *kube.Reader) (*Install, error) {
	var bound []string
	unreadable := r.EachJSON(ctx, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", Label, func(raw json.RawMessage) error {
		var binding struct {
			Subjects []struct{ Namespace, Name string }
		}
		err := json.Unmarshal(raw, &binding)
		for _, s := range binding.Subjects {
			bound = append(bound, s.Namespace+"/"+s.Name)
		}
		return err
	})
	if unreadable != nil && kube.AsError(unreadable).Failure != kube.Forbidden {
		return nil, unreadable
	}

	none := ErrNone
	for _, kind := range [][2]string{{"DaemonSet", "/apis/apps/v1/daemonsets"}, {"CronJob", "/apis/batch/v1/cronjobs"}} {
		var found []*Install
		err := r.EachJSON(ctx, kind[1], Label, func(raw json.RawMessage) error {
			var w workload
			err := json.Unmarshal(raw, &w)
			i := &Install{Kind: kind[0], Namespace: w.Metadata.Namespace, Name: w.Metadata.Name, Spec: w.Spec.Template.Spec}
			if kind[0] == "CronJob" {
				i.Spec = w.Spec.JobTemplate.Spec.Template.Spec
			}
			switch {
			case err != nil || len(i.Spec.Containers) == 0:
			case unreadable != nil || slices.Contains(bound, i.Namespace+"/"+i.Spec.ServiceAccountName):
				found = append(found, i)
			default:
				none = fmt.Errorf("%w: %s has its label, but %w", ErrNone, i, ErrUnbound)
			}
			return err
		})
		switch {
		case err != nil:
			return nil, err
		case len(found) > 1:
			return nil, fmt.Errorf("both %s and %s look like the install; remove one", found[0], found[1])
		case len(found) == 1:
			return found[0], nil
		}
	}
	return nil, none
}

func (i *Install) String() string { return fmt.Sprintf("%s %s/%s", i.Kind, i.Namespace, i.Name) }

// Container is nodesweep's own, among any that were injected.
func Container(spec *corev1.PodSpec) *corev1.Container {
	return &spec.Containers[max(0, slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == "nodesweep" }))]
}

// ContainerOf names it in an agent's pod.
func ContainerOf(pod *corev1.Pod) kube.Container {
	return kube.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: Container(&pod.Spec).Name}
}

// Agents reads the DaemonSet's pods, for ByNode.
func (i *Install) Agents(ctx context.Context, r *kube.Reader) (map[string][]*corev1.Pod, error) {
	var pods []*corev1.Pod
	_, err := r.EachWholePod(ctx, kube.PodQuery{Namespace: i.Namespace, Labels: Label}, func(pod *corev1.Pod) { pods = append(pods, pod) })
	return i.ByNode(pods), err
}

// ByNode picks out the DaemonSet's pods, each node's newest first.
func (i *Install) ByNode(pods []*corev1.Pod) map[string][]*corev1.Pod {
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	agents := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == i.Kind && owner.Name == i.Name {
			agents[nodeOf(pod)] = append(agents[nodeOf(pod)], pod)
		}
	}
	return agents
}

// nodeOf knows the node of a DaemonSet's pod that is not scheduled yet, from its affinity.
func nodeOf(pod *corev1.Pod) string {
	if a := pod.Spec.Affinity; pod.Spec.NodeName == "" && a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				if field.Key == metav1.ObjectNameField && len(field.Values) == 1 {
					return field.Values[0]
				}
			}
		}
	}
	return pod.Spec.NodeName
}

// Selects is true if the node is meant to have an agent.
func (i *Install) Selects(node *corev1.Node) bool {
	selected, err := nodeaffinity.NewRequiredNodeAffinity(i.Spec.NodeSelector, i.Spec.Affinity).Match(node)
	return selected || err != nil
}
