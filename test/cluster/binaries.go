package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Binaries returns a directory with etcd, kube-apiserver and kubectl: KUBEBUILDER_ASSETS if that is
// set, or else a cache that is built once from this module's tools.
func Binaries(t T) string { return binaries(t, "kube-apiserver", "etcd", "kubectl") }

// ServerBinaries is Binaries for those who need no kubectl.
func ServerBinaries(t T) string { return binaries(t, "kube-apiserver", "etcd") }

// ControllerBinaries is that cache, with the controllers and the scheduler too.
func ControllerBinaries(t T) string {
	return built(t, "kube-apiserver", "etcd", "kubectl", "kube-controller-manager", "kube-scheduler")
}

// LabBinaries is that cache, with a kubelet, the controllers and the scheduler too.
func LabBinaries(t T) string {
	return built(t, "kube-apiserver", "etcd", "kubectl", "kubelet", "kube-controller-manager", "kube-scheduler")
}

func binaries(t T, names ...string) string {
	dir := os.Getenv("KUBEBUILDER_ASSETS")
	if dir == "" {
		return built(t, names...)
	}
	for _, name := range names {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
			t.Fatalf("KUBEBUILDER_ASSETS needs etcd, kube-apiserver and kubectl; unset it to have them built: %v", err)
		}
	}
	return dir
}

// built compiles those that the cache lacks.
func built(t T, names ...string) string {
	module := filepath.Join(Root(t), "test")
	version := strings.TrimSpace(Run(t, Command(t, "go", "-C", module, "list", "-m", "-f", "{{.Version}}", "k8s.io/kubernetes")))
	cache, err := os.UserCacheDir()
	Check(t, err)
	dir := filepath.Join(cache, "nodesweep", "control-plane-"+version)
	Check(t, os.MkdirAll(dir, 0o750))
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			continue
		}
		pkg, size := "k8s.io/kubernetes/cmd/"+name, ""
		switch name {
		case "etcd":
			pkg = "go.etcd.io/etcd/server/v3"
		case "kube-apiserver":
			size = " It has about 1,200 packages of its own, and takes minutes."
		}
		fmt.Fprintf(os.Stderr, "Building %s into %s, once.%s\n", name, dir, size)
		partial := filepath.Join(dir, fmt.Sprint("partial-", os.Getpid()))
		t.Cleanup(func() { _ = os.Remove(partial) })
		build := Command(t, goCommand(t), "-C", module, "build", "-o", partial, "-ldflags", "-s -w -X k8s.io/component-base/version.gitVersion="+version, pkg)
		build.Env, build.Stderr = append(os.Environ(), "COMPILING="+name), os.Stderr
		Check(t, build.Run())
		Check(t, os.Rename(partial, filepath.Join(dir, name)))
	}
	return dir
}

func goCommand(t T) string { return filepath.Join(Root(t), "scripts", "go") }

// BuildAgent builds the nodesweep binary, with any flags in AGENT_BUILD_FLAGS.
func BuildAgent(t T) string {
	binary := filepath.Join(t.TempDir(), "nodesweep")
	Run(t, Command(t, goCommand(t), slices.Concat([]string{"-C", Root(t), "build", "-o", binary}, strings.Fields(os.Getenv("AGENT_BUILD_FLAGS")), []string{"./cmd/agent"})...))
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
