package kube

import (
	"sync/atomic"
	"time"
)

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
	steppedBack := s.agreed && local.Before(server)
	if agree(local, server) || steppedBack {
		return local
	}
	return server
}
