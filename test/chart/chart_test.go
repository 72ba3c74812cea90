// Package chart tests the Helm chart and the alerts. It needs helm and promtool.
package chart

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/test/cluster"
)

const (
	everything = "{monitoring: {podMonitor: {enabled: true}, alerts: {enabled: true, uncleanShutdown: true, crash: true}, dashboard: {enabled: true}}, " +
		"networkPolicy: {enabled: true}, journal: {enabled: true}, quietReboot: true, report: {enabled: true}}"
	newer = "1.36.0"
	older = "1.35.9-eks-1"
)

func TestMain(m *testing.M) {
	os.Exit(cluster.Main(func(t cluster.T) { cluster.RunTests(t, m.Run) }))
}

func tool(t *testing.T, name string, args ...string) cluster.Result {
	cmd := cluster.Command(t, name, args...)
	cmd.Dir, cmd.Env = cluster.Root(t), append(os.Environ(), "KUBECONFIG=/dev/null")
	return cluster.Try(t, cmd)
}

func helm(t *testing.T, version string, values ...string) cluster.Result {
	args := []string{"template", "nodesweep", "deploy/helm", "--namespace", cluster.Namespace, "--kube-version", version}
	for _, v := range values {
		args = append(args, "--values", cluster.WriteFile(t, "values.yaml", "---\n"+v))
	}
	return tool(t, "helm", args...)
}

func kustomize(t *testing.T, dir string) cluster.Result {
	return tool(t, filepath.Join(cluster.Binaries(t), "kubectl"), "kustomize", dir)
}

// objects maps Kind/name to each object that was rendered.
func objects(t *testing.T, r cluster.Result) map[string]map[string]any {
	t.Helper()
	if r.Status != 0 {
		t.Fatal(r.Stderr)
	}
	all := map[string]map[string]any{}
	for doc := range strings.SplitSeq(r.Stdout, "\n---\n") {
		var o unstructured.Unstructured
		cluster.Check(t, yaml.UnmarshalStrict([]byte(doc), &o.Object))
		if o.Object != nil {
			all[o.GetKind()+"/"+o.GetName()] = o.Object
		}
	}
	return all
}

func field(o map[string]any, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o, strings.Split(path, ".")...)
	return value
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(filepath.Join(cluster.Root(t), path))
	cluster.Check(t, err)
	return string(content)
}

// settings replaces the config file's text by what the agent makes of it.
func settings(t *testing.T, all map[string]map[string]any) {
	data := all["ConfigMap/nodesweep"]["data"].(map[string]any)
	c, err := config.Load(cluster.WriteFile(t, "config.yaml", data["config.yaml"].(string)))
	cluster.Check(t, err)
	data["config.yaml"] = fmt.Sprint(c.Changes(config.Default()))
}

func TestChartAndKustomizeDoNotDrift(t *testing.T) {
	for install, version := range map[string]string{"daemonset": newer, "compat": older} {
		dir := overlay(t, "resources: [deploy/"+install+"]\ncomponents: [deploy/monitoring, deploy/unclean-alert, deploy/crash-alert, deploy/journal, deploy/quiet-reboot, deploy/report]")
		for source, values := range map[string]string{"deploy/" + install: "{}", dir: everything} {
			want, got := objects(t, kustomize(t, source)), objects(t, helm(t, version, values, "image: {tag: dev}"))
			settings(t, want)
			settings(t, got)
			// The one difference that is meant: the chart's policy also names the owners.
			if spec, ok := got["ValidatingAdmissionPolicy/nodesweep"]["spec"].(map[string]any); ok {
				rules := spec["validations"].([]any)
				spec["validations"] = rules[:len(rules)-1]
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s (-kustomize +chart):\n%s", install, diff)
			}
		}
	}
}

func TestJournalWithoutLastLinesCannotReadLogs(t *testing.T) {
	text := fmt.Sprint(objects(t, helm(t, newer, "journal: {enabled: true, lastLines: false}")))
	if !strings.Contains(text, "--journal=") || strings.Contains(text, "/var/log/pods") || strings.Contains(text, "supplementalGroups") {
		t.Error(text)
	}
}

func TestInstallsApplyFromAGitURL(t *testing.T) {
	repo := t.TempDir()
	cluster.Check(t, os.CopyFS(repo+"/deploy", os.DirFS(cluster.Root(t)+"/deploy")))
	for _, args := range []string{"init -q -b main", "add .", "-c user.name=test -c user.email=test@example.test commit -qm test"} {
		cluster.Run(t, cluster.Command(t, "git", append([]string{"-C", repo}, strings.Fields(args)...)...))
	}
	for _, install := range []string{"daemonset", "compat", "cronjob"} {
		if !reflect.DeepEqual(objects(t, kustomize(t, "file://"+repo+"//deploy/"+install+"?ref=main")), objects(t, kustomize(t, "deploy/"+install))) {
			t.Errorf("%s differs when it comes from git", install)
		}
	}
}

