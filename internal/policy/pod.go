package policy

import (
	"math"
	"strings"
	"time"
	"unique"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	// maxMessage bounds what a status or termination message can cost in memory and in the log.
	maxMessage = 1024
	// MaxSpecContainers is how many of a spec's app containers, and of its init containers, are looked at.
	MaxSpecContainers = 256
)

// Pod is what the rule and the record need of a pod. An agent holds thousands, so it stays small.
type Pod struct {
	Namespace, Name, UID, ResourceVersion string

	Node, Phase                 string
	StatusReason, StatusMessage string
	Owner                       Owner // zero without a controller
	OwnerName                   string
	OwnerUID, OwnerAPIVersion   string
	Containers                  []Container
	MinAge                      time.Duration // that its annotation asks for
	SeenRunning                 time.Time     // the pod did not end before this, whatever its node's clock says
	Deleting, Mirror, OptedOut  bool
	endLost                     bool  // a container ended, and nothing says when
	deploymentName              uint8 // how much of OwnerName is a Deployment's name, if any

	labels     flatLabels
	disruption Cause // what a true DisruptionTarget condition says
	// Unix seconds. All are kept, since which are credible depends on when the rule is asked.
	created            int64
	ends, statusWrites []int64
}

// Workload is what an operator calls the pod's owner: Deployment/web, or else Kind/name.
func (p *Pod) Workload() string {
	switch {
	case p.deploymentName > 0:
		return "Deployment/" + p.OwnerName[:p.deploymentName]
	case p.Owner == Owner{}:
		return ""
	}
	return p.Owner.Kind + "/" + p.OwnerName
}

// Terminated is true only of the two phases that a pod never leaves.
func (p *Pod) Terminated() bool {
	return p.Phase == string(corev1.PodSucceeded) || p.Phase == string(corev1.PodFailed)
}

// Size is roughly the bytes that the pod holds, counting shared strings as its own.
func (p *Pod) Size() int {
	size := int(unsafe.Sizeof(*p)) + 8*(cap(p.ends)+cap(p.statusWrites)) + cap(p.Containers)*int(unsafe.Sizeof(Container{})) +
		len(p.Name) + len(p.UID) + len(p.ResourceVersion) + len(p.StatusReason) + len(p.StatusMessage) +
		len(p.Owner.Group) + len(p.Owner.Kind) + len(p.OwnerName) + len(p.OwnerUID) + len(p.OwnerAPIVersion) + len(p.labels)
	for _, c := range p.Containers {
		size += len(c.Name) + len(c.Image) + len(c.Reason) + len(c.Message)
	}
	return size
}

// NewPod shrinks a pod.
func NewPod(in *corev1.Pod) *Pod {
	_, mirror := in.Annotations[corev1.MirrorPodAnnotationKey]
	minAge, readable := askedAge(in.Annotations)
	p := &Pod{
		Namespace: shared(in.Namespace), Name: in.Name, UID: string(in.UID), ResourceVersion: in.ResourceVersion,
		Node: shared(in.Spec.NodeName), Phase: shared(string(in.Status.Phase)),
		Deleting: in.DeletionTimestamp != nil, Mirror: mirror, OptedOut: keeps(in.Annotations) || !readable, MinAge: minAge,
	}
	p.readOwners(in.OwnerReferences)
	// A Deployment names each ReplicaSet after itself and the hash that it labels the pods with.
	if name, ok := strings.CutSuffix(p.OwnerName, "-"+in.Labels["pod-template-hash"]); ok && p.Owner == ReplicaSet() && len(name) <= math.MaxUint8 {
		p.deploymentName = uint8(len(name))
	}
	if !p.Terminated() {
		return p
	}

	p.labels = flatLabels(shared(labels.Set(in.Labels).String()))
	p.created = in.CreationTimestamp.Unix()
	p.readStatus(&in.Status)
	p.readContainers(in)
	for _, write := range in.ManagedFields {
		if write.Subresource == "status" && write.Time != nil {
			p.statusWrites = append(p.statusWrites, write.Time.Unix())
		}
	}
	return p
}

func (p *Pod) readOwners(refs []metav1.OwnerReference) {
	for _, ref := range refs {
		group, _, hasGroup := strings.Cut(ref.APIVersion, "/")
		if !hasGroup {
			group = ""
		}
		if group == "" && ref.Kind == "Node" {
			p.Mirror = true
		}
		// The server allows one controller. Should a file show more, a Job among them protects the pod.
		if ref.Controller != nil && *ref.Controller && p.Owner != Job() {
			p.Owner, p.OwnerName = NewOwner(shared(group), shared(ref.Kind)), shared(ref.Name)
			p.OwnerUID, p.OwnerAPIVersion = shared(string(ref.UID)), shared(ref.APIVersion)
		}
	}
}

func (p *Pod) readStatus(status *corev1.PodStatus) {
	message := status.Message
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "…"
	}
	p.StatusReason, p.StatusMessage = shared(status.Reason), shared(message)

	for _, c := range status.Conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse:
			p.ends = append(p.ends, c.LastTransitionTime.Unix())
		case c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue:
			p.ends = append(p.ends, c.LastTransitionTime.Unix())
			p.disruption = disruptionCause(c.Message)
		}
	}
}

// shared lets the pods of one flood hold one copy of the strings that they have in common.
func shared(s string) string { return unique.Make(s).Value() }

// flatLabels is "key=value,key=value": a map a pod would outweigh all the rest.
type flatLabels string

func (l flatLabels) Lookup(key string) (string, bool) {
	for pair := range strings.SplitSeq(string(l), ",") {
		if k, value, ok := strings.Cut(pair, "="); ok && k == key {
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
