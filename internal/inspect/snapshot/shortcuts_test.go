package snapshot

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

func TestNothingThatIsPassedOverIsNeeded(t *testing.T) {
	fill := randfill.NewWithSeed(1).NilChance(0.1).NumElements(1, 2).Funcs(func(f *metav1.FieldsV1, _ randfill.Continue) { *f = *metav1.NewFieldsV1("{}") })
	for range 200 {
		var random, want corev1.Pod
		fill.Fill(&random)
		random.APIVersion, random.Kind, random.Name, random.Status.Phase = "v1", "Pod", "p", corev1.PodFailed
		text := must(json.Marshal(random))
		must(0, json.Unmarshal(text, &want))
		if got := must(read("pod", bytes.NewReader(text))).Pods[0]; !reflect.DeepEqual(got, nodewatch.NewPod(&want)) {
			t.Fatalf("got %+v from %s", got, text)
		}
	}
}

func TestNodeKeepsTheServersTimeOfItsHeartbeat(t *testing.T) {
	const text = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "managedFields": [{"subresource": "status", "time": "2026-01-01T02:00:00Z",
		"fieldsV1": {"f:status": {"f:conditions": {"k:{\"type\":\"Ready\"}": {"f:lastHeartbeatTime": {}}}}}}]},
		"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}]}}`
	var want corev1.Node
	must(0, json.Unmarshal([]byte(text), &want))
	if got := must(read("node", strings.NewReader(`{"items": [`+text+`]}`))).Nodes["n"]; !reflect.DeepEqual(got, policy.NewNode(&want)) {
		t.Errorf("got %+v", got)
	}
}

func TestKeysAndTextAreReadAsEncodingJSONReadsThem(t *testing.T) {
	text := `{"items": [{"Kind": "Pod", "Metadata": {"Name": "first", "name": "a` + "\xff" + `", "deletion_timestamp": "2026-01-01T00:00:00Z", "namespace": "n", "namespace": null},
		"STATUS": {"Phase": "Failed", "startTime": "2026-01-01T0:00:00,5Z"}}]}`
	p := must(read("pod", strings.NewReader(text))).Pods[0]
	if p.Name != "a\ufffd" || p.Namespace != "n" || p.Deleting || !p.Terminated() || p.State.AdmittedAt == 0 {
		t.Errorf("%+v", p)
	}
}

func TestListIsConvertedInPartsOnlyIfThatGivesTheSame(t *testing.T) {
	for text, inParts := range map[string]bool{
		"apiVersion: v1\nitems:\n- a: |\n    x\n\n    - y\n- b: 2\nkind: List\n": true,
		"apiVersion: v1\nitems:\n- a: &x 1\n- b: *x\nkind: List\n":               false,
		"apiVersion: v1\nitems:\n- a: \"x\n- y\"\nkind: List\n":                  false,
		"apiVersion: v1\nitems:\n- a: 1\n# why\n- b: 2\nkind: List\n":            false,
		"apiVersion: v1\nitems:\n  - a: 1\nkind: List\n":                         false,
		"a: {items: []}\nitems:\n- a: 1\n":                                       false,
	} {
		got, isAList := listAsJSON([]byte(text))
		if isAList != inParts || (inParts && !bytes.Equal(got, must(yaml.YAMLToJSONStrict([]byte(text))))) {
			t.Errorf("%q: %t, %s", text, isAList, got)
		}
	}
}
