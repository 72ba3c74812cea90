package group

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// boot is what the records say of one boot ID.
type boot struct {
	id             string
	previous, next *boot
	first          time.Time // of its records
	// reboot is the record of the reboot that led to it. saved is that reboot as a saved history has it. Either may be nil.
	reboot *record.Reboot
	saved  *Period

	ready    *record.NodeChange // the first
	shutdown *record.NodeChange // nil if it was called off
	// What ended before these did not end in a reboot: the node was Ready, or took pods, again.
	lastReady, lastUncordoned time.Time
	cordonedAt                time.Time // zero unless it still was when it went down
	ranUnwatched              bool
	isDated                   bool

	pods [Down + 1][]*record.Pod
}

// boots are one node's.
type boots struct {
	all        []*boot // oldest first
	byID       map[string]*boot
	anyIsDated bool
}

func (n *node) periods(name string) (periods []*Period) {
	lines := n.lines()
	slices.SortFunc(lines, inOrder)
	s := &boots{byID: map[string]*boot{}}
	for _, l := range lines {
		b := s.get(l.Head().BootID, l.Head().TS)
		b.take(l)
		s.anyIsDated = s.anyIsDated || b.isDated
	}
	s.link()
	for _, p := range n.saved {
		if b := s.get(p.BootID, p.At); p.When == Reboot && b.saved == nil {
			b.saved = p
		}
	}
	s.placePods(lines, n.saved)

	lost := slices.Concat(n.numbers.lost(record.RebootsFile), n.numbers.lost(record.SpansFile))
	for _, b := range s.all {
		for _, p := range b.periods() {
			p.Node = name
			p.allowFor(lost)
			n.deletes.mark(p.Pods)
			periods = append(periods, p)
		}
	}
	return periods
}

// inOrder is a total order, so that the order in which records are read makes no difference.
func inOrder(a, b record.Line) int {
	first := a.Head()
	second := b.Head()
	if order := first.TS.Compare(second.TS); order != 0 {
		return order
	}
	order := cmp.Or(
		cmp.Compare(uidOf(a), uidOf(b)),
		cmp.Compare(first.V, second.V),
		cmp.Compare(first.File, second.File),
		cmp.Compare(first.Number, second.Number),
		cmp.Compare(first.Msg, second.Msg),
	)
	if order != 0 {
		return order
	}
	return bytes.Compare(record.Encode(a), record.Encode(b))
}

func uidOf(l record.Line) string {
	if pod, isPod := l.(*record.Pod); isPod {
		return pod.UID
	}
	return ""
}

// get adds the boot if it is new.
func (s *boots) get(id string, at time.Time) *boot {
	if s.byID[id] == nil {
		s.byID[id] = &boot{id: id, first: at}
		s.all = append(s.all, s.byID[id])
	}
	return s.byID[id]
}

// link gives each boot its previous and its next. A boot that does not name its previous follows the one before it in time.
func (s *boots) link() {
	var before *boot
	for _, b := range s.all {
		if b.isOutOfOrder(s) {
			continue
		}
		b.previous = before
		if b.reboot != nil && b.reboot.PreviousBootID != "" {
			b.previous = s.byID[b.reboot.PreviousBootID]
		}
		if b.previous != nil && b.previous.next == nil {
			b.previous.next = b
		}
		before = b
	}
}

// datesItsBoot is true of a line that is written only during the boot that it names.
// A pod's record may come many boots later, from a sweep, and so may anything that late news brings.
func datesItsBoot(l record.Line) bool {
	switch l := l.(type) {
	case *record.NodeChange:
		return true
	case *record.Reboot:
		return !l.Revised
	}
	return false
}

// isOutOfOrder is true of a boot that no line dates, where others have such lines.
func (b *boot) isOutOfOrder(s *boots) bool { return s.anyIsDated && !b.isDated }

func (b *boot) take(l record.Line) {
	b.isDated = b.isDated || datesItsBoot(l)
	switch l := l.(type) {
	case *record.Reboot:
		b.takeReboot(l)
	case *record.NodeChange:
		b.takeChange(l)
	case *record.Header:
		b.ranUnwatched = b.ranUnwatched || l.Msg == record.NodeRanUnwatched
	}
}

// takeReboot keeps a record that knew the boot before. An agent that starts with no notes writes a record that does not.
func (b *boot) takeReboot(r *record.Reboot) {
	held := b.reboot
	switch {
	case held == nil:
		b.reboot = r
	case held.PreviousBootID == "" && r.PreviousBootID != "":
		b.reboot = r
	case r.Revised && r.PreviousBootID == held.PreviousBootID:
		b.reboot = r
	}
}

func (b *boot) takeChange(c *record.NodeChange) {
	if c.Msg == record.NodeReady {
		b.ready = cmp.Or(b.ready, c)
		b.lastReady = c.TS
		b.shutdown = nil
	}
	switch {
	case b.shutdown != nil:
		return // The drain is over by then, and its pods are the reboot's.
	case !c.Cordoned:
		b.lastUncordoned = c.TS
		b.cordonedAt = time.Time{}
	case b.cordonedAt.IsZero():
		b.cordonedAt = c.TS
	}
	if c.ShuttingDown {
		b.shutdown = c
	}
}

// periods returns those of one boot that have something to show.
func (b *boot) periods() (periods []*Period) {
	for when, pods := range b.pods {
		p := &Period{When: When(when), Pods: pods}
		switch {
		case p.When == Reboot && b.followsAReboot():
			b.describe(p)
		case p.When == Down && b.shutdown != nil && b.next == nil:
			p.At = cmp.Or(b.shutdown.Since, b.shutdown.TS)
		case len(pods) == 0:
			continue
		case p.When == Earlier && b.reboot != nil:
			p.At = cmp.Or(b.reboot.BackAt, b.first)
		case p.When == Earlier:
			p.At = b.first
		default:
			p.At = pods[0].TS
		}
		p.BootID = b.id
		periods = append(periods, p)
	}
	return periods
}

// followsAReboot needs evidence, since before the first boot on record there may have been no other.
func (b *boot) followsAReboot() bool {
	hasARecord := b.saved != nil || (b.reboot != nil && !b.reboot.FirstBoot)
	return hasARecord || b.previous != nil || len(b.pods[Reboot]) > 0
}
