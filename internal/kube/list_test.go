package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand"
	"os"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"sigs.k8s.io/randfill"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func realPods(t *testing.T) *corev1.PodList {
	content, err := os.ReadFile("../policy/testdata/after-rolling-reboot.json")
	check(t, err)
	var list corev1.PodList
	check(t, json.Unmarshal(content, &list))
	return &list
}

// A field that the rule reads and the lean pod drops could lift a pod's protection.
func TestLeanPodHasAllThatTheRuleReads(t *testing.T) {
	pods := realPods(t).Items
	fill := randfill.New().RandSource(rand.NewSource(1)).NilChance(0.2).NumElements(1, 2).Funcs(
		func(phase *corev1.PodPhase, _ randfill.Continue) { *phase = corev1.PodFailed },
		func(f *metav1.ManagedFieldsEntry, c randfill.Continue) { c.Fill(&f.Time); f.Subresource = "status" },
		func(p *corev1.PodCondition, c randfill.Continue) {
			c.FillNoCustom(p)
			p.Type, p.Status = corev1.DisruptionTarget, corev1.ConditionTrue
		})
	for range 300 {
		var pod corev1.Pod
		fill.Fill(&pod)
		pod.Annotations = map[string]string{policy.KeepAnnotation: "true"}
		pods = append(pods, pod)
	}
	for _, pod := range pods {
		wire, err := pod.Marshal()
		check(t, err)
		var whole corev1.Pod
		var lean leanPod
		check(t, errors.Join(whole.Unmarshal(wire), lean.Unmarshal(wire)))
		if got, want := record.NewPod(&lean.Pod), record.NewPod(&whole); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
		if len(lean.Spec.Volumes) > 0 {
			t.Fatal("nothing was left out")
		}
	}
}

func TestPageIsReadWholeOrNotAtAll(t *testing.T) {
	list := realPods(t)
	list.Items, list.Continue, list.ResourceVersion = list.Items[:2], "next", "7"
	var wire bytes.Buffer
	check(t, protobuf.NewSerializer(nil, nil).Encode(list, &wire))
	text, err := json.Marshal(list)
	check(t, err)
	for mediaType, page := range map[string][]byte{runtime.ContentTypeProtobuf: wire.Bytes(), runtime.ContentTypeJSON: text} {
		for end := len(page); end >= 0; end -= 7 {
			var names []string
			meta, err := readPage(bytes.NewReader(page[:end]), mediaType, func(i item) error {
				var pod leanPod
				err := i.into(&pod)
				names = append(names, pod.Name)
				return err
			})
			whole := meta == list.ListMeta && reflect.DeepEqual(names, []string{list.Items[0].Name, list.Items[1].Name})
			if end == len(page) && err != nil || err == nil && !whole {
				t.Fatalf("%s, %d of %d bytes: %v, %+v, %v", mediaType, end, len(page), names, meta, err)
			}
		}
	}
	if _, err := readPage(bytes.NewReader([]byte("k8s\x00\x12\xff\xff\xff\xff\x0f\x12\xff\xff\xff\x7f")), runtime.ContentTypeProtobuf, nil); err == nil {
		t.Error("an item of 256 MiB was accepted")
	}
}
