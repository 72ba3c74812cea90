package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Binaries returns a directory with etcd, kube-apiserver and kubectl: KUBEBUILDER_ASSETS if that is
// set, or else a cache that is built once from this module's tools.
func Binaries(t T) string {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
			if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
				t.Fatalf("KUBEBUILDER_ASSETS needs etcd, kube-apiserver and kubectl; unset it to have them built: %v", err)
			}
		}
		return dir
	}
	module := filepath.Join(Root(t), "test")
	version := strings.TrimSpace(Run(t, Command(t, "go", "-C", module, "list", "-m", "-f", "{{.Version}}", "k8s.io/kubernetes")))
	cache, err := os.UserCacheDir()
	Check(t, err)
	dir := filepath.Join(cache, "nodesweep", "control-plane-"+version)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}

	fmt.Fprintf(os.Stderr, "Building etcd, kube-apiserver and kubectl %s into %s. This happens once, and takes about 9 minutes on two cores.\n", version, dir)
	started := time.Now()
	Check(t, os.MkdirAll(filepath.Dir(dir), 0o750))
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	Check(t, err)
	defer os.RemoveAll(partial)
	build := Command(t, "go", "-C", module, "build", "-o", partial,
		"-ldflags", "-s -w -X k8s.io/component-base/version.gitVersion="+version, "tool")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	Run(t, build)
	Check(t, os.Rename(filepath.Join(partial, "server"), filepath.Join(partial, "etcd")))
	if err := os.Rename(partial, dir); !os.IsExist(err) { // Another run may have finished first.
		Check(t, err)
	}
	fmt.Fprintf(os.Stderr, "Built in %s.\n", time.Since(started).Round(time.Second))
	return dir
}

// BuildAgent builds the nodesweep binary with the given build flags.
func BuildAgent(t T, flags ...string) string {
	binary := filepath.Join(t.TempDir(), "nodesweep")
	Run(t, Command(t, "go", append(append([]string{"-C", Root(t), "build", "-o", binary}, flags...), "./cmd/agent")...))
	return binary
}

// Command is a command that is interrupted with t, so that it can end its own children.
func Command(t T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Try runs a command that may fail.
func Try(t T, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run returns the output of a command that must succeed.
func Run(t T, cmd *exec.Cmd) string {
	t.Helper()
	r := Try(t, cmd)
	if r.Status != 0 {
		t.Fatalf("%s: exit %d\n%s%s", cmd, r.Status, r.Stdout, r.Stderr)
	}
	return r.Stdout
}
