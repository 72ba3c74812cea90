//go:build linux

package e2e

import (
	"bytes"
	"debug/elf"
	"debug/macho"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func TestDist(t *testing.T) {
	out := t.TempDir()
	shell := func(script string, args ...string) string {
		cmd := cluster.Command(t, "bash", append([]string{"-euo", "pipefail", "-c", script, cluster.Root(t)}, args...)...)
		cmd.Dir, cmd.Env = out, append(slices.Concat(os.Environ(), builderEnv), "KUBECONFIG=/dev/null", "PATH="+cluster.Binaries(t)+":"+os.Getenv("PATH"))
		return cluster.Run(t, cmd)
	}
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(out, name))
		cluster.Check(t, err)
		return content
	}
	shell(`make -C "$0" dist DIST="$PWD" VERSION=v1.2.3 REPOSITORY=registry.example.com/nodesweep`)

	if n := bytes.Count([]byte(shell("sha256sum -c checksums.txt")), []byte(": OK")); n != 9 {
		t.Errorf("%d files have a checksum, want 4 binaries, the image, the chart and 3 manifests", n)
	}
	expectText(t, shell("./nodesweep_linux_"+runtime.GOARCH+" version"), "nodesweep v1.2.3 ")
	for _, manifest := range []string{string(read("nodesweep-compat.yaml")), shell("helm template nodesweep-1.2.3.tgz --kube-version 1.36.0")} {
		expectText(t, manifest, "registry.example.com/nodesweep:v1.2.3")
	}
	for arch, cpu := range map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64} {
		if f, err := macho.NewFile(bytes.NewReader(read("nodesweep_darwin_" + arch))); err != nil || f.Cpu != cpu {
			t.Errorf("the macOS binary for %s: %v", arch, err)
		}
	}

	// Each image holds the very binary of the release, though it was built from another directory, in a chroot.
	type descriptor struct {
		Digest   string
		Platform struct{ Architecture string }
	}
	type blob struct {
		Manifests, Layers []descriptor
		Config            struct {
			Digest, User string
			Entrypoint   []string
		}
	}
	shell("mkdir oci && tar -xf nodesweep-image.oci.tar -C oci")
	path := func(digest string) string { return "oci/blobs/sha256/" + digest[len("sha256:"):] }
	parse := func(name string) (b blob) { cluster.Check(t, json.Unmarshal(read(name), &b)); return b }
	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	for _, m := range parse(path(parse("oci/index.json").Manifests[0].Digest)).Manifests {
		arch, manifest := m.Platform.Architecture, parse(path(m.Digest))
		inside := []byte(shell(`tar -xOf "$1" nodesweep`, path(manifest.Layers[0].Digest)))
		if !bytes.Equal(inside, read("nodesweep_linux_"+arch)) {
			t.Errorf("%s: the image's binary differs from the release's", arch)
		}
		if f, err := elf.NewFile(bytes.NewReader(inside)); err != nil || f.Machine != machines[arch] || f.Section(".interp") != nil {
			t.Errorf("%s: not a static binary for that machine: %v", arch, err)
		}
		if c := parse(path(manifest.Config.Digest)).Config; c.User != "65532:65532" || !slices.Equal(c.Entrypoint, []string{"/nodesweep"}) {
			t.Errorf("%s: %+v", arch, c)
		}
		delete(machines, arch)
	}
	if len(machines) > 0 {
		t.Errorf("the image lacks %v", machines)
	}
}
