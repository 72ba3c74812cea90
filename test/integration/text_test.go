package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// writeLog gives a pod's container one line, under the kubelet's directory.
func writeLog(t *testing.T, root string, pod *corev1.Pod, line string) {
	dir := filepath.Join(root, fmt.Sprintf("%s_%s_%s", pod.Namespace, pod.Name, pod.UID), "app")
	cluster.Check(t, os.MkdirAll(dir, 0o700))
	cluster.Check(t, os.WriteFile(dir+"/0.log", []byte("2026-01-03T09:00:00Z stderr F "+line+"\n"), 0o600))
}

func TestConfigKeepsAnApplicationsTextOutOfEveryRecord(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config   string
		text     bool
		warnings int
	}{
		"the defaults":           {"", true, 1},
		"no messages":            {"terminationMessages: false", false, 1},
		"left out by namespaces": {"namespaces: {exclude: [scene-*]}", false, 0},
		"left out by selector":   {"selector: app=other", false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.setConfig("settleTime: 0s\n" + c.config)
			pod := s.leftovers(1, cluster.ShutDownWith(1), cluster.Saying("its-message"))[0]
			dir, logs := t.TempDir(), t.TempDir()
			writeLog(t, logs, pod, "its-last-line")
			a := s.start("--journal", dir, "--pod-logs", logs)
			a.AwaitMetric(t, uncleanInAReboot, 1)
			a.Stop(syscall.SIGTERM)

			written := string(s.log()) + cluster.Run(t, s.c.Command(t, binary, "journal", "dump", dir))
			expect(t, "its message", strings.Contains(written, "its-message"), c.text)
			expect(t, "its last line", strings.Contains(written, "its-last-line"), c.text)
			expect(t, "warnings", len(s.warnings()), c.warnings)
			expectText(t, cluster.Run(t, s.c.Command(t, binary, "history", "-f", dir, pod.Name)), "failed", "exit 1")
		})
	}
}

func TestFollowedCommandHasTheCallersEnvironment(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t)) // In the shared cluster, it would wait for the other scenes' nodes.
	r := cluster.Try(t, s.c.Command(t, binary, "follow", s.name, "--", "sh", "-c", "env; exit 1"))
	expectText(t, r.Stdout, "KUBECONFIG=")
	expect(t, "a variable of ours", strings.Contains(r.Stdout, "HTTP2_"), false)
}

func TestRetriedDeleteRepeatsNoTextThatHasSinceBeenBarred(t *testing.T) {
	s := newScene(t)
	s.leftovers(1, cluster.ShutDownWith(1), cluster.Saying("hunter2"))
	dir := t.TempDir()
	s.onDelete(func(_ int, w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, http.StatusForbidden) })
	a := s.start("--journal", dir)
	a.AwaitLine(t, "delete failed")
	s.setConfig("settleTime: 0s\nterminationMessages: false")
	a.AwaitLine(t, "config reloaded")
	s.proxy.Intercept(nil)
	s.verify()

	before, after, _ := strings.Cut(string(s.log()), "config reloaded")
	expectText(t, before, "hunter2")
	expectText(t, after, "swept pod")
	notes, err := os.ReadFile(dir + "/notes.jsonl")
	cluster.Check(t, err)
	expect(t, "the text, in the log after the bar or in the notes", strings.Contains(after+string(notes), "hunter2"), false)
}
