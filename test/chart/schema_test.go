package chart

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/test/cluster"
)

// configs yields good and bad ones as JSON: each listed value in each place that takes its kind, and random strings.
func configs(yield func(string) bool) {
	random := rand.New(rand.NewPCG(1, 0))
	quoted := func(texts ...string) (values []string) {
		for _, text := range texts {
			value, _ := json.Marshal(text)
			values = append(values, string(value))
		}
		return values
	}
	made := func(parts ...string) (texts []string) {
		for range 1500 {
			text := ""
			for range 1 + random.IntN(5) {
				text += parts[random.IntN(len(parts))]
			}
			texts = append(texts, text)
		}
		return quoted(texts...)
	}
	shapes := []string{"null", "true", "0", "5", "65", "1.5", "[]", "{}", `""`, `"x"`}
	const override = `{"overrides": [{"match": {"phase": "Failed"}, "minAge": %s}]}`
	const match = `{"overrides": [{"minAge": 0, "match": %s}]}`
	for _, kind := range []struct{ places, values []string }{
		{
			[]string{`{"minAge": %s}`, `{"minAge": {"other": %s}}`, `{"settleTime": %s}`, override},
			append(made("0", "1", "30", "1.5", "w", "d", "h", "m", "s", "ms", "-", "M"), quoted("never", "Never", "1 hour", "36500d", "36501d", "876000h", "5215w")...),
		},
		{
			[]string{`{"selector": %s}`, fmt.Sprintf(match, `{"selector": %s}`)},
			append(made("app", "a.b/c", "=", "!=", "==", "!", ",", " ", " in (", " notin (a", ")", ": ", "_", ">1"), quoted("app: web", "app=web,tier in (a, b),!x", strings.Repeat("a", 64))...),
		},
		{
			[]string{`{"namespaces": {"include": [%s]}}`, `{"namespaces": {"exclude": [%s]}}`, fmt.Sprintf(match, `{"namespaces": [%s]}`)},
			made("a", "z", "-", "*", "?", "[", "]", "^", "A", ".", "[a-z]"),
		},
		{
			[]string{`{"owners": [%s]}`, fmt.Sprintf(match, `{"owners": [%s]}`)},
			made("ReplicaSet", "ReplicationController", "Job", "Deployment", "Clone", "x", ".apps", ".batch", ".extensions", ".core", ".v1", ".kruise.io", ".", "-", "/"),
		},
		{[]string{`{"dryRun": %s}`, `{"terminationMessages": %s}`, `{"concurrency": %s}`}, quoted("yes", "False", "maybe", "8", "65")},
		{[]string{`{"cleanExits": [{"match": {"phase": "Failed"}, "codes": [%s]}]}`}, append(quoted("2", "255", "256", "-1", "007"), "255", "256", "-1")},
		{[]string{fmt.Sprintf(match, `{"phase": %s}`)}, quoted("Failed", "Succeeded", "Running", "failed")},
		{[]string{
			`{"owners": %s}`, `{"namespaces": %s}`, `{"namespaces": {"exclude": %s}}`, `{"overrides": %s}`, `{"overrides": [%s]}`, `{"unknown": %s}`, match,
			`{"cleanExits": %s}`, `{"cleanExits": [%s]}`, `{"cleanExits": [{"match": %s, "codes": [2]}]}`, `{"cleanExits": [{"match": {"phase": "Failed"}, "codes": %s}]}`,
			fmt.Sprintf(match, `{"owners": %s}`), fmt.Sprintf(match, `{"namespaces": %s}`), `{"minAge": {"unknown": %s}}`,
		}, nil},
	} {
		for _, place := range kind.places {
			for _, value := range append(kind.values, shapes...) {
				if !yield(fmt.Sprintf(place, value)) {
					return
				}
			}
		}
	}
}

// A config that the schema lets through and the parser refuses would crash-loop every agent at its next boot.
// Helm uses this same library, and is itself asked about a sample.
func TestSchemaAndParserAgree(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(cluster.Root(t) + "/deploy/helm/values.schema.json#/properties/config")
	cluster.Check(t, err)
	answers, differ := map[bool]int{}, 0
	for text := range configs {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		cluster.Check(t, err)
		_, refused := config.Parse("config.yaml", []byte(text))
		valid := schema.Validate(value) == nil
		// The parser reads a bare number or true as its text. The schema wants that in quotes.
		if valid != (refused == nil) && (valid || !bareScalar.MatchString(text)) {
			differ++
			if differ < 20 {
				t.Errorf("%s: the schema says %t, and the parser %v", text, valid, refused)
			}
		}
		answers[valid]++
		if answers[valid]%400 == 1 && !strings.Contains(text, "null") && (helm(t, newer, "config: "+text).Status == 0) != valid {
			t.Errorf("%s: helm does not say %t", text, valid)
		}
	}
	t.Logf("%d accepted, %d refused", answers[true], answers[false])
	if answers[true] < 1000 || answers[false] < 1000 {
		t.Error("the configs are too one-sided")
	}
}

var bareScalar = regexp.MustCompile(`("selector": |\[)(true|[\d.]+)[]}]`)
