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

// hangUntilTheEnd mounts a file system whose server never answers.
func hangUntilTheEnd(t *testing.T, dir string) {
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	cluster.Check(t, err)
	cluster.Check(t, unix.Mount("hangs", dir, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device)))
	cluster.AlwaysCleanup(t, func() { _, _ = unix.Close(device), unix.Unmount(dir, unix.MNT_DETACH) })
}

func TestLogDirectoryThatHangsCostsOnlyItsOwnLastLines(t *testing.T) {
	c, dir, logs := cluster.Start(t), t.TempDir(), t.TempDir()
	c.Install(t, "")
	c.SetNode(t, "node", cluster.LongReady())
	pods := cluster.Numbered(20, "default", "left", "node", cluster.ShutDownWith(1))
	c.Create(t, pods...)
	for i, pod := range pods {
		own := fmt.Sprintf("%s/default_%s_%s/app", logs, pod.Name, pod.UID)
		cluster.Check(t, os.MkdirAll(own, 0o700))
		cluster.Check(t, os.WriteFile(own+"/0.log", []byte("last words\n"), 0o600))
		if i == 0 {
			hangUntilTheEnd(t, own)
		}
	}
	a := c.StartAgent(t, binary, c.AgentIdentity(t, "node"), c.Endpoint(), "--journal", dir, "--pod-logs", logs)
	a.AwaitMetric(t, "nodesweep_pods_swept_total", len(pods))
	expectText(t, a.AwaitLine(t, "cannot read a pod's log").Text("error"), "gave up on the logs of default/left-0000")
	if status := a.Stop(unix.SIGTERM); status != 0 {
		t.Errorf("exit status %d", status)
	}
	swept := cluster.Run(t, c.Command(t, binary, "history", "--swept", "--from-file", dir, "-o", "json"))
	if strings.Count(swept, `"sweptAt"`) != len(pods) || strings.Count(swept, "last words") != len(pods)-1 {
		t.Error(swept)
	}
}
