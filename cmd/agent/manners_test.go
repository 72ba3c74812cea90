package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func planExample(t *testing.T, args string) result {
	return nodesweep(t, "", append([]string{"plan", "-f", example, "--now", "2026-01-03T09:05:00Z"}, strings.Fields(args)...)...)
}

func TestPlanHasKubectlsManners(t *testing.T) {
	for args, want := range map[string]string{
		"-n shop -o name":                       "pod/mail-84d7b-hq6wd pod/web-5d9c7-2xk8q pod/web-5d9c7-m4vzt",
		"-n other -o name":                      "",
		"-A -l nothing=has-this --no-headers":   "",
		"--no-headers -n shop mail-84d7b-hq6wd": "shop/mail-84d7b-hq6wd node-1 ReplicaSet/mail-84d7b Failed shutdown 13m delete leftover",
		"--no-headers -o wide shop/debug":       "shop/debug node-1 <none> Succeeded - 13m keep no-controller <none> clean 0",
		"--no-headers -o wide mail-84d7b-hq6wd": "shop/mail-84d7b-hq6wd node-1 ReplicaSet/mail-84d7b Failed shutdown 13m delete leftover Deployment/mail killed 137",
	} {
		if r := planExample(t, args); r.status != 0 || strings.Join(strings.Fields(r.stdout), " ") != want {
			t.Errorf("%s: %+v", args, r)
		}
	}
	text := strings.Join(strings.Fields(planExample(t, "-n shop pod/mail-84d7b-zp2nf").stdout), " ")
	for _, want := range []string{"wait, too-young It ended less than", "Minimum age: 1h", "Due: 2026-01-03T09:40:00Z"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestPlanYAMLIsItsJSON(t *testing.T) {
	for _, args := range []string{"", "-n other"} {
		var fromJSON, fromYAML any
		_ = yaml.Unmarshal([]byte(planExample(t, args+" -o json").stdout), &fromJSON)
		if err := yaml.Unmarshal([]byte(planExample(t, args+" -o yaml").stdout), &fromYAML); err != nil || fromJSON == nil || !reflect.DeepEqual(fromJSON, fromYAML) {
			t.Errorf("%v\n%v\n%v", err, fromJSON, fromYAML)
		}
	}
}

func TestPlanReadsEveryFileAndSaysWhatMisleads(t *testing.T) {
	page := file(t, `{"kind": "PodList", "metadata": {"continue": "x"}, "items": [`+leftover("p", "web")+`]}`)
	paused := file(t, `{"kind": "Node", "metadata": {"name": "n", "annotations": {"nodesweep/keep": "true"}}}`)
	if r := nodesweep(t, "", "plan", "-f", page, "-f", paused); !strings.Contains(r.stdout, "node-paused") || !strings.Contains(r.stderr, "only one page") {
		t.Errorf("%+v", r)
	}
	if r := planExample(t, "--config "+file(t, "owners: [StatefulSet.apps]")); !strings.Contains(r.stderr, "lacks ReplicaSet.apps") || !strings.Contains(r.stderr, "keeps 5 pods") {
		t.Errorf("%+v", r)
	}
}

func TestAsAKubectlPlugin(t *testing.T) {
	run := func(args ...string) string {
		var out strings.Builder
		execute(t.Context(), args, nil, &out, &out)
		return out.String()
	}
	if help := run("/bin/kubectl-nodesweep", "status", "--help"); !strings.Contains(help, "kubectl nodesweep status [flags]") || strings.Contains(help, "  nodesweep ") {
		t.Error(help)
	}
	if got := run("kubectl_complete-nodesweep", "plan", "-o", ""); !strings.HasPrefix(got, "table\njson\nyaml\nwide\n") {
		t.Error(got)
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		if !strings.Contains(run("nodesweep", "completion", shell), fmt.Sprint(shell, " completion")) {
			t.Errorf("no completion for %s", shell)
		}
	}
}

func TestHistoryAsYAMLIsItsJSON(t *testing.T) {
	var fromJSON, fromYAML any
	history := func(format string) []byte {
		return []byte(nodesweep(t, "", "history", "-f", "../../examples/journal.jsonl", "-o", format).stdout)
	}
	err := errors.Join(json.Unmarshal(history("json"), &fromJSON), yaml.Unmarshal(history("yaml"), &fromYAML))
	if err != nil || !reflect.DeepEqual(fromJSON, fromYAML) || !bytes.HasPrefix(history("yaml"), []byte("pods:\n- ")) {
		t.Errorf("%v: %s", err, history("yaml"))
	}
}
