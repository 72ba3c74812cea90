package simulation

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// cluster is the nodes, and what they share. Its times are Unix seconds by the server's clock.
type cluster struct {
	random *rand.Rand
	now    int64
	timers []timer
	// For clock.
	clockSecond int64
	clockTicks  int
	trace       *strings.Builder // nil unless it is asked for

	// These are fixed for a life.
	journal  bool
	troubled bool // An agent, the API server or a disk may be away.
	rolling  bool // The nodes take turns to go down.

	machines  []*machine
	apiUp     bool
	rebooting *machine // whose turn it is, or nil
	workloads map[string]*workload
	serial    int

	// The truth of every pod's readiness, and the changes that came just before a crash.
	spans       []trueSpan
	lastMoments []trueChange
}

type timer struct {
	at int64
	do func()
}

func (c *cluster) log(format string, args ...any) {
	if c.trace != nil {
		fmt.Fprintf(c.trace, "%s %s\n", time.Unix(c.now, 0).UTC().Format(time.TimeOnly), fmt.Sprintf(format, args...))
	}
}

func (c *cluster) chance(percent int) bool { return c.random.IntN(100) < percent }

func (c *cluster) between(least, most int64) int64 { return least + c.random.Int64N(most-least+1) }

func pick[T any](m *machine, values ...T) T { return values[m.random.IntN(len(values))] }

// after runs do in some seconds. Timers of one second run in the order in which they were set.
func (c *cluster) after(seconds int64, do func()) {
	at := c.now + seconds
	i, _ := slices.BinarySearchFunc(c.timers, at+1, func(t timer, at int64) int { return int(t.at - at) })
	c.timers = slices.Insert(c.timers, i, timer{at, do})
}

// play has each machine go through its part, side by side. Only one runs at a time, so a seed always gives the same life.
func (c *cluster) play(part func(*machine)) {
	resume := map[*machine]func() (struct{}, bool){}
	for _, m := range c.machines {
		resume[m], _ = iter.Pull(func(yield func(struct{}) bool) {
			m.yield = yield
			part(m)
		})
		m.wakeAt = c.now
	}
	isDue := func(m *machine) bool { return m.wakeAt <= c.now }
	for playing := len(c.machines); playing > 0; {
		c.runTimers()
		at := slices.IndexFunc(c.machines, isDue)
		if at < 0 {
			c.endTheSecond()
		} else if _, goesOn := resume[c.machines[at]](); !goesOn {
			c.machines[at].wakeAt = math.MaxInt64
			playing--
		}
	}
}

func (c *cluster) runTimers() {
	for len(c.timers) > 0 && c.timers[0].at <= c.now {
		next := c.timers[0]
		c.timers = c.timers[1:]
		next.do()
	}
}

func (c *cluster) endTheSecond() {
	for _, m := range c.machines {
		if !c.apiUp || m.disk.full {
			m.troubledIn[m.boot] = true
		}
		m.agent.tickIfDue()
	}
	c.now++
}

func (c *cluster) setAPI(up bool) {
	if up == c.apiUp {
		return
	}
	c.log("API server up: %t", up)
	c.apiUp = up
	for _, m := range c.machines {
		m.troubledIn[m.boot] = true
		if up {
			m.reconnect()
		} else {
			m.agent.cut()
		}
	}
}
