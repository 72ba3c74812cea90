package telemetry

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	// maxNamed workloads fit in an Event on the Node.
	maxNamed = 8
	// lastEventTime fits between the end of the last delete and the promised exit.
	lastEventTime = 300 * time.Millisecond
)

// EventServer takes Events.
type EventServer interface {
	CreateEvent(context.Context, *corev1.Event) error
	Now() time.Time
}

// Events posts one node's. They never hold text that an application wrote.
type Events struct {
	Server EventServer
	Node   string
	Log    *zap.Logger
}

// post makes one attempt. It is true if the server has an Event of that name already.
func (e *Events) post(ctx context.Context, event *corev1.Event) (repeat bool) {
	now := metav1.NewTime(e.Server.Now())
	event.Source = corev1.EventSource{Component: "nodesweep", Host: e.Node}
	event.FirstTimestamp = now
	event.LastTimestamp = now
	event.Count = 1
	event.Message = printable.String(event.Message)
	err := e.Server.CreateEvent(ctx, event)
	if err == nil {
		return false
	}
	failure := kube.AsError(err)
	if failure.Failure == kube.Conflict {
		return true
	}
	e.Log.Warn("event not posted", zap.Error(err), zap.String("remedy", failure.Remedy()))
	return false
}

// uncleanShutdown is the warning to one owner of its pods. Its name is the same whichever agent makes it, so the server refuses a second.
func uncleanShutdown(first *record.Pod, more int, occasion string) *corev1.Event {
	how := "shut down"
	if first.Drained {
		how = "was drained"
	}
	message := fmt.Sprintf("Pod %s did not stop cleanly when node %s %s: %s", first.Pod, first.Node, how, first.Outcome)
	if culprit := first.Culprit(); culprit.ExitCode != nil {
		message += fmt.Sprintf(", container %s, exit code %d", culprit.Name, *culprit.ExitCode)
	}
	if more > 0 {
		message += fmt.Sprintf(". Nor did %s of this owner", printable.Count(more, "more pod"))
	}

	owner := ownerOf(first)
	id := record.IDOf(fmt.Sprintf("%s %s %s", first.Node, occasion, owner.UID))
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: first.Namespace, Name: fmt.Sprintf("nodesweep-%x", id)},
		InvolvedObject: owner,
		Type:           corev1.EventTypeWarning,
		Reason:         "UncleanShutdown",
		Message:        message,
	}
}

// ownerOf is the pod's controller, or the pod itself if it has none.
func ownerOf(r *record.Pod) corev1.ObjectReference {
	if r.OwnerKind == "" {
		return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: r.Namespace, Name: r.Pod, UID: types.UID(r.UID)}
	}
	return corev1.ObjectReference{APIVersion: r.OwnerAPIVersion, Kind: r.OwnerKind, Namespace: r.Namespace, Name: r.OwnerName, UID: types.UID(r.OwnerUID)}
}

// sweptPods is the Event on the Node.
func sweptPods(node string, swept int, unclean map[uncleanWorkload]bool) *corev1.Event {
	var names []string
	for w := range unclean {
		names = append(names, fmt.Sprintf("%s/%.100s (%s)", w.namespace, w.workload, w.outcome))
	}
	slices.Sort(names)
	if len(names) > maxNamed {
		names = append(names[:maxNamed], "and more")
	}
	message := fmt.Sprintf("Deleted %s; the nodesweep log on this node lists each", printable.Count(swept, "terminated pod"))
	if len(names) > 0 {
		message += ". Unclean: " + strings.Join(names, ", ")
	}
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "nodesweep-"},
		// The kubelet gives the name as the UID too, and kubectl describe looks for that.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node, UID: types.UID(node)},
		Type:           corev1.EventTypeNormal,
		Reason:         "SweptPods",
		Message:        message,
	}
}
