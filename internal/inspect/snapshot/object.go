package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// object has only the fields that the rule and the outcome read, of a Pod and of a Node, so that no other field
// can make a file unreadable. Times stay strings until the kind is known.
type object struct {
	APIVersion, Kind string
	Metadata         struct {
		Name, Namespace, UID, Continue       string
		SnakeCase                            json.RawMessage `json:"creation_timestamp"`
		SnakeOwners                          json.RawMessage `json:"owner_references"`
		CreationTimestamp, DeletionTimestamp string
		Labels, Annotations                  map[string]string
		OwnerReferences                      []metav1.OwnerReference
		ManagedFields                        []struct{ Subresource, Time string }
	}
	Spec struct {
		NodeName                   string
		Containers, InitContainers []struct{ Name, RestartPolicy string }
	}
	Status struct {
		Phase, Reason, Message, StartTime string
		Conditions                        []struct{ Type, Status, Message, LastTransitionTime string }
		NodeInfo                          *struct{ BootID string }

		InitContainerStatuses, ContainerStatuses, EphemeralContainerStatuses []containerStatus
	}

	// A watch event has these, and a list inside a list the last.
	Type, Object, Items json.RawMessage

	// mistyped matters only in a Pod or a Node: other kinds use the same names for other things.
	mistyped error
}

type containerStatus struct {
	Name             string
	RestartCount     int32
	State, LastState containerState
}

type containerState struct {
	Running    *struct{}
	Waiting    *struct{ Reason string }
	Terminated *struct {
		ExitCode                      int32
		Reason, StartedAt, FinishedAt string
	}
}

// keepTypeError sets aside a field of the wrong type, after which the decoder carries on.
func (o *object) keepTypeError(under string, err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := map[reflect.Kind]string{reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Int32: "a whole number"}[wrong.Type.Kind()]
	if want == "" {
		want = "an object"
	}
	var path []string
	for name := range strings.FieldsFuncSeq(under+"."+wrong.Field, func(r rune) bool { return r == '.' }) {
		path = append(path, strings.ToLower(name[:1])+name[1:])
	}
	if len(path) == 0 {
		return fmt.Errorf("found a JSON %s where a Pod should be", wrong.Value)
	}
	if o.mistyped == nil {
		o.mistyped = fmt.Errorf("%s is a JSON %s, but should be %s", strings.Join(path, "."), wrong.Value, want)
	}
	return nil
}

// kind works out what a typed list's items, and some tools' exports, leave out.
func (o *object) kind(list string) string {
	switch {
	case o.Kind != "" && strings.Contains(o.APIVersion, "/"):
		group, _, _ := strings.Cut(o.APIVersion, "/")
		return o.Kind + "." + group // Longhorn, for one, has a kind Node of its own.
	case o.Kind != "":
		return o.Kind
	case list != "" && list != "List":
		return strings.TrimSuffix(list, "List")
	case o.Spec.Containers != nil || o.Spec.NodeName != "" || o.Status.ContainerStatuses != nil:
		return "Pod"
	case o.Status.NodeInfo != nil:
		return "Node"
	}
	return ""
}

type podKey struct{ namespace, name, uid string }

func (c *Snapshot) add(o *object, list string) error {
	kind, name := o.kind(list), o.Metadata.Name
	c.statusless = kind == "Pod" && o.Status.Phase == ""
	switch {
	case kind == "Status" || kind == "Table.meta.k8s.io":
		return fmt.Errorf("this is a %s from the API server, not a list of pods", o.Kind)
	case o.Metadata.SnakeCase != nil || o.Metadata.SnakeOwners != nil:
		return errors.New("its keys are in snake_case, as the Python client's to_dict() gives them; use its sanitize_for_serialization()")
	case o.Type != nil && o.Object != nil && name == "":
		return errors.New("this is a watch event, not a Pod; leave out --watch and --output-watch-events")
	case o.Items != nil && name == "":
		return errors.New("this is a list inside a list's items; take the inner ones out, as with jq '.items[]'")
	case kind != "" && kind != "Pod" && kind != "Node":
		c.Skipped[kind]++
		return nil
	case o.mistyped != nil:
		return fmt.Errorf("%s: %w", strings.TrimSpace(kind+" "+fmt.Sprintf("%.253q", name)), o.mistyped)
	case kind == "":
		return errors.New("this object has no kind, and is not shaped like a Pod; if it is a wrapper, take the list out of it, as with jq .pods")
	case name == "":
		return fmt.Errorf("this %s has no metadata.name", kind)
	}

	var t times
	if kind == "Node" {
		c.Nodes[name] = policy.NewNode(o.node(&t))
	} else if pod := o.pod(&t); c.picks(pod) {
		c.addPod(record.NewPod(pod))
	}
	c.anyPod = c.anyPod || kind == "Pod"
	if t.err != nil {
		return fmt.Errorf("%s %.253q: %w", kind, name, t.err)
	}
	return nil
}

