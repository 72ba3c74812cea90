//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/deploy"
	"github.com/nodesweep/nodesweep/internal/inspect/doctor"
	"github.com/nodesweep/nodesweep/test/cluster"
)

func TestDefaultInstall(t *testing.T) {
	t.Parallel()
	l := newLab(t, 3, compiled)
	l.run("make deploy", func(l *lab) {
		expectText(l.T, l.do("exec", "make", "deploy", "IMAGE="+image, "VERSION=first"),
			`About to apply deploy/daemonset to the context "lab"`, "successfully rolled out")
	})
	l.run("rolling reboot under Prometheus", func(l *lab) {
		p := l.startPrometheus()
		rollingReboot(l)
		p.expectTrueCounts()
	})
	l.run("history from the agents' logs", func(l *lab) {
		r := l.try("exec", binary, "history", "--since", "1h")
		expectText(l.T, r.Stdout, "node-1, rebooted, back at ", "node-3, rebooted, back at ", "Deployment/stubborn", "stubborn was killed")
		expectText(l.T, r.Stderr, "They reach back: node-")
		l.expectSweptAsAudited(time.Now().Add(-time.Hour))
	})
	l.run("ConfigMap edit", func(l *lab) {
		l.awaitReload("settleTime: 30s -> 3s", func() { l.setConfig("settleTime: 3s") }, "node-1", "node-2", "node-3")
	})
	l.run("crash and quick boot", crashAndQuickBoot)
	l.run("reboot with the API server down", rebootWithServerDown)
	l.run("three reboots in a row", threeRebootsInARow)
	l.run("rolling update", rollingUpdate)
	l.run("make deploy with a dead node", deployWithADeadNode)
	l.run("make undeploy", undeploy)
}

func undeploy(l *lab) {
	expectText(l.T, l.do("exec", "make", "undeploy"), `context "lab"`)
	if left := l.kubectl("get", "namespace", cluster.Namespace, "--ignore-not-found", "-o", "name"); left != "" {
		l.Error("its namespace is still there, so an install would fail")
	}
	l.expectNothingLeft("namespaces,daemonsets,events")
}

// The node crashes while leftovers wait for it to settle. It boots with Ready unchanged.
func crashAndQuickBoot(l *lab) {
	const node = "node-1"
	l.setConfig("settleTime: 1h")
	left, readySince := l.reboot(node)
	l.agentLog(node)
	l.setConfig("settleTime: 3s")
	l.do("crash", node)
	if len(l.leftovers(node)) < len(left) {
		l.Fatal("the leftovers went before the crash")
	}
	l.Logf("Ready kept its transition time: %t", l.boot(node).Equal(readySince))
	l.expectSwept(node, left)
}

func rebootWithServerDown(l *lab) {
	const node = "node-1"
	l.awaitWorkloads()
	others, bootID := l.agentLog("node-2"), l.node(node).Status.NodeInfo.BootID
	l.do("shutdown", node)
	left := l.leftovers(node)
	l.do("api-stop")
	l.do("boot", node)
	l.do("reboot", "node-3") // The whole of this one happens unseen.
	time.Sleep(10 * time.Second)
	l.do("api-start")
	l.awaitBoot(node, bootID)
	l.expectSwept(node, left)
	l.agentLog("node-3")
	l.await("node-3 to be clean", func() bool { return len(l.leftovers("node-3")) == 0 })

	log := string(l.agentLog("node-2"))
	if !strings.HasPrefix(log, string(others)) {
		l.Error("the agent of node-2 restarted")
	}
	expectText(l.T, log, "cannot read the cluster", "reading the cluster again")
}

// The DaemonSet controller backs off from the agent's own rejected pods, so each start can come later.
func threeRebootsInARow(l *lab) {
	const node = "node-1"
	l.setConfig("settleTime: 20s")
	var left []corev1.Pod
	var readySince time.Time
	for range 3 {
		left, readySince = l.reboot(node)
	}
	cluster.Await(l, 16*time.Minute, "the agent's backoff", func() bool { time.Sleep(time.Second); return len(l.leftovers(node)) == 0 })
	_, last := l.expectSwept(node, left)
	l.Logf("%d leftovers; the agent started at %s, and they were gone %s after Ready at %s", len(left),
		l.agentLog(node).Lines(l, "starting")[0]["ts"], last.Sub(readySince).Round(time.Second), readySince.UTC().Format(time.TimeOnly))
	l.expectSurvivors()
}

