//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodesweep/nodesweep/test/cluster"
)

var (
	// noLogin hides the caller's own registry logins.
	noLogin []string
	binary  string
)

func TestMain(m *testing.M) {
	os.Exit(cluster.Main(func(t cluster.T) {
		if os.Geteuid() != 0 {
			t.Fatalf("the lab needs root; see test/lab/README.md")
		}
		for _, release := range []string{compiled, older} { // Two labs that start together would both install it.
			cluster.Run(t, cluster.Command(t, "env", "LAB_KUBERNETES="+release, cluster.Root(t)+"/test/lab/lab", "install"))
		}
		// The lab has no way out, and the image is built inside it.
		for _, module := range []string{".", "tools"} {
			cluster.Run(t, cluster.Command(t, "go", "-C", filepath.Join(cluster.Root(t), module), "mod", "download"))
		}
		binary = cluster.BuildAgent(t)
		login := cluster.WriteFile(t, "config.json", "{}")
		noLogin = []string{"DOCKER_CONFIG=" + filepath.Dir(login), "REGISTRY_AUTH_FILE=" + login, "HELM_REGISTRY_CONFIG=" + login}
		cluster.RunTests(t, m.Run)
	}))
}

// standInForGoImage makes an image of the installed toolchain, in a store of the test's own. It returns
// what makes scripts/image build the Dockerfile with that, and with no network.
func standInForGoImage(t cluster.T) (builderEnv []string) {
	goEnv := func(name string) string {
		return strings.TrimSpace(cluster.Run(t, cluster.Command(t, "go", "env", name)))
	}
	store := t.TempDir()
	builderEnv = []string{
		"CONTAINERS_STORAGE_CONF=" + cluster.WriteFile(t, "storage.conf",
			fmt.Sprintf("[storage]\ndriver = \"vfs\"\ngraphroot = \"%s/graph\"\nrunroot = \"%[1]s/run\"\n", store)),
		"BUILDER=buildah", "PUSH_FLAGS=--tls-verify=false",
		fmt.Sprintf("BUILD_FLAGS=--isolation chroot --pull-never --build-arg GO_IMAGE=localhost/go-stand-in -v %s:/mod -v %s:/cache",
			goEnv("GOMODCACHE"), goEnv("GOCACHE")),
	}
	build := cluster.Command(t, "bash", "-euc", `
		c=$(buildah from scratch)
		root=$(buildah mount "$c")
		mkdir -p "$root"/{bin,tmp,usr/local/go}
		cp /bin/busybox "$root/bin/sh"
		cp -RL "$0"/{VERSION,go.env,bin,lib,pkg,src} "$root/usr/local/go"
		buildah config --env PATH=/usr/local/go/bin:/bin --env GOROOT=/usr/local/go \
			--env GOMODCACHE=/mod --env GOCACHE=/cache --env GOPROXY=off --env GOTOOLCHAIN=local "$c"
		buildah commit -q --rm "$c" localhost/go-stand-in`, goEnv("GOROOT"))
	build.Env = append(os.Environ(), builderEnv...)
	cluster.Run(t, build)
	return builderEnv
}

func expectText(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestLabSaysAtOnceThatItCannotRunOnCgroupV2(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "lab")
	up := cluster.Command(t, "unshare", "--mount", "sh", "-c", `mount -t cgroup2 none /sys/fs/cgroup && exec "$0" up`, cluster.Root(t)+"/test/lab/lab")
	up.Env = append(os.Environ(), "LAB="+dir)
	r := cluster.Try(t, up)
	expectText(t, r.Stderr, "this machine has cgroup v2", "systemd.unified_cgroup_hierarchy=0")
	if _, err := os.Stat(dir); r.Status != 1 || err == nil {
		t.Errorf("exit status %d, and of its directory: %v", r.Status, err)
	}
}
