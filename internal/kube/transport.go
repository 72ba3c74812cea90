package kube

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// maxRetryAfter keeps one wild header from silencing an agent for days.
const maxRetryAfter = 10 * time.Minute

// reply is what the transport saw of one request, and client-go does not pass on.
type reply struct {
	err        error
	retryAfter time.Duration
}

type replyKey struct{}

func withReply(ctx context.Context) (context.Context, *reply) {
	r := &reply{}
	return context.WithValue(ctx, replyKey{}, r), r
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (c *Client) observe(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		seen := reply{err: err}
		if err == nil {
			if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
				seen.retryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
			}
			// A failure may come from a load balancer, with a clock of its own.
			if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil && resp.StatusCode == http.StatusOK {
				c.clock.set(date)
			}
		}
		if r, ok := req.Context().Value(replyKey{}).(*reply); ok {
			*r = seen
		}
		return resp, err
	})
}

// clock follows the server's Date header. A node often boots with a wrong clock, and one that is
// ahead would make every pod look old enough.
type clock struct {
	wall func() time.Time
	last atomic.Pointer[sample]
}

type sample struct {
	date, at time.Time
	agreed   bool
}

// agree allows for a header that counts whole seconds.
func agree(a, b time.Time) bool { return a.Sub(b).Abs() <= 3*time.Second }

func (c *clock) set(date time.Time) {
	c.last.Store(&sample{date: date, at: time.Now(), agreed: agree(date, c.wall())})
}

func (c *clock) now() time.Time {
	// Round drops the monotonic reading, so that times compare by the calendar.
	local := c.wall().Round(0)
	s := c.last.Load()
	if s == nil {
		return local
	}
	// While the two agree the local clock is the finer. If it has stepped back since they did, the
	// server's may have too, as on a cluster of one machine, and the earlier time keeps more pods.
	server := s.date.Add(time.Since(s.at))
	if agree(local, server) || s.agreed && local.Before(server) {
		return local
	}
	return server
}
