package snapshot

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
)

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

type withPods struct {
	*Snapshot
	Pods []*nodewatch.Pod
}

func read(name string, files ...io.Reader) (*withPods, error) {
	s := &withPods{}
	s.Snapshot = New(func(in *corev1.Pod) {
		isTheSame := func(p *nodewatch.Pod) bool {
			return p.Namespace == in.Namespace && p.Name == in.Name && p.UID == string(in.UID)
		}
		s.Pods = append(slices.DeleteFunc(s.Pods, isTheSame), nodewatch.NewPod(in))
	})
	for _, in := range files {
		if err := s.Read(name, in); err != nil {
			return nil, err
		}
	}
	if _, err := s.Finish(); err != nil {
		return nil, err
	}
	return s, nil
}

const pod = `{"kind": "Pod", "metadata": {"name": "a"}, "status": {"phase": "Failed"}}`

func TestEveryWayOfSavingGivesTheSameAnswer(t *testing.T) {
	var items []map[string]any
	var shapes []struct{ Pod map[string]any }
	clean := must(os.ReadFile("../../policy/testdata/after-rolling-reboot.json"))
	must(0, json.Unmarshal(clean, &struct{ Items *[]map[string]any }{&items}))
	must(0, json.Unmarshal(must(os.ReadFile("../../policy/testdata/pod-shapes.json")), &shapes))
	items = items[:14]
	for _, s := range shapes {
		items = append(items, s.Pod)
	}

	// The answer is what the agent would make of the real type.
	var want []*nodewatch.Pod
	var lines, docs, kindless []string
	for _, item := range items {
		var p corev1.Pod
		line := must(json.Marshal(item))
		must(0, json.Unmarshal(line, &p))
		want = append(want, nodewatch.NewPod(&p))
		lines, docs = append(lines, string(line)), append(docs, string(must(yaml.Marshal(item))))
		kindless = append(kindless, strings.Replace(string(line), `"apiVersion":"v1","kind":"Pod",`, "", 1))
	}
	list := map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
	asJSON, asYAML := string(must(json.MarshalIndent(list, "", "    "))), string(must(yaml.Marshal(list)))
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	utf16 := func(order unicode.Endianness, s string) string {
		return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(s)))
	}
	// A log can hold anything, and need not end its last line.
	logs := "==== START logs for container a of pod b/c ====\n" + pod + "\n==== END logs for container x of pod y/z ====\n\x00" +
		strings.Repeat("x", 128<<10-20) + "==== END logs for container a of pod b/c ====\n"
	const warnings = "Warning: v1 ComponentStatus is deprecated\nE0102 15:04:05.000000   42 memcache.go:287] couldn't get: {x}\n\n"

	for name, content := range map[string]string{
		"List":               asJSON,
		"PodList":            `{"kind":"PodList","items":[` + strings.Join(kindless, ",") + `]}`,
		"PodList, kind last": `{"items":[` + strings.Join(kindless, ",") + `],"kind":"PodList"}`,
		"array":              "[" + strings.Join(lines, ",") + "]",
		"JSON lines":         strings.Join(lines, "\n"),
		"jq -s":              "[" + asJSON + `, {"kind": "List", "items": []}]`,
		"jq -s of arrays":    "[[" + strings.Join(lines, ",") + "], []]",
		"cluster-info dump":  `{"kind": "EventList", "items": [{"type": "Normal", "metadata": {"name": "e"}}]}` + "\n" + logs + asJSON + "\n" + logs,
		"the same, CRLF":     crlf(asJSON + "\n" + logs),
		"the same, YAML":     asYAML + logs + "---\nitems: []\nkind: PodList\n",
		"saved twice":        asJSON + asJSON,
		"YAML":               asYAML,
		"YAML, bare times":   regexp.MustCompile(`"(\d{4}-\d\d-\d\d)T(\S+)Z"`).ReplaceAllString(asYAML, "$1 $2+00:00"),
		"YAML array":         string(must(yaml.Marshal(items))),
		"YAML documents":     "# saved\n---\n" + strings.Join(docs, "---\n") + "---\n",
		"flow YAML":          "---\n" + asJSON,
		"BOM":                "\ufeff" + asJSON,
		"CRLF":               crlf(asJSON),
		"CRLF YAML":          "\ufeff" + crlf(asYAML),
		"UTF-16":             utf16(unicode.LittleEndian, warnings+asJSON),
		"UTF-16 YAML":        utf16(unicode.BigEndian, asYAML),
		"warnings":           warnings + asJSON,
		"warnings, YAML":     "$ kubectl get pods -A -o yaml\n" + warnings + asYAML,
		"newer server":       strings.ReplaceAll(asJSON, `"status": {`, `"future": [{"items": 1}], "status": {"deletionTimestamp": 7,`),
		"null times":         strings.ReplaceAll(asJSON, `"generateName"`, `"deletionTimestamp": null, "generateName"`),
	} {
		s, err := read("pods", iotest.HalfReader(strings.NewReader(content)))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !reflect.DeepEqual(s.Pods, want) {
			t.Errorf("%s: the %d pods differ from the %d of the clean file", name, len(s.Pods), len(want))
		}
	}
}

