package kube

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
)

// dumpTimeout is for a whole journal, of 16 MiB at most.
const dumpTimeout = 2 * time.Minute

// Container is one container of one pod.
type Container struct{ Namespace, Pod, Name string }

func (c *Reader) subresource(of Container, name string) *rest.Request {
	return c.rest.Get().Namespace(of.Namespace).Resource("pods").Name(of.Pod).SubResource(name).Param("container", of.Name)
}

// ReadLog copies the last lines of a container's current log, or for 0 all of it.
func (c *Reader) ReadLog(ctx context.Context, of Container, lines int, out io.Writer) error {
	req := c.subresource(of, "log").SetHeader("Accept", "application/json, */*")
	if lines > 0 {
		req.Param("tailLines", fmt.Sprint(lines))
	}
	err := read(ctx, req, func(r *reply) error {
		r.deadline.Reset(dumpTimeout)
		_, err := io.Copy(out, r)
		return err
	})
	if err != nil {
		return fmt.Errorf("reading the log of %s: %w", of.Pod, err)
	}
	return nil
}

// ReadJournal copies an agent's journal. This is the one command that a Reader can run in a container.
func (c *Reader) ReadJournal(ctx context.Context, of Container, dir string, out io.Writer) error {
	req := c.subresource(of, "exec").Param("stdout", "true").Param("stderr", "true")
	for _, word := range []string{"/nodesweep", "journal", "dump", "--", dir} {
		req.Param("command", word)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, dumpTimeout, errSilent)
	defer cancel()
	var complaint bytes.Buffer
	exec, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, req.URL().String())
	if err == nil {
		err = exec.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: out, Stderr: &complaint})
	}
	if err != nil {
		return fmt.Errorf("reading the journal through pods/exec on %s: %w%.500s", of.Pod, err, strings.TrimSuffix(": "+strings.TrimSpace(complaint.String()), ": "))
	}
	return nil
}
