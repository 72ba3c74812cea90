//go:build linux

package e2e

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// installWith applies an install with components, and a short settle time.
func (l *lab) installWith(install, version string, components ...string) {
	l.do("exec", "make", "image", "IMAGE="+repository+":"+version, "VERSION="+version, "PLATFORMS=linux/"+runtime.GOARCH)
	dir := l.TempDir()
	cluster.Check(l, os.CopyFS(dir+"/deploy", os.DirFS(cluster.Root(l)+"/deploy")))
	cluster.Check(l, os.WriteFile(dir+"/kustomization.yaml", fmt.Appendf(nil, `
resources: [deploy/%s]
components: [deploy/namespace,%s]
images: [{name: nodesweep, newName: %q, newTag: %s}]
patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: nodesweep, namespace: nodesweep}, data: {config.yaml: "settleTime: 3s"}}'}]`,
		install, strings.Join(components, ","), repository, version), 0o600))
	l.kubectl("apply", "--warnings-as-errors", "-k", dir)
	l.kubectl("rollout", "status", "-n", cluster.Namespace, "daemonset/nodesweep", "--timeout=3m")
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