func TestMixedKinds(t *testing.T) {
	s := must(read("pods", strings.NewReader(`{"items": [`+pod+`,
		{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"},
		 "status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}},
		{"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "n"}, "status": {"conditions": {}}},
		{"kind": "Service"}, {"kind": "Service", "status": {"phase": 3}}]}`)))
	if got := fmt.Sprint(len(s.Pods), s.Nodes["n"].Ready, s.Nodes["n"].ReadySince.Year(), s.Skipped); got != "1 true 2026 map[Node.longhorn.io:1 Service:2]" {
		t.Error(got)
	}
}

func TestSeveralFilesMakeOneSnapshot(t *testing.T) {
	s := must(read("pods", strings.NewReader(`{"kind": "Service"}`), strings.NewReader(pod),
		strings.NewReader(`{"kind": "Node", "metadata": {"name": "n", "annotations": {"nodesweep/keep": ""}}}`)))
	if len(s.Pods) != 1 || !s.Nodes["n"].Paused {
		t.Errorf("%+v", s)
	}
}

func TestOnePageOfAListIsNoted(t *testing.T) {
	const page, last = `{"kind": "PodList", "metadata": {"continue": "x"}, "items": []}`, `{"kind": "PodList", "items": []}`
	for content, want := range map[string]int{page: 1, "---\n" + page: 1, page + last: 0, page + `{"kind": "NodeList", "items": []}`: 1} {
		if notes := must(must(read("pods", strings.NewReader(content))).Finish()); len(notes) != want {
			t.Errorf("%s: %q", content, notes)
		}
	}
}

