//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/record"
	"github.com/nodesweep/nodesweep/test/cluster"
)

// shopWorkloads each run once on every node. Their pods must come out of a shutdown with this outcome and last line.
var shopWorkloads = map[string]struct {
	kind, script, lastLine string
	outcome                record.Outcome
}{
	"calm":   {"Deployment", `trap "echo bye; exit 0" TERM`, "", record.Clean},
	"orders": {"Deployment", `trap "echo could not flush 42 orders; exit 1" TERM`, "could not flush 42 orders", record.Failed},
	"slow":   {"Deployment", `trap "echo draining; /bin/busybox sleep inf" TERM`, "draining", record.Killed},
	"ledger": {"StatefulSet", `trap "echo checkpoint starting; /bin/busybox sleep inf" TERM`, "checkpoint starting", record.Killed},
}

func (l *lab) openShop(nodes ...string) {
	manifest := ""
	for name, w := range shopWorkloads {
		for _, node := range nodes {
			manifest += fmt.Sprintf(`---
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s-%[3]s, namespace: shop}
spec:
  selector: {matchLabels: {app: %[2]s, node: %[3]s}}
  template:
    metadata: {labels: {app: %[2]s, node: %[3]s}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %[3]s}
      terminationGracePeriodSeconds: 3
      containers: [{name: app, image: example.test/busybox:1, command: [/bin/busybox, sh, -c, '%[4]s; echo hello; /bin/busybox sleep inf & wait']}]
`, w.kind, name, node, w.script)
		}
	}
	l.kubectl("create", "namespace", "shop")
	l.kubectl("apply", "-f", cluster.WriteFile(l, "shop.yaml", manifest))
}

// awaitShop returns the node's running shop pods, once it has them all.
func (l *lab) awaitShop(node string) (running []corev1.Pod) {
	l.await("the shop's pods on "+node, func() bool {
		running = l.pods("shop", func(p *corev1.Pod) bool { return p.Spec.NodeName == node && isReady(p) })
		return len(running) == len(shopWorkloads)
	})
	return running
}

// installWith applies an install with components, and a short settle time.
func (l *lab) installWith(install, version string, components ...string) {
	l.do("exec", "make", "image", "IMAGE="+repository+":"+version, "VERSION="+version, "PLATFORMS=linux/"+runtime.GOARCH)
	dir := l.TempDir()
	cluster.Check(l, os.CopyFS(dir+"/deploy", os.DirFS(cluster.Root(l)+"/deploy")))
	cluster.Check(l, os.WriteFile(dir+"/kustomization.yaml", fmt.Appendf(nil, `
resources: [deploy/%s]
components: [%s]
images: [{name: nodesweep, newName: %q, newTag: %s}]
patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: nodesweep, namespace: nodesweep}, data: {config.yaml: "settleTime: 3s"}}'}]`,
		install, strings.Join(components, ","), repository, version), 0o600))
	l.kubectl("apply", "--warnings-as-errors", "-k", dir)
	l.kubectl("rollout", "status", "-n", cluster.Namespace, "daemonset/nodesweep", "--timeout=3m")
}

type history struct {
	Pods []struct {
		record.Record
		Count  int
		BackAt time.Time
	}
	NotRead []struct{ Node, Error string }
}

func (l *lab) history(status int, args ...string) (h history) {
	l.Helper()
	r := l.try(append([]string{"exec", binary, "history", "-o", "json"}, args...)...)
	if r.Status != status {
		l.Fatalf("history exited %d, want %d:\n%s%s", r.Status, status, r.Stdout[max(0, len(r.Stdout)-1000):], r.Stderr)
	}
	cluster.Check(l, json.Unmarshal([]byte(r.Stdout), &h))
	return h
}

// rebooted is what was running when a node went down, and when it came back.
type rebooted struct {
	pods   []corev1.Pod
	backAt time.Time
}

func (l *lab) rebootShop(node string) rebooted {
	l.agentLog(node)
	pods := l.awaitShop(node)
	l.do("shutdown", node)
	backAt := l.boot(node)
	l.agentLog(node)
	l.await(node+" to be clean", func() bool {
		return len(l.pods("", func(p *corev1.Pod) bool {
			return p.Spec.NodeName == node && cluster.Terminated(p) && cluster.OwnerKind(p) == "ReplicaSet"
		})) == 0
	})
	return rebooted{pods, backAt}
}

// expectHistory wants each pod once, in its own reboot.
func (l *lab) expectHistory(reboots []rebooted) history {
	l.Helper()
	h, at := l.history(0), map[string]int{}
	for i, p := range h.Pods {
		if _, twice := at[p.UID]; twice {
			l.Errorf("%s is there twice", p.Pod)
		}
		at[p.UID] = i
	}
	for _, reboot := range reboots {
		for _, pod := range reboot.pods {
			i, found := at[string(pod.UID)]
			if !found {
				l.Errorf("%s of the reboot at %s is missing", pod.Name, reboot.backAt)
				continue
			}
			got, want := h.Pods[i], shopWorkloads[pod.Labels["app"]]
			// A busy kubelet can report a pod's end before its container's, and the controller then removes it at once.
			for _, r := range l.audit.Requests(l, string(pod.UID)) {
				var last corev1.Pod
				if json.Unmarshal(r.ResponseObject, &last) == nil && last.UID == pod.UID && last.Status.ContainerStatuses[0].State.Running != nil {
					l.Logf("the API server never had an exit code for %s", pod.Name)
					want.outcome = record.Unknown
				}
			}
			lines := append([]string{""}, got.Containers[0].LastLines...)
			if got.Outcome != want.outcome || lines[len(lines)-1] != want.lastLine || got.BackAt.Sub(reboot.backAt).Abs() > 5*time.Second ||
				got.Workload != want.kind+"/"+pod.Labels["app"]+"-"+pod.Spec.NodeName {
				l.Errorf("got %+v, want %+v, back at %s", got, want, reboot.backAt)
			}
		}
	}
	return h
}