func TestScope(t *testing.T) {
	for _, c := range []struct {
		scope, version      string
		impersonate, policy bool
	}{
		{"auto", "1.36.0-rc.1", true, false},
		{"auto", "1.30.0", false, true},
		{"node-identity", older, true, false},
		{"policy", newer, false, true},
		{"none", newer, false, false},
	} {
		r := helm(t, c.version, "scope: "+c.scope)
		if strings.Contains(r.Stdout, "--impersonate-node") != c.impersonate || strings.Contains(r.Stdout, "[list, watch, delete]") == c.impersonate ||
			(objects(t, r)["ValidatingAdmissionPolicyBinding/nodesweep"] != nil) != c.policy {
			t.Errorf("%+v:\n%s", c, r.Stdout)
		}
	}
}

func TestSchemaRefusesMistakes(t *testing.T) {
	for values, want := range map[string]string{
		"scop: none": "scop", "scope: node": "scope", "image: {tags: a}": "tags", "image: {digest: abc}": "digest",
		"config: {dryrun: true}": "dryrun", "config: {minAge: {evited: 1h}}": "minAge", "config: {settleTime: 30}": "settleTime",
		"config: {minAge: 1 hour}": "minAge", "config: {owners: [Job.batch]}": "owners", "config: {owners: [Node]}": "owners",
		"config: {owners: [ReplicaSet]}": "owners", "config: {owners: [Deployment.apps]}": "owners", "config: {namespaces: {exclude: [Prod]}}": "exclude",
		"resources: {limit: {}}": "limit", "tolerations: [{operater: Exists}]": "operater", "monitoring: {alerts: {enable: true}}": "enable",
		"podLabels: {app.kubernetes.io/name: x}": "podLabels", "config: {selector: 'app: web'}": "selector",
		"journal: {hostPath: /var/lib}": "hostPath", "report: {failOn: [dirty]}": "failOn", "config: {cleanExits: [{codes: [2]}]}": "cleanExits",
	} {
		if r := helm(t, newer, values); r.Status == 0 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: got %q", values, r.Stderr)
		}
	}
}

func TestValuesReachTheObjects(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	all := objects(t, helm(t, older, everything, `
image: {repository: r.example/n, tag: ignored, digest: "`+digest+`", pullPolicy: Always}
imagePullSecrets: [{name: pull}]
config: {minAge: 1d, settleTime: 0, concurrency: 4, selector: "!keep"}
resources: {limits: {memory: 128Mi}}
goMemLimit: 64MiB
journal: {hostPath: /var/lib/nodesweep, podLogsPath: /mnt/logs}
tolerations: []
quietReboot: false
affinity: {nodeAffinity: {}}
updateStrategy: {type: OnDelete}
commonLabels: {shared: all}
nodeSelector: {pool: a}
priorityClassName: high
report: {schedule: "0 6 * * 1", timeZone: Europe/Berlin, since: 1w, failOn: [crash, outage=60s]}
labels: {team: infra}
annotations: {note: b}
podLabels: {only: pods}
podAnnotations: {pod: c}
monitoring: {labels: {release: prom}, podMonitor: {interval: 1m}, alerts: {exclude: [NodesweepNodeWithoutAgent]}}
networkPolicy: {from: [{podSelector: {matchLabels: {app: prom}}}], apiServerPorts: [8443]}`))
	settings(t, all)
	for name, o := range all {
		if field(o, "metadata.labels.team") != "infra" || field(o, "metadata.labels.shared") != "all" || field(o, "metadata.annotations.note") != "b" {
			t.Errorf("%s lacks the common label or annotation", name)
		}
	}
	for name, wants := range map[string][]string{
		"DaemonSet/nodesweep": {
			`"image":"r.example/n@` + digest, `"imagePullPolicy":"Always"`, `"imagePullSecrets":[{"name":"pull"}]`, `"limits":{"memory":"128Mi"}`,
			`"value":"64MiB"`, `"pool":"a"`, `"priorityClassName":"high"`, `"only":"pods","shared":"all","team":"infra"`, `"annotations":{"pod":"c"}`,
			`"affinity":{"nodeAffinity":{}}`, `"updateStrategy":{"type":"OnDelete"}`, `"path":"/var/lib/nodesweep"`, `"path":"/mnt/logs"`,
		},
		"CronJob/nodesweep-report": {
			`"schedule":"0 6 * * 1"`, `"timeZone":"Europe/Berlin"`, `"--since=1w","--fail-on=crash,outage=60s"`, `"image":"r.example/n@` + digest, `"imagePullSecrets":[{"name":"pull"}]`,
		},
		"ConfigMap/nodesweep":     {"minAge.other: 1h", "24h", "settleTime", "concurrency", "!keep"},
		"PodMonitor/nodesweep":    {`"release":"prom"`, `"interval":"1m"`},
		"NetworkPolicy/nodesweep": {`"app":"prom"`, `"port":8443`},
	} {
		text, _ := json.Marshal(all[name])
		for _, want := range wants {
			if !strings.Contains(string(text), want) {
				t.Errorf("%s lacks %s: %s", name, want, text)
			}
		}
	}
	if text := fmt.Sprint(all); strings.Contains(text, "NodeWithoutAgent") || strings.Contains(text, "tolerations") {
		t.Error("the excluded alert or the default tolerations are still there")
	}
}

