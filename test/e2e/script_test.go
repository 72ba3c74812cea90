//go:build linux

package e2e

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/doctor"
	"github.com/nodesweep/nodesweep/test/cluster"
)

// talos is the real talosctl's view of the lab, through the stand-in in ../talos.
type talos struct {
	*lab
	dir string
}

func (l *lab) startTalos() talos {
	t := talos{l, filepath.Dir(cluster.WriteFile(l, "config", ""))}
	cluster.Run(l, cluster.Command(l, cluster.Root(l)+"/scripts/go", "-C", cluster.Root(l)+"/test/talos", "build", "-o", t.dir+"/talos", "."))
	l.do("exec", "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=lab", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", t.dir+"/tls.key", "-out", t.dir+"/tls.crt")
	encoded := func(name string) string {
		content, err := os.ReadFile(t.dir + "/" + name)
		cluster.Check(l, err)
		return base64.StdEncoding.EncodeToString(content)
	}
	cluster.Check(l, os.WriteFile(t.dir+"/config", fmt.Appendf(nil, "{context: lab, contexts: {lab: {endpoints: [127.0.0.1], ca: %s, crt: %[1]s, key: %s}}}", encoded("tls.crt"), encoded("tls.key")), 0o600))
	server := l.command("exec", t.dir+"/talos", l.script(), t.dir)
	cluster.Check(l, server.Start())
	l.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	l.await("the stand-in", func() bool { return t.sh("talosctl version --nodes 10.201.0.11").Status == 0 })
	return t
}

func (t talos) sh(script string) cluster.Result {
	return t.try("exec", "env", "-C", t.dir, "HOME="+t.dir, "TALOSCONFIG="+t.dir+"/config", "sh", "-ec", `PATH="$0:$1:$PATH"; `+script, filepath.Dir(binary), cluster.Root(t)+"/examples")
}

// roll runs the shipped script as it is, and says which nodes it rebooted.
func (t talos) roll(timeout string, nodes ...string) (r cluster.Result, rebooted string) {
	bootIDs := func() []string { return strings.Fields(t.kubectl("get", "nodes", "-o", "jsonpath={..bootID}")) }
	before := bootIDs()
	r = t.sh("TIMEOUT=" + timeout + " rolling-reboot.sh " + strings.Join(nodes, " "))
	t.Logf("%s%s", r.Stdout, r.Stderr)
	t.kubectl("wait", "nodes", "--all", "--for=condition=Ready", "--timeout=2m")
	for i, id := range bootIDs() {
		if id != before[i] {
			rebooted += fmt.Sprint(i + 1)
		}
	}
	return r, rebooted
}

func scriptWithTheAPIServer(l *lab) {
	l.do("host-api", "node-1")
	l.awaitWorkloads()
	r, rebooted := l.startTalos().roll("3m")
	expectText(l.T, r.Stdout, "node-1 is back and swept.", "node-1, rebooted, back at ", "The API server was away")
	if r.Status != 0 || rebooted != "1" || len(l.leftovers("node-1")) > 0 {
		l.Errorf("it exited %d, and rebooted %q", r.Status, rebooted)
	}
}

// watchOutage returns what says when a workload was first and last seen with no Ready pod.
func (l *lab) watchOutage(namespace, app string) (stop func() (from, to time.Time)) {
	var from, to time.Time
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
			}
			if len(l.pods(namespace, func(p *corev1.Pod) bool { return p.Labels["app"] == app && isReady(p) && p.DeletionTimestamp == nil })) == 0 {
				to = time.Now()
				from = cmp.Or(from, to)
			}
		}
	})
	return func() (time.Time, time.Time) {
		close(done)
		watching.Wait()
		return from, to
	}
}

