package snapshot

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// shortcuts pass over the bulky parts of a pod, which neither the rule nor a record reads.
var shortcuts = json.WithUnmarshalers(json.JoinUnmarshalers(
	skip[[]corev1.EnvVar](),
	skip[[]corev1.Volume](),
	skip[[]corev1.VolumeMount](),
	skip[[]corev1.VolumeMountStatus](),
	skip[[]corev1.Toleration](),
	skip[corev1.ResourceList](),
	skip[corev1.Probe](),
	json.UnmarshalFromFunc(readTime),
))

func skip[T any]() *json.Unmarshalers {
	return json.UnmarshalFunc(func([]byte, *T) error { return nil })
}

// readTime does as the type's own method, which starts encoding/json for each time.
func readTime(in *jsontext.Decoder, into *metav1.Time) error {
	var at time.Time
	err := json.UnmarshalDecode(in, &at)
	into.Time = at
	return err
}