func TestHistory(t *testing.T) {
	nodes := []string{"node-1", "node-2", "node-3"}
	l := newLab(t, len(nodes), false)
	l.openShop(nodes...)
	var reboots []rebooted
	l.run("two rolling reboots, with an upgrade between", func(l *lab) {
		for _, version := range []string{"first", "second"} {
			l.installWith("daemonset", version, "deploy/journal")
			for _, node := range nodes {
				reboots = append(reboots, l.rebootShop(node))
			}
		}
		l.expectHistory(reboots)
		table := l.do("exec", binary, "history")
		l.Log("\n" + table)
		for _, node := range nodes {
			if n := strings.Count(table, node+", back at "); n != 2 {
				l.Errorf("%d reboots of %s", n, node)
			}
		}
		expectText(l.T, l.do("exec", binary, "history", "-n", "shop", "ledger-node-2-0"), "checkpoint starting", "Exit code:  137")
	})
	l.run("the agent is not root", func(l *lab) {
		status := l.do("on", "node-1", "sh", "-c", `cat /proc/"$(pgrep -f '^/nodesweep run')"/status`)
		expectText(l.T, status, "Uid:\t65532\t65532", "CapEff:\t0000000000000000")
	})
	l.run("a namespace's admin sees the Event", func(l *lab) {
		l.kubectl("create", "rolebinding", "-n", "shop", "dev", "--clusterrole=admin", "--user=dev")
		expectText(l.T, l.kubectl("--as=dev", "events", "-n", "shop", "--types=Warning"),
			"UncleanShutdown", "Pod ledger-node-1-0 did not stop cleanly when node node-1 shut down: killed, container app, exit code 137", "Pod orders-node-3-")
	})
	l.run("a flood pushes none of it out", func(l *lab) {
		l.prepareFlood()
		reboots = append(reboots, l.rebootShop("node-1"))
		folded := 0
		for _, p := range l.expectHistory(reboots).Pods {
			folded = max(folded, p.Count)
		}
		if l.Logf("the largest flood is %d pods", folded); folded < 20 {
			l.Error("which is no flood")
		}
	})
	l.run("a node that is down is named", func(l *lab) {
		l.do("shutdown", "node-2")
		h := l.history(1)
		if len(h.NotRead) != 1 || h.NotRead[0].Node != "node-2" || len(h.Pods) == 0 {
			l.Errorf("%d pods, and not read: %+v", len(h.Pods), h.NotRead)
		}
	})
}

// The journal's directory is a small file system of its own here, which only root can make.
func TestJournalOnAFullOrReadOnlyDisk(t *testing.T) {
	c, dir := cluster.Start(t), t.TempDir()
	c.Install(t, "")
	c.SetNode(t, "node", cluster.LongReady())
	mount := func(args ...string) { cluster.Run(t, cluster.Command(t, "mount", append(args, dir)...)) }
	mount("-t", "tmpfs", "-o", "size=1m", "tmpfs")
	cluster.AlwaysCleanup(t, func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	a := c.StartAgent(t, binary, c.AgentIdentity(t, "node"), c.Endpoint(), "--journal", dir)
	a.AwaitReady(t, true)

	var all []*corev1.Pod
	for i, fault := range []struct {
		why         string
		begin, mend func()
	}{
		{"no space left", func() { _ = os.WriteFile(dir+"/filler", make([]byte, 2<<20), 0o600) }, func() { _ = os.Remove(dir + "/filler") }},
		{"read-only file system", func() { mount("-o", "remount,ro") }, func() { mount("-o", "remount,rw") }},
	} {
		fault.begin()
		// Each record is longer than the room that the file's last page may have.
		pods := cluster.Numbered(5, "default", fmt.Sprint("left", i), "node", cluster.ShutDownWith(1), cluster.Saying(strings.Repeat("\x01", 1000)))
		c.Create(t, pods...)
		all = append(all, pods...)
		a.AwaitReady(t, false)
		time.Sleep(3 * time.Second)
		if _, why := a.Get(t, "/readyz"); !strings.Contains(string(why), fault.why) || len(c.Pods(t, "default")) != 5 {
			t.Errorf("%d pods are left, and the agent says %s", len(c.Pods(t, "default")), why)
		}
		fault.mend()
		a.AwaitMetric(t, "nodesweep_pods_swept_total", len(all))
		a.AwaitReady(t, true)
	}
	r := cluster.Try(t, c.Command(t, binary, "history", "--from-file", dir, "-o", "json"))
	if r.Stderr != "" || slices.ContainsFunc(all, func(p *corev1.Pod) bool { return strings.Count(r.Stdout, string(p.UID)) != 1 }) {
		t.Errorf("%+v", r)
	}
}
