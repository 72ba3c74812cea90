package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/nodesweep/nodesweep/internal/policy"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, content string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	write(t, path, content)
	return Load(path)
}

func TestAcceptedFilesChangeOnlyWhatTheyName(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("dryRun: true\r\n")
	const dry = "dryRun: false -> true"
	for content, want := range map[string]string{
		"{}": "", "namespaces:\n  # include: [a]\nselector:\n": "",
		"dryRun: true": dry, "dryRun: Yes": dry, `{"dryRun": "true"}`: dry, "\ufeffdryRun: true\r\n": dry, utf16: dry, "---\ndryRun: true\n---\n": dry,

		"minAge: {evicted: never}":                "minAge.evicted: 1h -> never",
		"minAge: {other: 1d}":                     "minAge.unmarked: 0s -> 24h; minAge.other: 1h -> 24h",
		"minAge: {other: 1w1.5d30m, unmarked: 0}": "minAge.other: 1h -> 204h30m",
		"minAge: {evicted: 10m}":                  "minAge.evicted: 1h -> 10m",
		"settleTime: 0":                           "settleTime: 30s -> 0s",
		"minAge: 1h":                              "minAge.shutdown: 0s -> 1h; minAge.unmarked: 0s -> 1h; minAge.rejected: 1m -> 1h",
		"concurrency: 64":                         "concurrency: 8 -> 64",
		`selector: "!keep,app in (a)"`:            `selector: "" -> "app in (a),!keep"`,
		"namespaces: {exclude: [a-*]}":            "namespaces.exclude: [] -> [a-*]",
		"overrides: [{match: {namespaces: [a*], phase: Failed}, minAge: {other: 1d}}]": "overrides: [] -> [{namespaces: [a*], phase: Failed, other: 24h}]",
		"owners: []": "owners: [ReplicaSet.apps StatefulSet.apps DaemonSet.apps] -> []",
		"settleTime: &a 1h\nminAge: {evicted: *a}": "settleTime: 30s -> 1h",

		"owners: [CloneSet.apps.kruise.io, ReplicaSet.apps, ReplicationController, Job.batch.volcano.sh]": "owners: [ReplicaSet.apps StatefulSet.apps DaemonSet.apps] -> " +
			"[CloneSet.apps.kruise.io ReplicaSet.apps ReplicationController Job.batch.volcano.sh]",
	} {
		c, err := load(t, content)
		if err != nil {
			t.Errorf("%q: %v", content, err)
		} else if got := strings.Join(c.Changes(Default()), "; "); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

func TestErrorsNameTheKeyTheLineAndTheRemedy(t *testing.T) {
	for content, want := range map[string]string{
		"\n\nminAge:\n  evicted: 1 hour":  `config.yaml:4: minAge.evicted: "1 hour" is not a duration; write 1h`,
		"":                                "the file is empty; write {} for the defaults",
		"# nothing\n":                     "write {} for the defaults",
		"---\n":                           "write {} for the defaults",
		"owners: [ReplicaSet.app]":        "write ReplicaSet.apps",
		"owners: [ReplicaSet.extensions]": "write ReplicaSet.apps",
		"minAge: 2 days":                  "write 2d",
		"minAge: 1 hr and 30 mins":        "write 1h30m",
		"minAge: PT15M":                   "write 15m",
		"minAge: 1,5h":                    "write 1.5h",
		"minAge: 90":                      "90s, 90m or 90h",
		"minAge: -1h":                     "negative",
		"minAge: 999999999d":              "is not a duration",
		"minAge: 5200w36000d870000h":      "is not a duration",
		"minAge:":                         "minAge: has no value",
		"minAge: [1h]":                    "expected one value",
		"settleTime: never":               "is not a duration",

		"dry_run: true":                "config.yaml:1: dry_run: unknown key; did you mean dryRun?",
		"minage: 1h":                   "did you mean minAge?",
		"settle: 1s":                   "did you mean settleTime?",
		"minAge: {evited: 1h}":         "minAge.evited: unknown key; did you mean evicted?",
		"namespaces: {excludes: [a]}":  "did you mean exclude?",
		"colour: red":                  "the keys here are cleanExits, concurrency,",
		"apiVersion: v1":               "looks like a ConfigMap",
		"dryRun: true\ndryRun: false":  "config.yaml:2: dryRun: duplicate key, already set on line 1",
		"{}\n---\ndryRun: true":        "a second YAML document",
		"minAge:\n\tother: 1h":         "config.yaml:2: not valid YAML",
		"- a":                          "expected key: value lines",
		"dryRun: maybe":                "neither true nor false",
		"dryRun:":                      "has no value",
		"concurrency: 0":               "from 1 to 64",
		"selector: app=(":              "is not a label selector",
		"selector: !keep":              "needs quotes",
		"selector: ! keep":             "needs quotes",
		"selector: &a ! keep":          "config.yaml:1: selector: starts with !",
		"selector: &a # why\n  ! keep": "needs quotes",
		"dryRun: no\rselector: ! keep": "config.yaml:2: selector: starts with !",
		"# \u2028\nselector: ! keep":   "needs quotes",
		"selector: !<!> keep":          "needs quotes",
		"selector: !!str keep":         "needs quotes",
		"owners: &a [*a]":              "config.yaml: anchor 'a' value contains itself",
		"owners: [" + strings.Repeat("a,", 2e5) + "]": "limit of 100,000",
		"selector: {app: web}":                        "expected one value",
		"namespaces: [a]":                             "the keys are exclude, include",
		"namespaces: {exclude: a}":                    "write [a]",
		"namespaces: {exclude: [Prod]}":               "can match no namespace",
		`namespaces: {exclude: ["a,b"]}`:              "can match no namespace",
		`namespaces: {exclude: ["a.*"]}`:              "can match no namespace",
		`namespaces: {exclude: ["[a"]}`:               "can match no namespace",
		"namespaces: {include: [!prod a]}":            "needs quotes",

		"overrides: {match: {}}":                                   "expected a list",
		"overrides: [{minAge: 1h}]":                                "needs both match and minAge",
		"overrides: [{match: {phase: Failed}}]":                    "needs both match and minAge",
		"overrides: [{match: {}, minAge: 0s}]":                     "overrides.match: is empty",
		"overrides: [{match: {namespaces: []}, minAge: 0s}]":       "overrides.match.namespaces: is empty",
		`overrides: [{match: {selector: " "}, minAge: 0s}]`:        "overrides.match.selector: is empty",
		"overrides: [{match: {namespace: [a]}, minAge: 0s}]":       "did you mean namespaces?",
		"overrides: [{match: {phase: Completed}, minAge: 0s}]":     "write Succeeded",
		"overrides: [{match: {owners: [Job.batch]}, minAge: 0}]":   "its history",
		"overrides:\n- match:\n    selector: ! keep\n  minAge: 0s": "config.yaml:3: overrides.match.selector: starts with !",

		"cleanExits: [{codes: [2]}]":                           "needs both match and codes",
		"cleanExits: [{match: {}, codes: [2]}]":                "cleanExits.match: is empty",
		"cleanExits: [{match: {phase: Failed}, codes: [256]}]": "not an exit code",

		"owners:":                        "write [] for none",
		"owners: [ReplicaSet]":           "write ReplicaSet.apps",
		"owners: [statefulsets.apps]":    "write StatefulSet.apps",
		"owners: [apps/v1/DaemonSet]":    "write DaemonSet.apps",
		"owners: [ReplicaSet.v1.apps]":   "write ReplicaSet.apps",
		"owners: [Deployment.apps]":      "write ReplicaSet.apps",
		"owners: [CloneSet]":             "has no group; write Kind.group",
		"owners: [clonesets.kruise.io]":  "spelt as in the pod's ownerReferences",
		"owners: [Job.batch]":            "its history",
		"owners: [Job]":                  "its history",
		"owners: [Job.extensions]":       "its history",
		"owners: [Node]":                 "mirror pods",
		strings.Repeat("#", MaxSize+1):   "limit of 1 MiB",
		"a: " + strings.Repeat("[", 2e4): "max depth",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", content, err, want)
		}
	}
}

func TestRunawayAliasesAreRefused(t *testing.T) {
	laughs := "l0: &l0 [ha]\n"
	for i := range 9 {
		laughs += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d,", i), 10))
	}
	wideOverride := "&o {minAge: 1h, match: {namespaces: [" + strings.Repeat("a,", 10_000) + "]}}"
	overrides := "overrides: [" + wideOverride + strings.Repeat(",*o", 999) + "]\n"
	const excessive = "config.yaml: document contains excessive aliasing"

	for name, c := range map[string]struct{ content, want string }{
		"a map that contains itself": {"namespaces: &n {include: *n}", "config.yaml: anchor 'n' value contains itself"},
		"a billion laughs":           {laughs, excessive},
		"valid overrides":            {overrides, excessive},
		"beside a duplicate key":     {overrides + "dryRun: true\ndryRun: true", `line 3: mapping key "dryRun" already defined at line 2`},
	} {
		_, err := load(t, c.content)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestPipeIsReadOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	check(t, syscall.Mkfifo(path, 0o600))
	go func() { _ = os.WriteFile(path, []byte("concurrency: 3"), 0o600) }()
	if c, err := Load(path); err != nil || c.Concurrency != 3 {
		t.Errorf("with a writer: %+v, %v", c, err)
	}
	Watch(t.Context(), path, nil) // It returns.
}

func longList() string {
	var globs []string
	for i := range 70_000 {
		globs = append(globs, fmt.Sprintf("team-%d-*", i))
	}
	return "namespaces: {exclude: [" + strings.Join(globs, ",") + "]}"
}

func TestLongListOfGlobsIsObeyed(t *testing.T) {
	c, err := load(t, longList())
	check(t, err)
	for namespace, want := range map[string]policy.Action{"team-69999-a": policy.Keep, "team-70000-a": policy.Delete} {
		if got := policy.Decide(leftover(namespace), nil, c.Policy, time.Now()).Action; got != want {
			t.Errorf("%s: got %s", namespace, got)
		}
	}
}

func leftover(namespace string) *policy.Pod {
	return &policy.Pod{Namespace: namespace, Node: "n", Phase: "Failed", StatusReason: "Terminated", Owner: policy.ReplicaSet()}
}

func FuzzParse(f *testing.F) {
	f.Add("owners: [ReplicaSet.apps]\nminAge: {other: 1d}\nselector: a=b\nnamespaces: {include: [a*]}\nconcurrency: 2")
	f.Fuzz(func(t *testing.T, content string) {
		c, err := Parse("config.yaml", []byte(content))
		if err == nil && (c.Concurrency < 1 || c.Policy.SettleTime < 0 || strings.Contains(c.Settings()[0].Value+" ", "Job.batch ")) {
			t.Errorf("accepted %+v", c)
		}
	})
}
