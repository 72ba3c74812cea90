package chart

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// overlay writes a kustomization beside a copy of deploy.
func overlay(t *testing.T, kustomization string) string {
	dir := t.TempDir()
	cluster.Check(t, os.CopyFS(dir+"/deploy", os.DirFS(cluster.Root(t)+"/deploy")))
	cluster.Check(t, os.WriteFile(dir+"/kustomization.yaml", []byte(kustomization), 0o600))
	return dir
}

func examples(t *testing.T, containing string) (found []string) {
	for _, m := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, "docs/talos.md"), -1) {
		if strings.Contains(m[1], containing) {
			found = append(found, m[1])
		}
	}
	if len(found) == 0 {
		t.Fatalf("no example has %q", containing)
	}
	return found
}

func TestExistingNamespaceIsNotTakenOver(t *testing.T) {
	for _, components := range []string{"deploy/existing-namespace, deploy/journal", "deploy/journal, deploy/monitoring, deploy/existing-namespace"} {
		all := objects(t, kustomize(t, overlay(t, "namespace: kube-system\nresources: [deploy/compat]\ncomponents: ["+components+"]")))
		if text := fmt.Sprint(all); all["Namespace/kube-system"] != nil || strings.Contains(text, "namespace:nodesweep") || all["DaemonSet/nodesweep"] == nil {
			t.Error(text)
		}
	}
}

func TestAsAConditionalSubchart(t *testing.T) {
	dir := t.TempDir()
	cluster.Check(t, os.CopyFS(dir+"/charts/nodesweep", os.DirFS(cluster.Root(t)+"/deploy/helm")))
	cluster.Check(t, os.WriteFile(dir+"/Chart.yaml",
		[]byte("{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{name: nodesweep, version: 0.0.0-dev, condition: nodesweep.enabled}]}"), 0o600))
	for enabled, want := range map[string]int{"true": 5, "false": 0} {
		parent := tool(t, "helm", "template", dir, "--kube-version", newer, "--set", "nodesweep.enabled="+enabled)
		if got, alone := len(objects(t, parent)), len(objects(t, helm(t, newer, "enabled: "+enabled))); got != want || alone != want {
			t.Errorf("enabled %s: %d objects, and %d alone", enabled, got, alone)
		}
	}
}

func TestKustomizeExampleBuilds(t *testing.T) {
	local := regexp.MustCompile(`https://\S+//(deploy/[a-z-]+)\S*`).ReplaceAllString(examples(t, "kustomize.config.k8s.io")[0], "$1")
	settings(t, objects(t, kustomize(t, overlay(t, local))))
}

func TestFluxExampleFitsFluxsOwnCRDs(t *testing.T) {
	c := cluster.Start(t)
	c.Kubectl(t, "apply", "--server-side", "-f", cluster.WriteFile(t, "flux.yaml", cluster.Run(t, c.Command(t, "flux", "install", "--export"))))
	c.Kubectl(t, "wait", "crd", "--all", "--for=condition=Established")
	for _, example := range examples(t, "fluxcd.io/") {
		c.Kubectl(t, "apply", "--validate=strict", "--warnings-as-errors", "-f", cluster.WriteFile(t, "example.yaml", example))
	}
	values, err := yaml.JSONToYAML([]byte(c.Kubectl(t, "get", "-n", "flux-system", "helmrelease/nodesweep", "-o", "jsonpath={.spec.values}")))
	cluster.Check(t, err)
	dashboard := objects(t, helm(t, newer, string(values)))["ConfigMap/nodesweep-dashboard"]
	if !strings.Contains(fmt.Sprint(field(dashboard, "metadata.annotations")), "kustomize.toolkit.fluxcd.io/substitute:disabled") {
		t.Error(field(dashboard, "metadata"))
	}
}