func TestExtraTolerationsAndNoMemoryLimit(t *testing.T) {
	for _, quiet := range []string{"true", "false"} {
		text := fmt.Sprint(objects(t, helm(t, newer, "{goMemLimit: null, extraTolerations: [{key: mine}], quietReboot: "+quiet+"}")))
		if strings.Contains(text, "GOMEMLIMIT") || !strings.Contains(text, "operator:Exists] map[key:mine]]") {
			t.Error(text)
		}
	}
}

func TestPolicyFollowsTheOwners(t *testing.T) {
	c := cluster.Start(t)
	c.CreateNamespace(t, cluster.Namespace)
	c.Apply(t, helm(t, c.Version.String(), "{scope: policy, config: {owners: [ReplicaSet.apps, CloneSet.apps.kruise.io, ReplicationController]}}").Stdout)
	c.SetNode(t, "node", cluster.LongReady())
	pods := cluster.NewClient(t, c.ConfigFor(c.AgentIdentity(t, "node"), "")).CoreV1().Pods("default")
	allowed := func(owner string) bool {
		apiVersion, kind, _ := strings.Cut(owner, " ")
		pod := cluster.Pod("default", "pod", "node", cluster.ShutDown, cluster.OwnedBy(apiVersion, kind, "x"))
		c.Remove(t, pod)
		c.Create(t, pod)
		return pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}) == nil
	}
	cluster.Await(t, time.Minute, "the policy to hold", func() bool { return allowed("apps/v1 ReplicaSet") && !allowed("batch/v1 Job") })
	for owner, want := range map[string]bool{
		"apps.kruise.io/v1alpha1 CloneSet": true, "extensions/v1beta1 ReplicaSet": false, "v1 ReplicationController": true,
		"apps/v1 StatefulSet": false, "example.test/v1 CloneSet": false,
	} {
		if got := allowed(owner); got != want {
			t.Errorf("%s: allowed %t, want %t", owner, got, want)
		}
	}
}

func TestAlerts(t *testing.T) {
	all, groups := objects(t, helm(t, newer, everything)), []any{}
	for _, name := range []string{"nodesweep", "nodesweep-unclean", "nodesweep-crash"} {
		groups = append(groups, field(all["PrometheusRule/"+name], "spec.groups").([]any)...)
	}
	rules, err := yaml.Marshal(map[string]any{"groups": groups})
	cluster.Check(t, err)
	dir := filepath.Dir(cluster.WriteFile(t, "rules.yaml", string(rules)))
	cluster.Check(t, os.WriteFile(dir+"/test.yaml", []byte(read(t, "test/chart/alerts_test.yaml")), 0o600))
	if r := tool(t, "promtool", "test", "rules", dir+"/test.yaml"); r.Status != 0 {
		t.Error(r.Stdout, r.Stderr)
	}

	alerts := read(t, "deploy/helm/files/alerts.yaml") + read(t, "deploy/helm/files/unclean/alerts.yaml") + read(t, "deploy/helm/files/crash/alerts.yaml")
	for _, m := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(alerts, -1) {
		if !strings.Contains(alerts, "/docs/operating.md#"+strings.ToLower(m[1])+"\n") || !strings.Contains(read(t, "docs/operating.md"), "### "+m[1]+"\n") {
			t.Errorf("%s does not link to its remedy", m[1])
		}
	}
}

func TestQuietRebootKeepsTheUsersTolerations(t *testing.T) {
	all := objects(t, helm(t, newer, "{quietReboot: true, tolerations: [{key: mine, operator: Exists}]}"))
	text := fmt.Sprint(field(all["DaemonSet/nodesweep"], "spec.template.spec.tolerations"))
	if !strings.Contains(text, "key:mine") || !strings.Contains(text, "key:CriticalAddonsOnly") {
		t.Error(text)
	}
}

// The agent's log has other pods' termination messages, and whoever can read its pod can read its status.
func TestNoInstallCopiesItsLogIntoItsStatus(t *testing.T) {
	journal := overlay(t, "{resources: [deploy/compat], components: [deploy/journal]}")
	for _, r := range []cluster.Result{helm(t, newer, everything), kustomize(t, journal), kustomize(t, "deploy/cronjob")} {
		if text := fmt.Sprint(objects(t, r)); strings.Contains(text, "FallbackToLogsOnError") {
			t.Error(text)
		}
	}
}
