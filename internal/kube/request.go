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

const (
	readTimeout = 30 * time.Second
	// A read sits out a few short requests to wait, so that one 429 does not lose the pages before it.
	readAttempts = 4
	longestWait  = 10 * time.Second
)

var errSilent = errors.New("the API server did not answer in time")

// reply is the body of a request that succeeded.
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
	body, err := req.MaxRetries(0).Stream(r.ctx)
	if err != nil {
		defer r.end()
		return nil, r.failed(err)
	}
	r.ReadCloser = body
	return r, nil
}

// read makes a request that changes nothing, and hands its reply to decode.
func read(ctx context.Context, req *rest.Request, decode func(*reply) error) error {
	r, err := openPatiently(ctx, req)
	if err != nil {
		return err
	}
	defer r.end()
	if err := decode(r); err != nil {
		return r.failed(err)
	}
	return nil
}

func openPatiently(ctx context.Context, req *rest.Request) (*reply, error) {
	for attempt := 1; ; attempt++ {
		r, err := open(ctx, readTimeout, req)
		if err == nil {
			return r, nil
		}
		wait := AsError(err).RetryAfter
		worthWaiting := wait > 0 && wait <= longestWait
		if !worthWaiting || attempt == readAttempts {
			return nil, err
		}
		Sleep(ctx, wait)
		if ctx.Err() != nil {
			return nil, err
		}
	}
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

// readHeaders notes the headers that client-go does not pass on.
func readHeaders(c *clock) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err != nil {
				return nil, err
			}
			// A failure may come from a load balancer, with a clock of its own.
			date, err := http.ParseTime(resp.Header.Get("Date"))
			if err == nil && resp.StatusCode == http.StatusOK {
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
