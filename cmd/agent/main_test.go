package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC // as in the README
	os.Exit(m.Run())
}

const example = "../../examples/pods.json"

type result struct {
	status         int
	stdout, stderr string
}

// nodesweep runs a command where no cluster can be found.
func nodesweep(t *testing.T, stdin string, args ...string) result {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("NODE_NAME", "")
	var stdout, stderr strings.Builder
	status := execute(t.Context(), append([]string{"nodesweep"}, args...), strings.NewReader(stdin), &stdout, &stderr)
	return result{status, stdout.String(), stderr.String()}
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func leftover(name, owner string) string {
	quoted, _ := json.Marshal(name)
	return fmt.Sprintf(`{"kind": "Pod", "metadata": {"namespace": "a", "name": %s, "uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z",
		"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": %q, "controller": true}]},
		"spec": {"nodeName": "n"}, "status": {"phase": "Failed", "reason": "Evicted"}}`, quoted, owner)
}

func TestBadUsageIsOneLineAndExitTwo(t *testing.T) {
	// Nothing is sent to it: each command that names it fails before its first request.
	kubeconfig := file(t, `{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`)
	for args, want := range map[string]string{
		"run":                                                 "give --node, or set NODE_NAME",
		"run --node a,spec.nodeName=b":                        "not a node name",
		"run --node a --bogus":                                "unknown flag: --bogus; see nodesweep run --help",
		"run --node a --dry-run false":                        "unknown command",
		"run --node a --log-level loud":                       "--log-level",
		"run --node a --log-format xml":                       "--log-format",
		"run --node a --min-age 5":                            "5s, 5m or 5h",
		"run --node a":                                        "no cluster found",
		"run --node a --config missing.yaml":                  "missing.yaml: cannot read the config file",
		"run --node a --kubeconfig missing":                   "cannot use the kubeconfig",
		"run --node a --config " + file(t, "x: 1"):            "file:1: x: unknown key",
		"run --node a --kubeconfig " + file(t, "a:\n\tb"):     "cannot use the kubeconfig",
		"run --node a --context b --kubeconfig " + kubeconfig: `"b" does not exist`,
		"run --node a --listen nonsense --config " + file(t, "{}") + " --kubeconfig " + kubeconfig: "--listen",
		"sweep":                         "exactly one of",
		"sweep --node a --all-nodes":    "give only one of",
		"sweep --all-nodes=false":       "exactly one of",
		"doctor -n a":                   "-n needs --reboot",
		"follow n --ignore db":          "NAMESPACE/KIND/NAME",
		"sweep --node=":                 "--node is empty",
		"sweep --all-nodes --config=":   "--config is empty",
		"sweep --all-nodes --min-age=":  "--min-age is empty",
		"sweep --all-nodes --context=":  "--context is empty",
		"plan":                          "or use --from-file",
		"plan -o xml":                   "none of table, json, yaml, wide, name",
		"plan -o name -f " + example:    "-o name needs -n",
		"plan -A -o name -f " + example: "-o name needs -n",
		"run --node a --config " + file(t, "# minAge: never"): "write {} for the defaults",
		"sweep --all-nodes --config " + file(t, ""):           "write {} for the defaults",
		"plan -n a -A":                             "give only one of",
		"plan -l a=(":                              "--selector",
		"plan -f - --from-file=":                   "--from-file is empty",
		"sweep --all-nodes --namespace=":           "--namespace is empty",
		"sweep --all-nodes --selector=":            "--selector is empty",
		"sweep --all-nodes --dry-run=server":       "--dry-run=client",
		"sweep --all-nodes --installed --config a": "give only one of",
		"plan -f " + example + " nobody":           "no such pod",
		"run --node a --pod-logs /a":               "needs --journal",
		"status --wait 1m --after-boot a":          "needs --node",
		"status --node a --wait 5":                 "5s, 5m or 5h",
		"status --node a --wait 1m --after-boot=":  "--after-boot is empty",
		"history --since soon":                     "--since",
		"history -f " + file(t, `{"v": "1"}`):      "1 line did not parse",
		"history -f " + example:                    "no line of a journal",
		"plan --from-file - --now noon":            "--now",
		"plan --from-file -":                       "stdin: there is no data",
		"plan --from-file missing.json":            "no such file",
		"doctor extra":                             "unknown command",
		"swep":                                     "Did you mean this? sweep",
	} {
		r := nodesweep(t, "", strings.Fields(args)...)
		if r.status != 2 || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: got %+v, want %q", args, r, want)
		}
	}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for _, cmd := range newRoot().Commands() {
		if r := nodesweep(t, "", cmd.Name(), "--help"); r.status != 0 || !strings.Contains(r.stdout, "Examples:") {
			t.Errorf("%s: %+v", cmd.Name(), r)
		}
	}
}