func scriptRollsOrStops(l *lab) {
	t := l.startTalos()
	l.open("node-2", workload{kind: "Deployment", name: "slow", grace: 120, container: `readinessProbe: {exec: {command: [/bin/busybox, "true"]}, initialDelaySeconds: 8, periodSeconds: 1},`})
	l.open("node-1", workload{kind: "Deployment", name: "fragile", start: "[ ! -e /truth/broken ] || leave 1", container: `readinessProbe: {exec: {command: [/bin/busybox, "true"]}, initialDelaySeconds: 1},`})
	l.awaitWorkloads()
	offTalos := l.try("exec", binary, "doctor", "--reboot", "-n", "shop").Stdout
	if !strings.Contains(offTalos, "InhibitDelayMaxSec must then be at least 130") || strings.Contains(offTalos, "talosctl") {
		l.Error(offTalos)
	}
	cluster.Check(l, os.WriteFile(l.dir+"/nodes/node-2/os-release", []byte(`PRETTY_NAME="Talos (v1.12.6)"`+"\n"), 0o600))

	slow, began := l.pods("shop", func(p *corev1.Pod) bool { return p.Labels["app"] == "slow" })[0], time.Now()
	stop := l.watchOutage("shop", "slow")
	r, rebooted := t.roll("3m")
	_, to := stop()
	// A busy kubelet posts the pod's end only after its boot, so the container itself says when that was.
	from := time.Unix(l.runBefore(&slow, began).last, 0)
	watched, reported := to.Sub(from), time.Duration(0)
	if m := regexp.MustCompile(`Deployment/slow +0 of 1 +(\w+)`).FindStringSubmatch(r.Stdout); m != nil {
		reported, _ = time.ParseDuration(m[1])
	}
	l.Logf("it reported an outage of %s, and the test watched one of %s", reported, watched)
	if r.Status != 0 || rebooted != "123" || watched < 8*time.Second || (reported-watched).Abs() > 3*time.Second || len(l.leftovers("node-3")) > 0 {
		l.Errorf("it exited %d, and rebooted %q", r.Status, rebooted)
	}
	expectText(l.T, r.Stdout, "node-1, rebooted, back at ", "node-3 is back and swept.")
	t.expectAValidPatch()

	stops := func(file, timeout string, why ...string) {
		cluster.Check(l, os.WriteFile(file, nil, 0o600))
		r, rebooted := t.roll(timeout)
		expectText(l.T, r.Stdout+r.Stderr, why...)
		if r.Status != 1 || rebooted != "1" {
			l.Errorf("it exited %d, and rebooted %q", r.Status, rebooted)
		}
	}
	stops(l.dir+"/nodes/node-1/var/log/truth/broken", "30s", "shop/Deployment/fragile, 0 of 1 Ready", "Not ready now: shop/Deployment/fragile, 0 of 1")
	l.history(1, "--fail-on", "not-ready")
	l.kubectl("delete", "-n", "shop", "deployments", "--all")
	l.history(0, "--fail-on", "not-ready")
	l.kubectl("wait", "-n", "shop", "pods", "--all", "--for=delete", "--timeout=1m")
	stops(t.dir+"/node-1.unhealthy", "3m", "etcd is not healthy", "talosctl failed")
	l.await("node-1 to boot", func() bool { return l.try("exec", binary, "status", "--node", "node-1", "--wait", "1m").Status == 0 })
}

// expectAValidPatch gives doctor's patch to the real talosctl, on a configuration of its own making.
func (t talos) expectAValidPatch() {
	var report doctor.Report
	cluster.Check(t, json.Unmarshal([]byte(t.try("exec", binary, "doctor", "--reboot", "-o", "json").Stdout), &report))
	at := slices.IndexFunc(report.Findings, func(f doctor.Finding) bool { return f.Check == "grace-cut-short" && f.Name == "slow" })
	if at < 0 || len(report.NotRun) > 0 {
		t.Fatalf("%+v", report)
	}
	command := report.Findings[at].Command
	r := t.sh("talosctl gen config lab https://127.0.0.1:6443 --output-types worker --output worker.yaml; " +
		strings.Replace(command, "patch machineconfig --nodes 10.201.0.12", "machineconfig patch worker.yaml --output patched.yaml", 1) +
		"; talosctl validate --config patched.yaml --mode metal --strict; cat patched.yaml; " + command + " --help")
	expectText(t.T, r.Stdout, "is valid for metal mode", "shutdownGracePeriod: 130s", "shutdownGracePeriodCriticalPods: 10s")
	if r.Status != 0 {
		t.Error(r.Stderr)
	}
}
