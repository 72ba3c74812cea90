package nodewatch

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// This file has the small forms of a pod. The agent's notes store them as they are, so their JSON is a stored format.
// Their times are Unix seconds, by the node's clock unless they say otherwise, and 0 where nothing says.

// Pod is what the rule reads of a pod, and what the history does. A Pod that has been shared never changes.
type Pod struct {
	policy.Pod
	State State

	sightings sightings
}

// Identity names a pod and its controller.
type Identity struct {
	Namespace       string `json:"namespace"`
	Pod             string `json:"pod"`
	UID             string `json:"uid"`
	Workload        string `json:"workload"`
	OwnerKind       string `json:"ownerKind"`
	OwnerName       string `json:"ownerName"`
	OwnerUID        string `json:"ownerUID,omitempty"`
	OwnerAPIVersion string `json:"ownerAPIVersion,omitempty"`
	// isMirror is never stored, since a static pod's mirror gets no notes.
	isMirror bool
}

// Subject is the pod's workload. A bare pod is its own, and so is a static pod, since no other pod of its Node stands in for it.
func (i *Identity) Subject() string {
	if i.Workload == "" || i.IsStatic() {
		return "Pod/" + i.Pod
	}
	return i.Workload
}

// IsStatic is true of a static pod's mirror. A record of an early format shows that only by its owner.
func (i *Identity) IsStatic() bool {
	isOfTheCore := i.OwnerAPIVersion == "" || i.OwnerAPIVersion == "v1"
	return i.isMirror || (i.OwnerKind == "Node" && isOfTheCore)
}

// OfNode is true of a DaemonSet's pod and of a static pod. No pod on another node can stand in for it, and a drain leaves it.
func (i *Identity) OfNode() bool { return i.OwnerKind == "DaemonSet" || i.IsStatic() }

// OfJob is true of a batch Job's pod, and false for any other API's kind of that name. Older records have no API version.
func (i *Identity) OfJob() bool {
	isOfBatch := i.OwnerAPIVersion == "" || strings.HasPrefix(i.OwnerAPIVersion, "batch/")
	return i.OwnerKind == "Job" && isOfBatch
}

// State is what one version of a pod says of how it has run.
type State struct {
	Identity
	CreatedAt int64  `json:"createdAt,omitempty"` // by the server's clock
	Grace     *int64 `json:"grace,omitempty"`
	Critical  bool   `json:"critical,omitempty"`
	RunsOnce  bool   `json:"runsOnce,omitempty"` // Its containers are not started again after a clean exit.
	IsAgent   bool   `json:"isAgent,omitempty"`  // It is one of nodesweep's own.
	Deleting  bool   `json:"deleting,omitempty"`
	// Ready is its condition, which can be stale, and ReadySince when that last changed.
	Ready      bool  `json:"ready,omitempty"`
	ReadySince int64 `json:"readySince,omitempty"`

	Phase   corev1.PodPhase `json:"phase"`
	Reason  string          `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
	// Cause is what a terminated pod's status says ended it, if it says.
	Cause      policy.Cause `json:"cause,omitempty"`
	AdmittedAt int64        `json:"admittedAt,omitempty"` // when the kubelet first took or refused it
	RefusedAt  int64        `json:"refusedAt,omitempty"`  // by the server's clock
	// DeletedAt is when its deletion began, by the server's clock, and DeletionGrace the seconds that this gave it. The kubelet's own delete overwrites both.
	DeletedAt     int64 `json:"deletedAt,omitempty"`
	DeletionGrace int64 `json:"deletionGrace,omitempty"`
	// Mark is the reason of its DisruptionTarget condition. MarkedAt is that condition's time, if a shutdown ended the pod.
	Mark     string `json:"mark,omitempty"`
	MarkedAt int64  `json:"markedAt,omitempty"`

	Containers []Container `json:"containers,omitempty"`
}

// Container joins what a pod's spec and its status say of a container.
type Container struct {
	Name     string `json:"name"`
	Image    string `json:"image,omitempty"`
	Waiting  string `json:"waiting,omitempty"` // the reason
	Now      *Run   `json:"now,omitempty"`
	Last     *Run   `json:"last,omitempty"`
	Restarts int32  `json:"restarts,omitempty"`
	Role     Role   `json:"role,omitempty"`
	PreStop  bool   `json:"preStop,omitempty"`
}

// Role is a container's.
type Role uint8

// The roles.
const (
	App Role = iota
	Init
	Sidecar
	Ephemeral
)

// Run is one run of a container.
type Run struct {
	Start   int64  `json:"start,omitempty"`
	End     int64  `json:"end,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"` // the end of its termination message
	Code    int32  `json:"code,omitempty"`
	Ended   bool   `json:"ended,omitempty"`
}

// StatusUnknown is the reason of the exit code 137 that the kubelet makes up for a container that never ran, or that it lost.
const StatusUnknown = "ContainerStatusUnknown"

// MadeUp is true of such an end. The run may be nil.
func (r *Run) MadeUp() bool { return r != nil && r.Reason == StatusUnknown }

// HasEnd is true if the runtime reported one. The run may be nil.
func (r *Run) HasEnd() bool { return r != nil && r.Ended && !r.MadeUp() }

// Lost is true of the end that the runtime reports for a container which it finds gone after a boot. It is dated from that boot.
func (r *Run) Lost() bool { return r.HasEnd() && r.Code == 255 && r.Reason == "Unknown" }

// Terminated is true of the two phases that a pod never leaves.
func (s *State) Terminated() bool {
	return s.Phase == corev1.PodSucceeded || s.Phase == corev1.PodFailed
}

// IsReady is false once the pod is being deleted or a process of it has ended, whatever its condition still says.
func (s *State) IsReady() bool {
	hasStopped := func(c Container) bool {
		hasEnded := c.Now != nil && c.Now.Ended
		return c.Role == App && (c.Waiting != "" || hasEnded)
	}
	live := !s.Deleting && !s.Terminated()
	return s.Ready && live && !slices.ContainsFunc(s.Containers, hasStopped)
}

// ReadyFrom is when it became Ready, or 0 if it is not. After a crash the condition can keep its time from the boot before.
func (s *State) ReadyFrom() int64 {
	if !s.IsReady() {
		return 0
	}
	return max(s.ReadySince, s.LastStart())
}

// LastStart is when the last of its app containers to start did so, or 0.
func (s *State) LastStart() (last int64) {
	for _, c := range s.Containers {
		if c.Role == App && c.Now != nil {
			last = max(last, c.Now.Start)
		}
	}
	return last
}

// CanBeDown is false of the pods that go down with their node by design, and so have no outage.
func (s *State) CanBeDown() bool {
	return s.OwnerKind != "" && !s.OfNode() && !s.RunsOnce
}

// Ends counts the containers whose end is reported. A busy kubelet can report the pod's end before theirs.
func (s *State) Ends() (n int) {
	for i := range s.Containers {
		if s.Containers[i].Now.HasEnd() {
			n++
		}
	}
	return n
}

// Times are all that it has by the node's clock. Some may be 0.
func (s *State) Times() []int64 {
	times := []int64{s.AdmittedAt, s.ReadySince, s.MarkedAt}
	for _, c := range s.Containers {
		for _, r := range []*Run{c.Now, c.Last} {
			if r != nil {
				times = append(times, r.Start, r.End)
			}
		}
	}
	return times
}
