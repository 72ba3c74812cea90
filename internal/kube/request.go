package kube

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"k8s.io/client-go/rest"
)

const readTimeout = 30 * time.Second

var errSilent = errors.New("the API server did not answer in time")

// reply is the body of a request that succeeded. It is never held whole, since its size is the server's to choose.
type reply struct {
	io.ReadCloser
	mediaType  string
	retryAfter time.Duration
	deadline   *time.Timer // ends the request; reset it to allow more time

	ctx    context.Context
	cancel context.CancelCauseFunc
}

type replyKey struct{}

// open sends a request once. client-go would retry some out of sight, a DELETE too.
func open(ctx context.Context, timeout time.Duration, req *rest.Request) (*reply, error) {
	r := &reply{}
	r.ctx, r.cancel = context.WithCancelCause(context.WithValue(ctx, replyKey{}, r))
	r.deadline = time.AfterFunc(timeout, func() { r.cancel(errSilent) })
	var err error
	if r.ReadCloser, err = req.MaxRetries(0).Stream(r.ctx); err != nil {
		defer r.end()
		return nil, r.failed(err)
	}
	return r, nil
}

// failed sorts an error that the request, or the reading of its body, met.
func (r *reply) failed(err error) *Error {
	if errors.Is(context.Cause(r.ctx), errSilent) {
		err = errSilent
	}
	return classify(err, r.retryAfter)
}

func (r *reply) end() {
	if r.ReadCloser != nil {
		_ = r.Close()
	}
	r.deadline.Stop()
	r.cancel(nil)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// observe reads the headers that client-go does not pass on.
func observe(c *clock) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err != nil {
				return nil, err
			}
			// A failure may come from a load balancer, with a clock of its own.
			if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil && resp.StatusCode == http.StatusOK {
				c.set(date)
			}
			if r, ok := req.Context().Value(replyKey{}).(*reply); ok {
				r.mediaType, _, _ = mime.ParseMediaType(resp.Header.Get("Content-Type"))
				if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
					r.retryAfter = time.Duration(seconds) * time.Second
				}
			}
			return resp, nil
		})
	}
}

// sleep is false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
