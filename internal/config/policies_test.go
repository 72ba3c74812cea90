package config

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/policy"
)

func TestPoliciesFromPublicReports(t *testing.T) {
	var cases []struct {
		ID     string
		Config json.RawMessage
		Now    time.Time
		Expect struct{ Action, Reason string }
		Items  [2]json.RawMessage
	}
	content, err := os.ReadFile("testdata/policies.json")
	check(t, err)
	check(t, json.Unmarshal(content, &cases))
	for _, c := range cases {
		var pod corev1.Pod
		var node corev1.Node
		check(t, json.Unmarshal(c.Items[0], &pod))
		check(t, json.Unmarshal(c.Items[1], &node))
		cfg, err := Parse(c.ID, c.Config)
		check(t, err)
		if v := policy.Decide(policy.NewPod(&pod), new(policy.NewNode(&node)), cfg.Policy, c.Now); v.Action.String() != c.Expect.Action || string(v.Reason) != c.Expect.Reason {
			t.Errorf("%s: got %+v, want %+v", c.ID, v, c.Expect)
		}
	}
	if len(cases) != 5 {
		t.Errorf("%d cases", len(cases))
	}
}

func TestWhichAgeCounts(t *testing.T) {
	const failed = "{match: {phase: Failed}, minAge: "
	for _, c := range [][3]string{
		{"overrides: [" + failed + "2h}, " + failed + "3h}]", "", "2h"},
		{"overrides: [" + failed + "{evicted: 2h}}, " + failed + "3h}]", "", "1m"},
		{"overrides: [{match: {phase: Failed, namespaces: [other]}, minAge: 2h}]", "", "1m"},
		{"overrides: [{match: {owners: [ReplicaSet.apps], namespaces: [sh*], selector: '!x'}, minAge: 0s}]", "", "0s"},
		{"{minAge: {rejected: never}, overrides: [" + failed + "0s}]}", "", "never"},
		{"{minAge: {evicted: never}, overrides: [" + failed + "0s}]}", "", "never"},
		{"overrides: [" + failed + "{evicted: never}}]", "exactly", "never"},
		{"overrides: [" + failed + "1w}]", "exactly", "1h"},
		{"overrides: [" + failed + "0s}]", "at least", "1h"},
		{"minAge: 1w", "at least", "168h"},
	} {
		cfg, err := Parse("config", []byte(c[0]))
		check(t, err)
		p := map[string]policy.Policy{"": cfg.Policy, "exactly": cfg.Policy.WithMinAge(time.Hour), "at least": cfg.Policy.WithMinAgeAtLeast(time.Hour)}[c[1]]
		pod := leftover("shop")
		pod.StatusReason = "Evicted"
		if got := FormatAge(p.MinAgeOf(pod, policy.Rejected)); got != c[2] {
			t.Errorf("%s, %s 1h: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestOverrideOfOtherOnlyLengthensUnmarked(t *testing.T) {
	for other, want := range map[string]string{"10m": "24h", "2d": "48h", "never": "never"} {
		cfg, err := Parse("config", []byte("{minAge: {unmarked: 1d}, overrides: [{match: {phase: Failed}, minAge: {other: "+other+"}}]}"))
		check(t, err)
		if got := FormatAge(cfg.Policy.MinAgeOf(leftover("shop"), policy.Unmarked)); got != want {
			t.Errorf("other: %s gives unmarked %s, want %s", other, got, want)
		}
	}
}
