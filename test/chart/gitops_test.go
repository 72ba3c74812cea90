package chart

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/deploy"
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
	for _, install := range []string{"daemonset]", "cronjob]", "compat]\ncomponents: [deploy/journal, deploy/monitoring]"} {
		all := objects(t, kustomize(t, overlay(t, "namespace: apps\nresources: [deploy/"+install)))
		if text := fmt.Sprint(all); strings.Contains(text, "Namespace/") || strings.Contains(text, "namespace:nodesweep") || all["ServiceAccount/nodesweep"] == nil {
			t.Error(text)
		}
	}
}

func TestOwnNamespaceHasTheLevelThatTheInstallNeeds(t *testing.T) {
	for components, want := range map[string]string{
		"deploy/namespace": "restricted", "deploy/namespace, deploy/journal": "privileged", "deploy/journal, deploy/namespace": "privileged",
	} {
		all := objects(t, kustomize(t, overlay(t, "resources: [deploy/daemonset]\ncomponents: ["+components+"]")))
		labels := fmt.Sprint(field(all["Namespace/nodesweep"], "metadata.labels"))
		if strings.Count(labels, want) != 2 || all["ConfigMap/nodesweep-pod-security"] != nil {
			t.Errorf("%s: %s", components, labels)
		}
	}
}

func TestRenamedAccountStaysConfined(t *testing.T) {
	c := cluster.Start(t)
	c.CreateNamespace(t, cluster.Namespace)
	c.Kubectl(t, "apply", "-k", overlay(t, "{namePrefix: prod-, nameSuffix: -a, resources: [deploy/compat]}"))
	c.SetNode(t, "node", cluster.LongReady())
	running := cluster.Pod("default", "running", "node")
	left := cluster.Pod("default", "left", "node", cluster.ShutDown)
	c.Create(t, running, left)
	mayDelete := func(account string) func(*corev1.Pod) bool {
		id := c.PodIdentity(t, "node", corev1.PodSpec{ServiceAccountName: account, Containers: running.Spec.Containers})
		pods := cluster.NewClient(t, c.ConfigFor(id, "")).CoreV1().Pods("default")
		return func(pod *corev1.Pod) bool {
			return pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) == nil
		}
	}
	agent := mayDelete("prod-nodesweep-a")
	cluster.Await(t, 30*time.Second, "the policy to hold", func() bool { return agent(left) && !agent(running) })

	c.Kubectl(t, "create", "-n", cluster.Namespace, "serviceaccount", "admin")
	c.Kubectl(t, "create", "clusterrolebinding", "admin", "--clusterrole=cluster-admin", "--serviceaccount=nodesweep:admin")
	admin := mayDelete("admin")
	cluster.Await(t, 30*time.Second, "an administrator's account to be free of it", func() bool { return admin(running) })
}

// The Prometheus Operator names a job after its PodMonitor, unless jobLabel names a label of the pods.
func TestAlertsJobSurvivesARename(t *testing.T) {
	all := objects(t, kustomize(t, overlay(t, "{namePrefix: prod-, resources: [deploy/compat], components: [deploy/monitoring]}")))
	label, _ := field(all["PodMonitor/prod-nodesweep"], "spec.jobLabel").(string)
	if job := field(all["DaemonSet/prod-nodesweep"], "spec.template.metadata.labels").(map[string]any)[label]; job != "nodesweep" {
		t.Errorf("the job is %v", job)
	}
}

func TestAsAConditionalSubchart(t *testing.T) {
	dir := t.TempDir()
	cluster.Check(t, os.CopyFS(dir+"/charts/nodesweep", os.DirFS(cluster.Root(t)+"/deploy/helm")))
	cluster.Check(t, os.WriteFile(dir+"/Chart.yaml",
		[]byte("{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{name: nodesweep, version: "+deploy.Version()+", condition: nodesweep.enabled}]}"), 0o600))
	for enabled, want := range map[string]int{"true": 5, "false": 0} {
		parent := tool(t, "helm", "template", dir, "--kube-version", newer, "--set", "nodesweep.enabled="+enabled)
		if got, alone := len(objects(t, parent)), len(objects(t, helm(t, newer, "enabled: "+enabled))); got != want || alone != want {
			t.Errorf("enabled %s: %d objects, and %d alone", enabled, got, alone)
		}
	}
}

func TestKustomizeExampleBuilds(t *testing.T) {
	local := regexp.MustCompile(`https://\S+//(deploy/[a-z-]+)\S*`).ReplaceAllString(examples(t, "kustomize.config.k8s.io")[0], "$1")
	all := objects(t, kustomize(t, overlay(t, local)))
	settings(t, all)
	if all["Namespace/nodesweep"] == nil {
		t.Error("the example has no namespace")
	}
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

func TestNoChangeOfOursCanPruneANamespace(t *testing.T) {
	all := objects(t, kustomize(t, overlay(t, "resources: [deploy/daemonset]\ncomponents: [deploy/namespace, deploy/journal]")))
	const want = "map[argocd.argoproj.io/sync-options:Prune=false,Delete=false kustomize.toolkit.fluxcd.io/prune:disabled]"
	if got := fmt.Sprint(field(all["Namespace/nodesweep"], "metadata.annotations")); got != want {
		t.Error(got)
	}
	if branch := regexp.MustCompile(`(ref=|targetRevision: |branch: )(main|HEAD)`).FindString(read(t, "docs/talos.md") + read(t, "README.md")); branch != "" {
		t.Errorf("an example tracks a branch: %s", branch)
	}
}
