package kube

import (
	"context"
	"errors"
	"fmt"
	"io"

	"k8s.io/client-go/rest"
)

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
		for {
			_, err := io.CopyN(out, r, 32<<10)
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			r.deadline.Reset(readTimeout)
		}
	})
	if err != nil {
		return fmt.Errorf("reading the log of %s: %w", of.Pod, err)
	}
	return nil
}

// Config is how this Reader reaches its server. Only a package that may import client-go can do anything with it.
func (c *Reader) Config() *rest.Config { return rest.CopyConfig(c.config) }