// The agents are replaced while leftovers wait, and the new ones take over.
func rollingUpdate(l *lab) {
	const node = "node-2"
	l.setConfig("settleTime: 1h")
	l.kubectl("rollout", "restart", "-n", "apps", "deployment/web") // to spread its pods again
	l.awaitWorkloads()
	left, _ := l.reboot(node)
	l.agentLog(node)
	before := l.agents()
	expectText(l.T, l.do("exec", "make", "deploy", "IMAGE="+image, "VERSION=second"), "Keeping the cluster's config")
	if after := l.agents(); len(after) != 3 || slices.ContainsFunc(after, func(id string) bool { return slices.Contains(before, id) }) {
		l.Errorf("the agents were %v and are %v", before, after)
	}
	expectText(l.T, string(l.agentLog(node)), `"version":"second"`, `"settleTime":"1h"`)
	l.setConfig("{}")
	l.expectSwept(node, left)
}

func TestOlderCluster(t *testing.T) {
	t.Parallel()
	l := newLab(t, 3, older)
	l.run("default install deletes nothing and names the remedy", defaultInstallOnOldServer)
	l.run("make deploy picks compat", func(l *lab) {
		expectText(l.T, l.do("exec", "make", "deploy", "IMAGE="+image), "About to apply deploy/compat", "successfully rolled out")
		l.await("the earlier leftovers to go", func() bool { return len(l.leftovers("node-3")) == 0 })
		l.setConfig("{}") // make deploy has kept the last step's.
	})
	l.run("rolling reboot", func(l *lab) {
		l.kubectl("rollout", "restart", "-n", "apps", "deployment/web") // to give node-3 pods again
		l.awaitWorkloads()
		rollingReboot(l)
	})
	l.run("the script keeps a budget", scriptKeepsABudget)
	l.run("the journal, on this scope", func(l *lab) {
		l.do("exec", "make", "deploy", "IMAGE="+image, "COMPONENTS=journal,quiet-reboot,report")
		expectText(l.T, l.do("exec", "make", "deploy", "IMAGE="+image), "Keeping what is installed: COMPONENTS=journal,quiet-reboot,report\n")
		l.setConfig("settleTime: 3s")
		l.expectTruth(l.take(trip{node: "node-2", kind: "graceful", journal: true}, everyKind[:2], nil, nil))
	})
	l.run("the report", report)
	l.run("make undeploy", undeploy)
}

// report runs the manual's commands twice, after a reboot of node-2. Its times come from journals, which it fetches with the shipped rights.
func report(l *lab) {
	page, err := os.ReadFile(cluster.Root(l) + "/docs/how-to.md")
	cluster.Check(l, err)
	commands := regexp.MustCompile("(?s)```sh\n([^`]*--from=cronjob/nodesweep-report.*?)```").FindSubmatch(page)[1]
	var summary string
	for range 2 {
		time.Sleep(time.Second) // A Job is named for its second.
		summary = l.do("exec", "env", "PATH="+l.dir+"/bin:"+os.Getenv("PATH"), "bash", "-ec", string(commands))
	}
	if n := strings.Count(summary, "NAMESPACE"); n != 1 {
		l.Errorf("%d reports run together", n)
	}
	l.Log(summary)
	expectText(l.T, strings.Join(strings.Fields(summary), " "), " since ", "Last time: ", "It is pinned to its node")
}

