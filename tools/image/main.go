// Command image makes the Dockerfile's image from built binaries, with no container engine and no base image.
// Nothing in it depends on the time or on this machine, so the same binaries give the same digest.
//
//	image [-insecure] push NAME PLATFORM=BINARY...
//	image save FILE PLATFORM=BINARY...
package main

import (
	"archive/tar"
	"bytes"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func main() {
	insecure := flag.Bool("insecure", false, "allow plain HTTP, and any certificate")
	flag.Parse()
	digest, err := run(flag.Args(), *insecure)
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
	fmt.Println(digest)
}

func run(args []string, insecure bool) (digest v1.Hash, err error) {
	if len(args) < 3 || args[0] != "push" && args[0] != "save" {
		return digest, errors.New("give push NAME or save FILE, and then PLATFORM=BINARY for each platform")
	}
	index := v1.ImageIndex(empty.Index)
	for _, arg := range args[2:] {
		text, binary, _ := strings.Cut(arg, "=")
		platform, err := v1.ParsePlatform(text)
		if err != nil {
			return digest, err
		}
		image, err := build(platform, binary)
		if err != nil {
			return digest, fmt.Errorf("%s: %w", platform, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	if args[0] == "save" {
		err = save(index, args[1])
	} else if err = push(index, args[1], insecure); err != nil {
		err = fmt.Errorf("pushing %s: %w; log in with docker, podman or crane, or for plain HTTP set PUSH_FLAGS=--tls-verify=false", args[1], err)
	}
	if err != nil {
		return digest, err
	}
	return index.Digest()
}

func build(platform *v1.Platform, binary string) (v1.Image, error) {
	content, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	err = archive.WriteHeader(&tar.Header{Name: "nodesweep", Mode: 0o755, Size: int64(len(content))})
	_, writeErr := archive.Write(content)
	if err := errors.Join(err, writeErr, archive.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(6), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Variant: platform.Variant, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Entrypoint: []string{"/nodesweep"}, Cmd: []string{"run"},
			Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, // Every engine adds it.
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// push uses the login that docker or podman has stored.
func push(index v1.ImageIndex, target string, insecure bool) error {
	var naming []name.Option
	transport := remote.DefaultTransport.(*http.Transport).Clone()
	if insecure {
		naming, transport.TLSClientConfig = append(naming, name.Insecure), &tls.Config{InsecureSkipVerify: true}
	}
	ref, err := name.ParseReference(target, naming...)
	if err != nil {
		return err
	}
	return remote.WriteIndex(ref, index, remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(transport))
}

// save writes an OCI archive.
func save(index v1.ImageIndex, file string) error {
	dir, err := os.MkdirTemp("", "nodesweep-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index})); err != nil {
		return err
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(out)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), out.Close())
}