func TestPlanJSON(t *testing.T) {
	r := nodesweep(t, leftover("p", "web"), "plan", "--from-file", "-", "-o", "json", "--now", "2026-01-01T00:10:00Z")
	const want = `{"pods": [
  {"namespace":"a","name":"p","uid":"u","node":"n","phase":"Failed","ownerKind":"ReplicaSet","ownerName":"web","action":"wait",` +
		`"reason":"too-young","cause":"evicted","finishedAt":"2026-01-01T00:00:00Z","dueAt":"2026-01-01T01:00:00Z","workload":"ReplicaSet/web","outcome":"unknown"}
], "summary": {"pods":1,"terminated":1,"delete":0,"wait":1,"keep":0,"byReason":{"too-young":1},` +
		`"byOwnerKind":{"ReplicaSet":{"delete":0,"wait":1,"keep":0}},"unknownNodes":1}}
`
	if r != (result{stdout: want}) {
		t.Errorf("got %+v", r)
	}
	if r := nodesweep(t, "[]", "plan", "--from-file", "-", "-o", "json"); r.status != 0 || !json.Valid([]byte(r.stdout)) {
		t.Errorf("an empty list: %+v", r)
	}
}

func TestPlanFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--node node-3": "0 to delete, 1 waiting",
		"--min-age 0":   "4 to delete",
		"--min-age 1h":  "0 to delete",
		"--all":         "not-terminated",
		"--min-age 0 --config " + file(t, "minAge: {shutdown: never}"): "1 to delete",
	} {
		r := nodesweep(t, "", append([]string{"plan", "--from-file", example, "--now", "2026-01-03T09:05:00Z"}, strings.Fields(args)...)...)
		if !strings.Contains(r.stdout, want) {
			t.Errorf("%s: no %q in %+v", args, want, r)
		}
	}
}

func TestLikePodsDoNotBuryTheRest(t *testing.T) {
	input := leftover("lone", "zoo")
	for i := range 500 {
		input += leftover(fmt.Sprint("flood-", i), "flood")
	}
	r := nodesweep(t, input, "plan", "--from-file", "-")
	if strings.Count(r.stdout, "\n") > 15 || !strings.Contains(r.stdout, "and 497 more") || !strings.Contains(r.stdout, "a/lone") {
		t.Error(r.stdout)
	}
	if r := nodesweep(t, input, "plan", "--from-file", "-", "--all"); strings.Count(r.stdout, "a/flood-") != 500 {
		t.Error("--all does not list every pod")
	}
}

func TestNoControlCharacterReachesTheTerminal(t *testing.T) {
	const hostile = "x\x1b]0;title\a\r\t\x7f\u009b\u202e\nforged\U000e0001"
	quoted, _ := json.Marshal(hostile)
	pod, other := leftover(hostile, "web"), `{"kind": `+string(quoted)+`}`
	for _, c := range [][2]string{{pod + other, "table"}, {pod + other, "json"}, {other, "table"}} {
		r := nodesweep(t, c[0], "plan", "--from-file", "-", "-o", c[1])
		out := r.stdout + r.stderr
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Contains(out, "\nforged") {
			t.Errorf("%q", out)
		}
		var plan struct{ Pods []struct{ Name string } }
		if c[1] == "json" && (json.Unmarshal([]byte(out), &plan) != nil || plan.Pods[0].Name != hostile) {
			t.Errorf("the name does not survive: %q", out)
		}
	}
}

func imports(t *testing.T, pkg string) []string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(string(out))
}

// The clientset, a typed client, an informer factory or tools/events would each link them all.
func TestBinaryLinksOnlyTheAPIGroupsThatItReads(t *testing.T) {
	groups := slices.DeleteFunc(imports(t, "."), func(pkg string) bool { return !strings.HasPrefix(pkg, "k8s.io/api/") })
	slices.Sort(groups)
	if got := strings.ReplaceAll(strings.Join(groups, " "), "k8s.io/api/", ""); got != "apps/v1 autoscaling/v1 batch/v1 coordination/v1 core/v1 policy/v1 rbac/v1 scheduling/v1alpha3" {
		t.Errorf("linked %s", got)
	}
}

func TestImportsPointOneWay(t *testing.T) {
	const internal = "github.com/nodesweep/nodesweep/internal/"
	for pkg, barred := range map[string]string{"policy": "", "kube": "sweep", "sweep": "telemetry", "inspect/...": "sweep"} {
		for _, dep := range imports(t, internal+pkg) {
			if dep != internal+pkg && strings.HasPrefix(dep, internal+barred) {
				t.Errorf("%s imports %s", pkg, dep)
			}
		}
	}
}