func defaultInstallOnOldServer(l *lab) {
	l.do("exec", "make", "image", "IMAGE="+image, "PLATFORMS=linux/"+runtime.GOARCH)
	l.kubectl("apply", "-f", cluster.WriteFile(l, "install.yaml", l.do("exec", "scripts/manifest", "daemonset", image)))
	l.setConfig("settleTime: 0s")
	left, _ := l.reboot("node-3")
	l.await("each agent to name the remedy", func() bool {
		running := l.pods(cluster.Namespace, func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })
		return len(running) == 3 && !slices.ContainsFunc(running, func(p corev1.Pod) bool {
			return !strings.Contains(l.try("kubectl", "logs", "-n", p.Namespace, p.Name).Stdout, "deploy/compat")
		})
	})
	time.Sleep(6 * time.Second) // longer than the probe's period
	if ready, deleted := len(l.agents()), len(l.audit.Deletions(l, "nodesweep/")); ready+deleted > 0 || len(l.leftovers("node-3")) < len(left) {
		l.Errorf("%d agents are ready, and %d pods were deleted", ready, deleted)
	}
}

func TestSingleNode(t *testing.T) {
	t.Parallel()
	l := newLab(t, 1, compiled)
	l.do("exec", "make", "image", "IMAGE="+image, "PLATFORMS=linux/"+runtime.GOARCH)
	outside := t.TempDir()
	l.do("exec", "helm", "package", "deploy/helm", "--destination", outside)
	const charts = "oci://" + registry + "/charts"
	l.do("exec", "helm", "push", outside+"/nodesweep-"+deploy.Version()+".tgz", charts, "--plain-http")
	helm := func(l *lab, args ...string) string {
		cmd := l.command(append([]string{"exec", "helm", "--namespace", cluster.Namespace}, args...)...)
		cmd.Dir = outside
		return cluster.Run(l, cmd)
	}
	install := func(l *lab, settleTime string) string {
		return helm(l, "upgrade", "--install", "nodesweep", charts+"/nodesweep", "--version", deploy.Version(), "--plain-http", "--create-namespace", "--wait",
			"--set", "image.repository="+repository+",image.tag=e2e,networkPolicy.enabled=true,config.settleTime="+settleTime)
	}

	l.run("helm install", func(l *lab) { expectText(l.T, install(l, "3s"), "scope node-identity") })
	l.run("reboot with a create-and-reject flood", flood)
	l.run("helm upgrade restarts no pod", func(l *lab) {
		l.awaitReload("settleTime: 3s -> 1m", func() { install(l, "1m") }, "node-1")
	})
	l.run("the rolling-reboot script", func(l *lab) {
		l.kubectl("scale", "-n", "apps", "deployment/pinned", "--replicas=0")
		l.kubectl("wait", "-n", "apps", "pods", "-l", "app=pinned", "--for=delete", "--timeout=2m")
		l.setConfig("settleTime: 3s")
		scriptWithTheAPIServer(l)
	})
	l.run("status names each cause", statusNamesCauses)
	l.run("helm uninstall", func(l *lab) {
		helm(l, "uninstall", "nodesweep", "--wait")
		l.expectNothingLeft("pods,daemonsets,configmaps,secrets,serviceaccounts,networkpolicies")
	})
	l.run("cronjob", cronJob)
	l.run("doctor on a busy, healthy cluster", busyCluster)
	l.run("dead pods under a full quota", fullQuota)
	l.run("doctor with real controllers", doctorWithControllers)
}

// Each replacement of a pod that tolerates every taint is bound to the stopping node, and rejected.
func (l *lab) prepareFlood() {
	l.kubectl("scale", "-n", "apps", "deployment/pinned", "--replicas=5")
	l.awaitWorkloads()
	l.kubectl("patch", "-n", "apps", "deployment/stubborn", "-p", `{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":12}}}}`)
	l.awaitWorkloads() // A pod that is slow to stop draws the shutdown out.
}

func flood(l *lab) {
	l.prepareFlood()
	left, readySince := l.reboot("node-1")
	rejected := len(slices.DeleteFunc(slices.Clone(left), func(p corev1.Pod) bool { return p.Status.Reason != "NodeShutdown" }))
	if rejected < 20 {
		l.Fatalf("only %d pods were rejected, which is no flood", rejected)
	}
	first, last := l.expectSwept("node-1", left)
	l.Logf("%d leftovers, %d of them rejected; swept in %s, ending %s after Ready",
		len(left), rejected, last.Sub(first).Round(time.Millisecond), last.Sub(readySince).Round(time.Second))
	l.expectSurvivors()
}

