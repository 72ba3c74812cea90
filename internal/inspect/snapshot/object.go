package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

var (
	errNoData    = errors.New("there is no data")
	errBareValue = errors.New("found plain text or a bare value where a Pod or a list of pods should be")
)

// object is one of any kind. Its spec and status are decoded once the kind is known, since other kinds use the same names for other things.
type object struct {
	APIVersion, Kind string
	Metadata         metadata
	Spec, Status     json.RawMessage

	// A watch event has the first, and a list inside a list the second.
	Object, Items json.RawMessage
}

type metadata struct {
	metav1.ObjectMeta
	Continue string // of a list
	// The Python client's to_dict() has these, and a pod's owners would be lost.
	SnakeCreated json.RawMessage `json:"creation_timestamp"`
	SnakeOwners  json.RawMessage `json:"owner_references"`
}

// field is where the value of one of the object's keys goes.
func (o *object) field(key json.Token) any {
	switch key {
	case "apiVersion":
		return &o.APIVersion
	case "kind":
		return &o.Kind
	case "metadata":
		return &o.Metadata
	case "spec":
		return &o.Spec
	case "status":
		return &o.Status
	case "object":
		return &o.Object
	}
	return new(json.RawMessage)
}

// named says which object an error is in, if its name has been read.
func (o *object) named(err error) error {
	if o.Metadata.Name == "" {
		return err
	}
	return fmt.Errorf("in %.253q: %w", o.Metadata.Name, err)
}

// kind works out what a typed list's items, and some tools' exports, leave out.
func (o *object) kind(list string) string {
	group, _, hasGroup := strings.Cut(o.APIVersion, "/")
	switch {
	case o.Kind != "" && hasGroup:
		return o.Kind + "." + group // Longhorn, for one, has a kind Node of its own.
	case o.Kind != "":
		return o.Kind
	case list != "" && list != "List":
		return strings.TrimSuffix(list, "List")
	case hasKey(o.Spec, "containers") || hasKey(o.Spec, "nodeName") || hasKey(o.Status, "containerStatuses"):
		return "Pod"
	case hasKey(o.Status, "nodeInfo"):
		return "Node"
	}
	return ""
}

func hasKey(text json.RawMessage, key string) bool {
	var fields map[string]json.RawMessage
	return json.Unmarshal(text, &fields) == nil && fields[key] != nil
}

// refusal knows the shapes that people give by mistake, each of which would otherwise make a plan of no pods.
func (o *object) refusal(kind string) error {
	nameless := o.Metadata.Name == ""
	switch {
	case kind == "Status" || kind == "Table.meta.k8s.io":
		return fmt.Errorf("this is a %s from the API server, not a list of pods", o.Kind)
	case o.Metadata.SnakeCreated != nil || o.Metadata.SnakeOwners != nil:
		return errors.New("its keys are in snake_case, as the Python client's to_dict() gives them; use its sanitize_for_serialization()")
	case nameless && o.Object != nil:
		return errors.New("this is a watch event, not a Pod; leave out --watch and --output-watch-events")
	case nameless && o.Items != nil:
		return errors.New("this is a list inside a list's items; take the inner ones out, as with jq '.items[]'")
	case kind == "List" || kind == "PodList":
		return fmt.Errorf("this %s has no items, so the file may be truncated", kind)
	case kind == "":
		return errors.New("this object has no kind, and is not shaped like a Pod; if it is a wrapper, take the list out of it, as with jq .pods")
	case nameless && (kind == "Pod" || kind == "Node"):
		return fmt.Errorf("this %s has no metadata.name", kind)
	}
	return nil
}

// decode fills in a spec and a status, either of which may be absent.
func (o *object) decode(spec, status any) error {
	if o.Spec != nil {
		if err := json.Unmarshal(o.Spec, spec); err != nil {
			return o.named(err)
		}
	}
	if o.Status != nil {
		if err := json.Unmarshal(o.Status, status); err != nil {
			return o.named(err)
		}
	}
	return nil
}

// add takes one object. The list is the kind of that which it came in, if that is known.
func (c *Snapshot) add(o *object, list string) error {
	kind := o.kind(list)
	if err := o.refusal(kind); err != nil {
		return err
	}
	c.statusless = false
	switch kind {
	case "Pod":
		return c.addPod(o)
	case "Node":
		return c.addNode(o)
	}
	c.Skipped[kind]++
	return nil
}

func (c *Snapshot) addNode(o *object) error {
	node := &corev1.Node{ObjectMeta: o.Metadata.ObjectMeta}
	if err := o.decode(&node.Spec, &node.Status); err != nil {
		return err
	}
	c.Nodes[node.Name] = policy.NewNode(node)
	return nil
}

type podKey struct{ namespace, name, uid string }

// addPod counts a pod once where files were joined. Its later state wins.
func (c *Snapshot) addPod(o *object) error {
	whole := &corev1.Pod{ObjectMeta: o.Metadata.ObjectMeta}
	if err := o.decode(&whole.Spec, &whole.Status); err != nil {
		return err
	}
	c.anyPod = true
	c.statusless = whole.Status.Phase == ""
	if !c.picks(whole) {
		return nil
	}
	pod := nodewatch.NewPod(whole)
	key := podKey{pod.Namespace, pod.Name, pod.UID}
	if i, seen := c.index[key]; seen {
		c.Pods[i] = pod
		return nil
	}
	c.index[key] = len(c.Pods)
	c.Pods = append(c.Pods, pod)
	return nil
}
