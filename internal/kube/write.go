package kube

import (
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

const (
	writeTimeout = 15 * time.Second
	// longReply is where it becomes cheaper to cut a reply off than to drain it.
	longReply = 32 << 10
)

// Writer is the connection of the commands that delete. It never retries a write, so its caller
// knows what became of each.
type Writer struct{ *Reader }

// NewWriter is NewReader for a command that writes.
func NewWriter(o Options) (Writer, error) {
	r, err := NewReader(o)
	return Writer{r}, err
}

// Send makes one request, and keeps nothing of the reply but its status. To call it a package must
// import client-go's rest, which the linter allows only here and in sweep.
func (w Writer) Send(ctx context.Context, build func(*rest.RESTClient) *rest.Request) error {
	r, err := open(ctx, writeTimeout, build(w.rest))
	if err != nil {
		return err
	}
	defer r.end()
	_, _ = io.CopyN(io.Discard, r, longReply)
	return nil
}

// CreateEvent posts an Event.
func (w Writer) CreateEvent(ctx context.Context, event *corev1.Event) error {
	return w.Send(ctx, func(api *rest.RESTClient) *rest.Request {
		return api.Post().Namespace(event.Namespace).Resource("events").Body(event)
	})
}
