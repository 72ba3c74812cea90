package snapshot

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/decode"
	"github.com/nodesweep/nodesweep/internal/inspect/saved"
	"github.com/nodesweep/nodesweep/internal/policy"
)

var (
	errNoData    = errors.New("there is no data")
	errBareValue = errors.New("found plain text or a bare value where a Pod or a list of pods should be")
)

// object is one of any kind. Its spec and status can be decoded only once the kind is known, since other kinds use the same names for other things.
type object struct {
	APIVersion, Kind string
	Metadata         metadata
	// pod has them where it was known in time to be one. Otherwise they are kept as text.
	pod          corev1.Pod
	Spec, Status jsontext.Value
	// A watch event has the first, and a list inside a list the second.
	hasObject, hasItems bool
}

type metadata struct {
	metav1.ObjectMeta
	Continue string // of a list
	// The Python client's to_dict() has these, and a pod's owners would be lost.
	SnakeCreated jsontext.Value `json:"creation_timestamp"`
	SnakeOwners  jsontext.Value `json:"owner_references"`
}

// read takes the value of one of the object's keys.
func (o *object) read(s *saved.Stream, key string) error {
	isAPod := o.APIVersion == "v1" && o.Kind == "Pod"
	switch {
	case key == "apiversion":
		return s.Decode(&o.APIVersion)
	case key == "kind":
		return s.Decode(&o.Kind)
	case key == "metadata":
		return s.Decode(&o.Metadata, shortcuts)
	case key == "spec" && isAPod:
		return s.Decode(&o.pod.Spec, shortcuts)
	case key == "status" && isAPod:
		return s.Decode(&o.pod.Status, shortcuts)
	case key == "spec":
		return s.Decode(&o.Spec)
	case key == "status":
		return s.Decode(&o.Status)
	}
	o.hasObject = o.hasObject || key == "object"
	o.hasItems = o.hasItems || key == "items"
	return s.Skip()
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

func hasKey(text jsontext.Value, key string) bool {
	var fields map[string]jsontext.Value
	return decode.JSON(text, &fields) == nil && fields[key] != nil
}

// refusal knows the shapes that people give by mistake, each of which would otherwise make a plan of no pods.
func (o *object) refusal(kind string) error {
	nameless := o.Metadata.Name == ""
	switch {
	case kind == "Status" || kind == "Table.meta.k8s.io":
		return fmt.Errorf("this is a %s from the API server, not a list of pods", o.Kind)
	case o.Metadata.SnakeCreated != nil || o.Metadata.SnakeOwners != nil:
		return errors.New("its keys are in snake_case, as the Python client's to_dict() gives them; use its sanitize_for_serialization()")
	case nameless && o.hasObject:
		return errors.New("this is a watch event, not a Pod; leave out --watch and --output-watch-events")
	case nameless && o.hasItems:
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
		if err := json.Unmarshal(o.Spec, spec, decode.Options, shortcuts); err != nil {
			return o.named(err)
		}
	}
	if o.Status != nil {
		if err := json.Unmarshal(o.Status, status, decode.Options, shortcuts); err != nil {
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

func (c *Snapshot) addPod(o *object) error {
	whole := &o.pod
	whole.ObjectMeta = o.Metadata.ObjectMeta
	if err := o.decode(&whole.Spec, &whole.Status); err != nil {
		return err
	}
	c.anyPod = true
	c.statusless = whole.Status.Phase == ""
	c.takePod(whole)
	return nil
}
