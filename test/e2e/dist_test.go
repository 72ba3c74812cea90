//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"debug/macho"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func TestDist(t *testing.T) {
	out := t.TempDir()
	shell := func(script string, args ...string) string {
		cmd := cluster.Command(t, "bash", append([]string{"-euo", "pipefail", "-c", script, cluster.Root(t)}, args...)...)
		cmd.Dir, cmd.Env = out, append(slices.Concat(os.Environ(), noLogin), "KUBECONFIG=/dev/null", "PATH="+cluster.Binaries(t)+":"+os.Getenv("PATH"))
		return cluster.Run(t, cmd)
	}
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(out, name))
		cluster.Check(t, err)
		return content
	}
	shell(`make -C "$0" dist DIST="$PWD" VERSION=v1.2.3 REPOSITORY=registry.example.com/nodesweep`)

	if n := bytes.Count([]byte(shell("sha256sum -c checksums.txt")), []byte(": OK")); n != 14 {
		t.Errorf("%d files have a checksum, want 4 binaries, 4 archives, the image, the chart and 4 manifests", n)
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

	expectText(t, shell(`export KREW_ROOT=$PWD/krew KREW_NO_UPGRADE_CHECK=1 PATH=$PWD/krew/bin:$PATH
		git init -q krew/index/default && git -C krew/index/default remote add origin none && mkdir krew/index/default/plugins
		kubectl krew install --manifest=nodesweep-krew.yaml --archive="nodesweep_linux_$1.tar.gz"
		kubectl nodesweep plan --help`, runtime.GOARCH), "kubectl nodesweep plan [POD]")

	// The Dockerfile's images hold the very binaries of the release too, though they were built from another directory, in a chroot.
	shell(`env "${@:1}" VERSION=v1.2.3 "$0/scripts/image" save "$PWD/dockerfile.tar"`, standInForGoImage(t)...)
	shell(`VERSION=v1.2.3 "$0/scripts/image" save "$PWD/again.tar"
		for name in nodesweep-image.oci dockerfile again; do mkdir $name; tar -xf $name.tar -C $name; done
		cmp nodesweep-image.oci/index.json again/index.json`)
	ours, theirs := images(t, out+"/nodesweep-image.oci"), images(t, out+"/dockerfile")
	if diff := cmp.Diff(theirs, ours); diff != "" {
		t.Errorf("-Dockerfile +Go:\n%s", diff)
	}
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		content := read("nodesweep_linux_" + arch)
		if f, err := elf.NewFile(bytes.NewReader(content)); err != nil || f.Machine != machine || f.Section(".interp") != nil {
			t.Errorf("%s: not a static binary for that machine: %v", arch, err)
		}
		if got := ours["linux/"+arch]; got.Config.User != "65532:65532" || fmt.Sprint(got.Files) != fmt.Sprintf("[nodesweep 755 0:0 %x]", sha256.Sum256(content)) {
			t.Errorf("%s: %+v", arch, got)
		}
	}
}

// contents is all of an image that bears on how it runs.
type contents struct {
	OS, Architecture string
	Config           struct {
		User, WorkingDir, StopSignal string
		Entrypoint, Cmd, Env         []string
		ExposedPorts, Volumes        map[string]any
	}
	Files []string
}

// images reads an OCI layout, by platform.
func images(t *testing.T, dir string) map[string]contents {
	type descriptor struct{ Digest string }
	type manifest struct {
		Manifests, Layers []descriptor
		Config            descriptor
	}
	open := func(d descriptor) io.Reader {
		content, err := os.ReadFile(filepath.Join(dir, "blobs", strings.Replace(d.Digest, ":", "/", 1)))
		cluster.Check(t, err)
		return bytes.NewReader(content)
	}
	parse := func(d descriptor) (m manifest) { cluster.Check(t, json.NewDecoder(open(d)).Decode(&m)); return m }
	all := map[string]contents{}
	for _, d := range parse(parse(descriptor{"../index.json"}).Manifests[0]).Manifests {
		var image contents
		cluster.Check(t, json.NewDecoder(open(parse(d).Config)).Decode(&image))
		for _, layer := range parse(d).Layers {
			unzipped, err := gzip.NewReader(open(layer))
			cluster.Check(t, err)
			files := tar.NewReader(unzipped)
			for f, err := files.Next(); err == nil; f, err = files.Next() {
				content, _ := io.ReadAll(files)
				image.Files = append(image.Files, fmt.Sprintf("%s %o %d:%d %x", f.Name, f.Mode&0o7777, f.Uid, f.Gid, sha256.Sum256(content)))
			}
		}
		all[image.OS+"/"+image.Architecture] = image
	}
	return all
}
