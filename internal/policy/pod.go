package policy

import (
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A pod's author chooses how large it is, so what is kept of it has bounds of its own.
const (
	maxMessage = 1024
	maxName    = 512
	maxLabels  = 8 << 10
)

// Pod is what the rule needs of a pod. An agent holds thousands, so it stays small.
type Pod struct {
	Namespace, Name, UID, ResourceVersion string

	Node, Phase                 string
	StatusReason, StatusMessage string
	Owner                       Owner // zero without a controller
	OwnerName                   string
	MinAge                      time.Duration // that its annotation asks for
	Seen                        Seen
	Deleting, Mirror, OptedOut  bool
	endLost                     bool // a container ended, and nothing says when
	tooManyLabels               bool // so none is kept

	labels     flatLabels
	disruption Cause // what a true DisruptionTarget condition says
	// Unix seconds. All are kept, since which are credible depends on when the rule is asked.
	created, marked, lastStart int64
	ends, statusWrites         []int64
}

// Seen is what the one who asks knows of a terminated pod by its own clocks. It can only make the pod look younger.
type Seen struct {
	// The pod did not end before Running, nor after Ended. They are by the server's clock as that reads now.
	Running, Ended time.Time
	// Lead is how far the server's clock is ahead of the asker's, or has jumped ahead of its stopwatch.
	Lead time.Duration
}

// Terminated is true only of the two phases that a pod never leaves.
func (p *Pod) Terminated() bool {
	return p.Phase == string(corev1.PodSucceeded) || p.Phase == string(corev1.PodFailed)
}

// NewPod shrinks a pod.
func NewPod(in *corev1.Pod) *Pod {
	_, mirror := in.Annotations[corev1.MirrorPodAnnotationKey]
	minAge, readable := askedAge(in.Annotations)
	p := &Pod{
		Namespace:       shared(in.Namespace),
		Name:            in.Name,
		UID:             string(in.UID),
		ResourceVersion: in.ResourceVersion,
		Node:            shared(in.Spec.NodeName),
		Phase:           shared(string(in.Status.Phase)),
		MinAge:          minAge,
		Deleting:        in.DeletionTimestamp != nil,
		Mirror:          mirror,
		OptedOut:        keeps(in.Annotations) || !readable,
	}
	p.readLabels(in.Labels)
	p.readOwners(in.OwnerReferences)
	if !p.Terminated() {
		return p
	}

	p.created = in.CreationTimestamp.Unix()
	p.readStatus(&in.Status)
	for _, write := range in.ManagedFields {
		if write.Subresource == "status" && write.Time != nil {
			p.statusWrites = append(p.statusWrites, write.Time.Unix())
		}
	}
	return p
}

func (p *Pod) readLabels(in labels.Set) {
	text := in.String()
	p.tooManyLabels = len(text) > maxLabels
	if !p.tooManyLabels {
		p.labels = flatLabels(shared(text))
	}
}

// Labels are in their small form. They are not whole if the pod has too many.
func (p *Pod) Labels() (_ labels.Labels, whole bool) { return p.labels, !p.tooManyLabels }

func (p *Pod) readOwners(refs []metav1.OwnerReference) {
	for _, ref := range refs {
		group, _, hasGroup := strings.Cut(ref.APIVersion, "/")
		if !hasGroup {
			group = ""
		}
		if group == "" && ref.Kind == "Node" {
			p.Mirror = true
		}
		isController := ref.Controller != nil && *ref.Controller
		// The server allows one controller. Should a file show more, a Job among them protects the pod.
		if isController && p.Owner != Job() {
			p.Owner = Owner{Short(group), Short(ref.Kind)}
			p.OwnerName = Short(ref.Name)
		}
	}
}

func (p *Pod) readStatus(status *corev1.PodStatus) {
	p.StatusReason = Short(status.Reason)
	p.StatusMessage = shared(clip(status.Message, maxMessage))

	for _, c := range status.Conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse:
			p.ends = append(p.ends, c.LastTransitionTime.Unix())
		case c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue:
			p.ends = append(p.ends, c.LastTransitionTime.Unix())
			p.disruption = disruptionCause(c.Message)
			p.marked = c.LastTransitionTime.Unix()
		}
	}
	p.readEnds(status.InitContainerStatuses)
	p.readEnds(status.ContainerStatuses)
	p.readEnds(status.EphemeralContainerStatuses)
}

func (p *Pod) readEnds(containers []corev1.ContainerStatus) {
	for i := range containers {
		p.lastStart = max(p.lastStart, startOf(containers[i].State), startOf(containers[i].LastTerminationState))
		end := containers[i].State.Terminated
		if end == nil {
			continue
		}
		p.ends = append(p.ends, end.FinishedAt.Unix())
		if end.FinishedAt.IsZero() {
			p.endLost = true
		}
	}
}

func startOf(state corev1.ContainerState) int64 {
	switch {
	case state.Terminated != nil:
		return state.Terminated.StartedAt.Unix()
	case state.Running != nil:
		return state.Running.StartedAt.Unix()
	}
	return 0
}

// Short is a name or a reason as it is kept: bounded, and valid UTF-8, which a metric's label must be.
func Short(s string) string { return shared(clip(s, maxName)) }

func clip(s string, most int) string {
	if len(s) > most {
		s = s[:most] + "…"
	}
	return strings.ToValidUTF8(s, "")
}

// shared lets the pods of one flood hold one copy of the strings that they have in common.
func shared(s string) string { return unique.Make(s).Value() }

// flatLabels is "key=value,key=value": a map a pod would outweigh all the rest.
type flatLabels string

func (l flatLabels) Lookup(key string) (string, bool) {
	for pair := range strings.SplitSeq(string(l), ",") {
		k, value, ok := strings.Cut(pair, "=")
		if ok && k == key {
			return value, true
		}
	}
	return "", false
}

func (l flatLabels) Has(key string) bool {
	_, ok := l.Lookup(key)
	return ok
}

func (l flatLabels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}
