// Package dump fetches an agent's journal through pods/exec. It is the one command that nodesweep runs in a container.
package dump

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// silence is how long a node may send nothing.
const silence = 30 * time.Second

// errSilent ends a dump after the time of silence.
var errSilent = errors.New("the node sent nothing for 30s")

// ErrNoExec is any other failure.
var ErrNoExec = errors.New("reading the journal through pods/exec")

// Journal copies one, or a part of it, to out, which must fail once its caller has stopped reading.
func Journal(ctx context.Context, r *kube.Reader, of kube.Container, dir string, part journal.Part, out io.Writer) error {
	command := slices.Concat([]string{"/nodesweep", "journal", "dump"}, part.Flags(), []string{"--", dir})
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(silence, func() { cancel(errSilent) })
	defer deadline.Stop()
	// A handshake that hangs does not end with its context.
	done := make(chan error, 1)
	go func() { done <- exec(ctx, r.Config(), of, command, patient{out, deadline}) }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && strings.Contains(err.Error(), "forbidden") {
		err = fmt.Errorf("%w; it needs the verb create on pods/exec in %s", err, of.Namespace)
	}
	if err != nil && !errors.Is(err, errSilent) {
		return fmt.Errorf("%w on %s: %w", ErrNoExec, of.Pod, err)
	}
	return err
}

type patient struct {
	io.Writer
	deadline *time.Timer
}

func (p patient) Write(text []byte) (int, error) {
	p.deadline.Reset(silence)
	return p.Writer.Write(text)
}

// exec does as kubectl does: WebSocket, which needs the verb get too, and else SPDY.
func exec(ctx context.Context, config *rest.Config, of kube.Container, command []string, out io.Writer) error {
	address, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return err
	}
	address = address.JoinPath("api/v1/namespaces", of.Namespace, "pods", of.Pod, "exec")
	address.Path = "/" + strings.TrimPrefix(address.Path, "/")
	address.RawQuery = url.Values{"container": {of.Name}, "stdout": {"true"}, "stderr": {"true"}, "command": command}.Encode()
	webSocket, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, address.String())
	if err != nil {
		return err
	}
	spdy, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, address)
	if err != nil {
		return err
	}
	either, err := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return err
	}
	var complaint bytes.Buffer
	if err = either.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: out, Stderr: &complaint}); err != nil && ctx.Err() == nil && complaint.Len() > 0 {
		return fmt.Errorf("%w: %.500s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	return err
}