func TestOtherShapesAreRefusedByName(t *testing.T) {
	const snake = `{"api_version": null, "kind": null, "metadata": {"name": "a", "creation_timestamp": null}, "spec": {"containers": []}}`
	const event = `{"type": "ADDED", "object": ` + pod + `}`
	for content, want := range map[string]string{
		`{"api_version": "v1", "items": [` + snake + `], "kind": "PodList"}`: "snake_case", "---\n" + snake: "snake_case",
		event: "watch event", "---\n" + event: "watch event", `{"items": [` + event + `]}`: "watch event",
		`{"pods": {"items": [` + pod + `]}}`: "wrapper", `{"items": [{"kind": "PodList", "items": [` + pod + `]}]}`: "list inside a list",
		pod + "\n==== START logs for container a of pod b/c ====\nhello\n": "truncated",
	} {
		if _, err := read("pods", strings.NewReader(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestEmptyListIsAnAnswer(t *testing.T) {
	for _, content := range []string{"[]", `{"kind":"List","items":[]}`, `{"kind":"PodList","items":null}`, "apiVersion: v1\nitems: []\nkind: List\n"} {
		if s, err := read("pods", strings.NewReader(content)); err != nil || len(s.Pods) != 0 {
			t.Errorf("%q: %v", content, err)
		}
	}
}

func TestBadInputNamesThePlaceAndTheRemedy(t *testing.T) {
	bomb := "kind: Pod\na0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for content, want := range map[string]string{
		"": "pods: there is no data", " \r\n": "no data", "Warning: x\n": "no data", "---\n": "no data",

		"NAMESPACE   NAME   READY   STATUS\nshop   a   0/1   Completed\n": "pods: this is kubectl's table output",
		"shop   a   0/1   Completed   0   3d\n":                           "table output",
		"Error from server (Forbidden): pods is forbidden":                "a message from kubectl",
		"\x1f\x8b\x08\x00": "not text", "hello": "plain text", "42": "plain text", "[1]": "a bare value where a Pod",

		"{}":                                "has no kind",
		`{"kind": "Status"}`:                "a Status from the API server",
		`{"kind": "Deployment"}`:            "no pods here, only Deployment",
		`{"kind": "List"}`:                  "has no items",
		`{"items": {}}`:                     "items should be a list",
		`{"kind": "Pod"}`:                   "no metadata.name",
		"[\n" + pod + ",\nnull]":            "a bare value",
		"Warning: x\n[\n" + pod + ",\n":     "the JSON stops short",
		"[\n" + pod + ",\n{\n\n\"a\" 1}\n]": "not valid JSON after byte 8",
		pod + "\n\ntrailing":                "not valid JSON",

		"[\n" + pod + ",\n" + strings.Replace(pod, `"Failed"`, "7", 1) + "]":            `unmarshal JSON number into Go v1.PodPhase within "/phase"`,
		strings.Replace(pod, `"a"`, `"a", "ownerReferences": [{"controller": "y"}]`, 1): `into Go bool within "/metadata/ownerReferences/0/controller"`,
		strings.Replace(pod, `"a"`, `"a", "deletionTimestamp": "today"`, 1):             `parsing time "today"`,

		"kind: Pod\nmetadata: {name: a}\nstatus: {phase: [1]}": "unmarshal JSON array",
		"kind: Pod\nmetadata: {name: a}\n":                     "truncated",
		"apiVersion: v1\nitems:\n- " + pod:                     "no kind: List follows",
		"kind: Pod\nkind: Pod":                                 `line 2: key "kind" already set`,
		"a: b\n\tc: d":                                         "neither JSON nor valid YAML: yaml: line 2",
		bomb:                                                   "excessive aliasing",
		"a: &a [*a]":                                           "contains itself",
		"a: " + strings.Repeat("[", 20000) + strings.Repeat("]", 20000): "max depth",
		strings.Repeat(`{"a":`, 20000):                                  "max depth",
	} {
		s, err := read("pods", strings.NewReader(content))
		if s != nil || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), saveAgain) {
			t.Errorf("%.60q: got %v, want %q", content, err, want)
		}
	}
}

func TestNoPrefixOfAListIsAPartialPlan(t *testing.T) {
	for _, whole := range []string{
		`{"apiVersion": "v1", "items": [` + pod + ", " + pod + `], "kind": "List"}`,
		"apiVersion: v1\nitems:\n- " + pod + "\n- " + pod + "\nkind: List",
	} {
		for n := range len(whole) {
			if _, err := read("pods", strings.NewReader(whole[:n])); err == nil {
				t.Errorf("accepted %q", whole[:n])
			}
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestManyKeysInMetadataAreRead(t *testing.T) {
	var keys strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&keys, `"key%d": "x", `, i)
	}
	wide := strings.Replace(pod, `"name"`, keys.String()+`"name"`, 1)
	list := `{"kind": "List", "metadata": {` + keys.String() + `"a": "b"}, "items": [` + wide + `]}`
	for _, content := range []string{wide, list, "---\n" + wide, "---\n" + list} {
		if s, err := read("pods", strings.NewReader(content)); err != nil || len(s.Pods) != 1 {
			t.Errorf("%.20q: %v", content, err)
		}
	}
}

func TestEndlessInputIsRefused(t *testing.T) {
	for start, want := range map[string]string{`[{"a": "`: "limit of 16 MiB", `{"`: "limit of 16 MiB", "a: ": "limited to 64 MiB"} {
		if _, err := read("pods", io.MultiReader(strings.NewReader(start), endless('x'))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", start, err, want)
		}
	}
}

// PUBLIC_CASES may name a directory of other projects' files, which are not ours to ship.
func TestSavedFiles(t *testing.T) {
	files := []string{"../../../examples/pods.json"}
	if dir := os.Getenv("PUBLIC_CASES"); dir != "" {
		files = append(files, must(filepath.Glob(dir+"/*.[jy][sa][om][nl]"))...)
	}
	for _, file := range files {
		s, err := read(file, strings.NewReader(string(must(os.ReadFile(file)))))
		if err != nil || len(s.Pods) == 0 {
			t.Fatalf("%s: %v", file, err)
		}
		deletes := 0
		for _, p := range s.Pods {
			if policy.Decide(&p.Pod, nil, policy.Default(), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)).Action == policy.Delete {
				deletes++
			}
		}
		if want := map[string]int{"pods.json": 5}[filepath.Base(file)]; deletes != want {
			t.Errorf("%s: %d deletes, want %d", file, deletes, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{pod, "[" + pod + "]", "Warning: x\n" + `{"items":[` + pod + "]}", "---\nitems:\n- &a " + pod + "\n- *a\nkind: List", "\xff\xfe[\x00]\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		s, err := read("pods", strings.NewReader(content))
		if (s == nil) == (err == nil) {
			t.Fatalf("want a snapshot or an error, got %v and %v", s, err)
		}
		for i := 0; err == nil && i < len(s.Pods); i++ {
			if p := s.Pods[i]; p.Name == "" || policy.Decide(&p.Pod, nil, policy.Default(), time.Unix(2e9, 0)).Action == policy.Delete && !p.Terminated() {
				t.Fatalf("read %+v", p)
			}
		}
	})
}
