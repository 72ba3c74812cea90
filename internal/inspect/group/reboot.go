package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// describe fills in the reboot that led to this boot.
func (b *boot) describe(p *Period) {
	switch {
	case b.reboot == nil && b.saved != nil:
		pods := p.Pods
		*p = *b.saved
		p.Pods = pods
		return
	case b.reboot == nil:
		p.Reboot = record.Reboot{Kind: record.UnknownKind, Gap: record.NoJournal, OfEarlierFormat: true}
	default:
		p.Reboot = *b.reboot
	}
	if b.saved != nil {
		p.Measured = b.saved.Measured
		p.Outages = b.saved.Outages
	}
	p.Drained = slices.ContainsFunc(p.Pods, func(pod *record.Pod) bool { return pod.Drained })
	b.fillIn(p)
	p.BackAt = b.backAt(p)
	p.At = cmp.Or(p.BackAt, b.first)
	p.countMissing()
}

func (p *Period) countMissing() {
	p.Missing = p.Ended
	for _, pod := range p.Pods {
		if pod.Outcome != record.NeverStarted || p.OfEarlierFormat {
			p.Missing = max(0, p.Missing-1)
		}
	}
	if p.Missing > 0 && p.Gap != record.NoJournal && p.Gap != record.Missed {
		p.Gap = record.Dropped
	}
}

// backAt is when the node was Ready again. After a quick crash Ready keeps its time from the boot before, and a record
// may then give the boot itself, which can be a minute too early. The agent's first sight of the Ready node is nearer.
func (b *boot) backAt(p *Period) time.Time {
	if b.ready == nil {
		return cmp.Or(p.BackAt, p.BootedAt)
	}
	isAfterTheBoot := func(at time.Time) bool {
		if p.BootedAt.IsZero() {
			return b.previous == nil || !at.Before(b.previous.first)
		}
		return at.After(p.BootedAt) && at.Sub(p.BootedAt) <= record.LongestStart
	}
	for _, at := range []time.Time{cmp.Or(p.BackAt, b.ready.Since), b.ready.TS.Truncate(time.Second)} {
		if isAfterTheBoot(at) {
			return at
		}
	}
	return p.BootedAt
}
