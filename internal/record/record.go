// Package record is the evidence about one pod, which goes with the pod unless it is written down.
package record

import (
	"strings"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// A pod's author chooses how much it holds, so a record has bounds of its own.
const (
	maxContainers = 64
	maxName       = 253
)

// Record is one pod as it stood.
type Record struct {
	Node          string       `json:"node"`
	Namespace     string       `json:"namespace"`
	Pod           string       `json:"pod"`
	UID           string       `json:"uid"`
	BootID        string       `json:"bootID"`
	OwnerKind     string       `json:"ownerKind"`
	OwnerName     string       `json:"ownerName"`
	Phase         string       `json:"phase"`
	Cause         policy.Cause `json:"cause"`
	StatusReason  string       `json:"statusReason"`
	StatusMessage string       `json:"statusMessage"`
	FinishedAt    string       `json:"finishedAt"` // empty where nothing says
	Containers    []Container  `json:"containers"`
}

// Container is how one container ended.
type Container struct {
	Name     string `json:"name"`
	ExitCode *int32 `json:"exitCode"` // nil where the kubelet reported no end
	Reason   string `json:"reason"`
	Restarts int32  `json:"restarts"`
}

// New makes the record of a pod that was judged under the node's boot ID.
func New(pod *policy.Pod, v policy.Verdict, bootID string) Record {
	r := Record{
		Node: pod.Node, Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID, BootID: bootID,
		OwnerKind: clip(pod.Owner.Kind), OwnerName: clip(pod.OwnerName), Phase: pod.Phase, Cause: v.Cause,
		StatusReason: clip(pod.StatusReason), StatusMessage: pod.StatusMessage, Containers: []Container{},
	}
	if !v.FinishedAt.IsZero() {
		r.FinishedAt = v.FinishedAt.Format(time.RFC3339)
	}
	for _, c := range pod.Containers[:min(len(pod.Containers), maxContainers)] {
		container := Container{Name: clip(c.Name), Reason: clip(c.Reason), Restarts: c.Restarts}
		if c.Exited {
			container.ExitCode = new(c.ExitCode)
		}
		r.Containers = append(r.Containers, container)
	}
	return r
}

func clip(s string) string {
	if len(s) > maxName {
		return strings.ToValidUTF8(s[:maxName], "") + "…"
	}
	return s
}
