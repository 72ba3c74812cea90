// Package record is the evidence about one pod, which goes with the pod unless it is written down.
// The log and the journal write it, and history reads it back from either.
package record

import (
	"slices"
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// A pod's author chooses how much it holds, so a record has bounds of its own.
const (
	maxContainers = 64
	maxName       = 512
)

// Record is one pod as it stood.
type Record struct {
	Node          string       `json:"node"`
	Namespace     string       `json:"namespace"`
	Pod           string       `json:"pod"`
	UID           string       `json:"uid"`
	BootID        string       `json:"bootID"`
	Seen          Seen         `json:"seen"`
	Workload      string       `json:"workload"`
	OwnerKind     string       `json:"ownerKind"`
	OwnerName     string       `json:"ownerName"`
	Phase         string       `json:"phase"`
	Cause         policy.Cause `json:"cause"`
	Outcome       Outcome      `json:"outcome"`
	StatusReason  string       `json:"statusReason"`
	StatusMessage string       `json:"statusMessage"`
	FinishedAt    string       `json:"finishedAt"` // empty where nothing says
	Containers    []Container  `json:"containers"`

	// An Event needs these to name the owner.
	OwnerUID        string `json:"-"`
	OwnerAPIVersion string `json:"-"`
}

// Container is how one container ended.
type Container struct {
	Name      string   `json:"name"`
	Image     string   `json:"image"`
	ExitCode  *int32   `json:"exitCode"` // nil where the kubelet reported no end
	Reason    string   `json:"reason"`
	Restarts  int32    `json:"restarts"`
	Message   string   `json:"message,omitempty"`
	LastLines []string `json:"lastLines,omitempty"` // in the journal only
}

// Seen places a pod's end among its node's reboots. It rests on what the agent saw, since a node's
// clock is often wrong at boot and the kubelet rewrites finish times after one.
type Seen string

// The three places.
const (
	NodeDown Seen = "node-down" // it belongs to the node's next return to Ready
	NodeBack Seen = "node-back" // it belongs to the reboot that began this boot
	NodeUp   Seen = "node-up"   // it ended between reboots
)

// New makes the record of a pod. It was watched if the agent saw it end under the node's present boot ID.
func New(pod *policy.Pod, v policy.Verdict, node policy.Node, watched bool) Record {
	r := Record{
		Node: pod.Node, Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID, BootID: node.BootID, Seen: seen(v, node, watched),
		Workload: clip(pod.Workload()), OwnerKind: clip(pod.Owner.Kind), OwnerName: clip(pod.OwnerName),
		OwnerUID: clip(pod.OwnerUID), OwnerAPIVersion: clip(pod.OwnerAPIVersion),
		Phase: pod.Phase, Cause: v.Cause, Outcome: OutcomeOf(pod), StatusReason: clip(pod.StatusReason), StatusMessage: pod.StatusMessage,
	}
	if !v.FinishedAt.IsZero() {
		r.FinishedAt = v.FinishedAt.Format(time.RFC3339)
	}
	containers := pod.Containers
	if len(containers) > maxContainers {
		containers = slices.Clone(containers)
		slices.SortStableFunc(containers, func(a, b policy.Container) int { return rank(a) - rank(b) })
		containers = containers[:maxContainers]
	}
	r.Containers = make([]Container, len(containers))
	for i, c := range containers {
		r.Containers[i] = Container{Name: clip(c.Name), Image: clip(c.Image), Reason: clip(c.Reason), Restarts: c.Restarts, Message: c.Message}
		if c.Exited {
			r.Containers[i].ExitCode = new(c.ExitCode)
		}
	}
	return r
}

func seen(v policy.Verdict, node policy.Node, watched bool) Seen {
	sinceReady := v.FinishedAt.After(node.SettleFrom)
	switch {
	// News of a pod's end can outrun that of its node's shutdown.
	case !node.Ready || v.Cause == policy.Shutdown && watched && sinceReady:
		return NodeDown
	case v.Cause == policy.Shutdown || v.Cause == policy.Unmarked || v.Cause == policy.Rejected && !sinceReady:
		return NodeBack
	}
	return NodeUp
}

// DropMessages leaves out what the application wrote.
func (r *Record) DropMessages() {
	for i := range r.Containers {
		r.Containers[i].Message = ""
	}
}

// clip also makes the text valid UTF-8, which a metric's label must be.
func clip(s string) string {
	if len(s) > maxName {
		s = s[:maxName] + "…"
	}
	return strings.ToValidUTF8(s, "")
}