func cronJob(l *lab) {
	l.kubectl("apply", "-f", cluster.WriteFile(l, "install.yaml", l.do("exec", "scripts/manifest", "cronjob", image)))
	l.kubectl("create", "job", "-n", cluster.Namespace, "now", "--from=cronjob/nodesweep")
	l.kubectl("wait", "-n", cluster.Namespace, "job/now", "--for=condition=Complete", "--timeout=2m")
	expectText(l.T, l.kubectl("logs", "-n", cluster.Namespace, "job/now"), "Swept 0 pods", "4 kept")
	undeploy(l)
}

// The integration tests play the controllers' part. Here the commands must do their work through the real ones.
func doctorWithControllers(l *lab) {
	l.kubectl("patch", "-n", "apps", "deployment/warming", "-p", `{"spec":{"template":{"spec":{"volumes":[{"name":"scratch","emptyDir":{}}]}}}}`)
	l.awaitWorkloads()
	l.kubectl("create", "-n", "apps", "poddisruptionbudget", "db", "--selector=app=db", "--max-unavailable=0")
	l.kubectl("create", "-n", "apps", "poddisruptionbudget", "gone", "--selector=app=gone", "--max-unavailable=1")
	l.kubectl("wait", "-n", "apps", "poddisruptionbudget/db", "--for=jsonpath={.status.currentHealthy}=3", "--timeout=3m")
	l.kubectl("patch", "-n", "apps", "deployment/web", "-p", `{"spec":{"revisionHistoryLimit":0}}`)
	l.await("one ReplicaSet", func() bool {
		return strings.Count(l.kubectl("get", "-n", "apps", "rs", "-l", "app=web", "-o", "name"), "\n") == 1
	})
	l.kubectl("delete", "-n", "apps", "deployment/web", "--cascade=orphan")

	examine := func() (found, commands []string) {
		var report doctor.Report
		cluster.Check(l, json.Unmarshal([]byte(l.try("exec", binary, "doctor", "-o", "json").Stdout), &report))
		for _, f := range report.Findings {
			found, commands = append(found, f.Check+" "+f.Kind), append(commands, f.Command)
		}
		return found, commands
	}
	want := []string{"orphaned-replicaset ReplicaSet", "autoscaler PodDisruptionBudget", "autoscaler Deployment", "stale-budget PodDisruptionBudget"}
	found, commands := examine()
	if !slices.Equal(found, want) {
		l.Errorf("found %q, want %q", found, want)
	}
	l.do("exec", "sh", "-ec", strings.Join(commands, "\n"))
	// The first two have no safe command, so their pods and their budget are as they were.
	l.await("the last two to be mended", func() bool { found, _ := examine(); return slices.Equal(found, want[:2]) })
}

// fullQuota marks a Deployment's two pods as evicted. They then keep it from making others.
func fullQuota(l *lab) {
	l.kubectl("create", "namespace", "small")
	defer l.kubectl("delete", "namespace", "small")
	l.kubectl("create", "quota", "-n", "small", "two", "--hard=count/pods=2")
	l.kubectl("create", "deployment", "-n", "small", "api", "--image=example.test/pause:1", "--replicas=2")
	l.kubectl("rollout", "status", "-n", "small", "deployment/api", "--timeout=2m")
	for _, pod := range l.pods("small", isReady) {
		l.kubectl("patch", "-n", "small", "pod/"+pod.Name, "--subresource=status", "-p", `{"status":{"phase":"Failed","reason":"Evicted"}}`)
	}
	var finding doctor.Finding
	l.await("doctor to quote the controller", func() bool {
		var report doctor.Report
		cluster.Check(l, json.Unmarshal([]byte(l.try("exec", binary, "doctor", "-o", "json").Stdout), &report))
		for _, f := range report.Findings {
			if f.Check == "blocking-leftover" {
				finding = f
			}
		}
		return strings.Contains(finding.Why, "0 of 2 pods") && strings.Contains(finding.Why, "exceeded quota: two")
	})
	l.Log(finding.Why)
	l.do("exec", "sh", "-ec", `PATH="$0:$PATH"; `+finding.Command, filepath.Dir(binary))
	l.await("its pods to be back", func() bool { return len(l.pods("small", isReady)) == 2 })
}
