package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

func of(pod *corev1.Pod) Record { return stopped(pod, Options{}, Stop{}) }

func stopped(pod *corev1.Pod, o Options, stop Stop) Record {
	small := NewPod(pod)
	return o.New(small, policy.Decide(&small.Pod, nil, policy.Default(), time.Now()), "", NodeUp, stop)
}

func TestOutcomesOfARealRollingReboot(t *testing.T) {
	content, err := os.ReadFile("../policy/testdata/after-rolling-reboot.json")
	var list corev1.PodList
	if err := errors.Join(err, json.Unmarshal(content, &list)); err != nil {
		t.Fatal(err)
	}
	got := map[string]int{}
	for _, pod := range list.Items {
		if r := of(&pod); r.Cause == policy.Shutdown {
			got[string(r.Outcome)]++
			if !strings.HasPrefix(r.Workload, "Deployment/") || r.Containers[0].Image == "" || r.Outcome == NeverStarted && r.Containers[0].ExitCode != nil {
				t.Errorf("%+v", r)
			}
		}
	}
	if fmt.Sprint(got) != "map[clean:12 killed:6 never-started:27]" {
		t.Error(got)
	}
}

func exited(code int32, reason string) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: "app", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason}}}
}

func TestWorkload(t *testing.T) {
	for want, c := range map[string][4]string{
		"Deployment/web":    {"apps/v1", "ReplicaSet", "web-5d9c7", "5d9c7"},
		"ReplicaSet/web-v2": {"apps/v1", "ReplicaSet", "web-v2", ""},
		"ReplicaSet/web-a":  {"example.test/v1", "ReplicaSet", "web-a", "a"},
		"StatefulSet/db-a":  {"apps/v1", "StatefulSet", "db-a", "a"},
		"StatefulSet/db":    {"apps/v1", "StatefulSet", "db\xff", ""},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{"pod-template-hash": c[3]},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: c[0], Kind: c[1], Name: c[2], Controller: new(true)}},
		}}
		if got := of(pod).Workload; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRecordIsBoundedAndKeepsWhatMatters(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}
	for i := range 1000 {
		c := exited(int32(i/999), strings.Repeat("r", 500))
		c.Name = fmt.Sprint(i)
		c.State.Terminated.Message = strings.Repeat("é", 2000) + "end"
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, c)
	}
	r := of(pod)
	text, _ := json.Marshal(r)
	if c := r.Culprit(); len(text) > 64<<10 || c.ExitCode == nil || len(c.Message) != 1023 || !strings.HasSuffix(c.Message, "end") || !utf8.ValidString(c.Message) {
		t.Errorf("%d bytes, and the culprit is %+v", len(text), c)
	}
}

const logged = `{"level":"info","ts":"2026-01-03T09:01:30.000Z","msg":"swept pod","node":"n","namespace":"a","pod":"p","uid":"u","bootID":"b",` +
	`"seen":"node-back","workload":"ReplicaSet/web-1","phase":"Failed","cause":"shutdown","outcome":"never-started","statusReason":"NodeShutdown"}`

func TestParseTakesALineHoweverItWasSaved(t *testing.T) {
	_, fields, _ := strings.Cut(logged, `"swept pod",`)
	for _, text := range []string{
		logged, "[pod/nodesweep-x/nodesweep] 2026-01-03T09:01:30Z " + logged, "2026-01-03T09:01:30Z stderr F " + logged,
		"2026-01-03T09:01:30.000Z\tinfo\tswept pod\t{" + fields,
	} {
		l, err := Parse([]byte(text))
		if got := fmt.Sprint(l.Pods(), l.Outcome, " ", l.Workload, " ", l.Seen, l.TS.Minute()); err != nil || got != "1never-started ReplicaSet/web-1 node-back1" {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	for text, want := range map[string]error{
		"hello": ErrNotALine, `{"kind": "Pod"}`: ErrNotALine, logged[:100]: ErrDamaged, `{"containers": 3, "ts": 4, "v": 99}`: ErrNewer,
		strings.Replace(logged, `"outcome":"never-started",`, "", 1): ErrDamaged,
	} {
		if _, err := Parse([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
	}
}

// Whatever comes before a line, it costs only itself.
func FuzzScan(f *testing.F) {
	f.Add(logged)
	f.Add(`{"v":1,"ts":"2026-01-03T09:01:30Z","msg":"pod ended","node":"n","uid":"u","phase":"Failed","count":3,"folded":[1]}` + "\x00\x00")
	f.Fuzz(func(t *testing.T, before string) {
		var last Line
		err := Scan(strings.NewReader(before+"\n"+logged), func(l Line, _ []byte, err error) {
			if last = l; err != nil && l.Pods() != 0 || l.Pods() < 0 {
				t.Errorf("%+v with %v", l, err)
			}
			l.Culprit()
		})
		if err != nil || last.Pod != "p" {
			t.Errorf("the last line is %+v, %v", last, err)
		}
	})
}
