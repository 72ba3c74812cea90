package notes

import "slices"

// In seconds.
const (
	// latestNews is the most that a kubelet which reaches the server takes to post anything.
	latestNews = 120
	// jitter is how far two readings of one skew can differ.
	jitter = 2
	// earliestNews is how far ahead of its note a time can be, as the two clocks are compared in whole seconds.
	earliestNews = 10
)

// clock dates the node's times. A node's clock is often wrong at its boot, and is then stepped.
type clock struct {
	skews []int64 // the last few, the latest first
	// lookedAt is when the last watch ended. Whatever happened well before that has had its note.
	lookedAt int64
}

// steady returns the skew to note for a reading, so that only a step changes it.
func (c *clock) steady(reading int64) int64 {
	if len(c.skews) > 0 && max(reading-c.skews[0], c.skews[0]-reading) <= jitter {
		return c.skews[0]
	}
	return reading
}

func (c *clock) remember(skew int64) {
	const kept = 3
	if len(c.skews) == 0 || c.skews[0] != skew {
		c.skews = slices.Insert(c.skews[:min(len(c.skews), kept-1)], 0, skew)
	}
}

// dateTimes dates each of a note's times once. A time that the subject's last note showed keeps the date that it had there.
func (c *clock) dateTimes(n, last *Note) {
	shown := last.times()
	for _, byNode := range n.times() {
		at := c.date(byNode, n.At)
		if slices.Contains(shown, byNode) {
			at = last.Date(byNode)
		}
		if byNode != 0 && at != n.Date(byNode) {
			n.Dates = append(n.Dates, Date{ByNode: byNode, At: at})
		}
	}
}

// date takes the latest skew that puts a time between the last look and the note that first shows it. Failing that, it takes the note's time.
func (c *clock) date(byNode, notedAt int64) int64 {
	for _, skew := range c.skews {
		if at := byNode + skew; at >= c.lookedAt-latestNews && at <= notedAt+earliestNews {
			return at
		}
	}
	return notedAt
}