// addPod counts a pod once where files were joined; its later state wins.
func (c *Snapshot) addPod(pod *record.Pod) {
	key := podKey{pod.Namespace, pod.Name, pod.UID}
	if i, seen := c.index[key]; seen {
		c.Pods[i] = pod
		return
	}
	c.index[key] = len(c.Pods)
	c.Pods = append(c.Pods, pod)
}

func (o *object) pod(t *times) *corev1.Pod {
	m, s := &o.Metadata, &o.Status
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: m.Name, Namespace: m.Namespace, UID: types.UID(m.UID), Labels: m.Labels, Annotations: m.Annotations,
			OwnerReferences: m.OwnerReferences, CreationTimestamp: t.parse("creationTimestamp", m.CreationTimestamp),
		},
		Spec:   corev1.PodSpec{NodeName: o.Spec.NodeName},
		Status: corev1.PodStatus{Phase: corev1.PodPhase(s.Phase), Reason: s.Reason, Message: s.Message},
	}
	if m.DeletionTimestamp != "" {
		pod.DeletionTimestamp = new(t.parse("deletionTimestamp", m.DeletionTimestamp))
	}
	if s.StartTime != "" {
		pod.Status.StartTime = new(t.parse("startTime", s.StartTime))
	}
	for _, f := range m.ManagedFields {
		pod.ManagedFields = append(pod.ManagedFields,
			metav1.ManagedFieldsEntry{Subresource: f.Subresource, Time: new(t.parse("managedFields.time", f.Time))})
	}
	for _, c := range s.Conditions {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: corev1.PodConditionType(c.Type), Status: corev1.ConditionStatus(c.Status), Message: c.Message,
			LastTransitionTime: t.parse("lastTransitionTime", c.LastTransitionTime),
		})
	}
	for _, c := range o.Spec.InitContainers {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{Name: c.Name, RestartPolicy: new(corev1.ContainerRestartPolicy(c.RestartPolicy))})
	}
	for _, c := range o.Spec.Containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: c.Name})
	}
	pod.Status.InitContainerStatuses = statuses(s.InitContainerStatuses, t)
	pod.Status.ContainerStatuses = statuses(s.ContainerStatuses, t)
	pod.Status.EphemeralContainerStatuses = statuses(s.EphemeralContainerStatuses, t)
	return pod
}

func statuses(in []containerStatus, t *times) (out []corev1.ContainerStatus) {
	for _, c := range in {
		out = append(out, corev1.ContainerStatus{Name: c.Name, RestartCount: c.RestartCount, State: c.State.typed(t), LastTerminationState: c.LastState.typed(t)})
	}
	return out
}

func (s containerState) typed(t *times) (out corev1.ContainerState) {
	switch end := s.Terminated; {
	case end != nil:
		out.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: end.ExitCode, Reason: end.Reason, StartedAt: t.parse("startedAt", end.StartedAt), FinishedAt: t.parse("finishedAt", end.FinishedAt),
		}
	case s.Running != nil:
		out.Running = &corev1.ContainerStateRunning{}
	case s.Waiting != nil:
		out.Waiting = &corev1.ContainerStateWaiting{Reason: s.Waiting.Reason}
	}
	return out
}

func (o *object) node(t *times) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: o.Metadata.Name, Annotations: o.Metadata.Annotations}}
	for _, c := range o.Status.Conditions {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeConditionType(c.Type), Status: corev1.ConditionStatus(c.Status),
			LastTransitionTime: t.parse("lastTransitionTime", c.LastTransitionTime),
		})
	}
	return node
}

// times parses an object's times, and keeps an error for after.
type times struct{ err error }

func (t *times) parse(field, text string) metav1.Time {
	if text == "" {
		return metav1.Time{}
	}
	// YAML libraries write a space for the T.
	parsed, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil {
		t.err = fmt.Errorf("%s %.60q is not a time such as 2026-01-02T15:04:05Z", field, text)
	}
	return metav1.NewTime(parsed)
}
