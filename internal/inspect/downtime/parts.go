package downtime

import "time"

// Parts say where an outage's time went. Each is nil where it is not known. Where its bounds are apart, they are parts of the least.
type Parts struct {
	// Waiting is from its start until the containers of the pod that ended it had started, and Starting from then until that was Ready.
	Waiting, Starting *time.Duration
	// WaitedForNode is true if that pod ran on the rebooted node, after its boot.
	WaitedForNode *bool
	// Stopping comes before it. A shutdown had told all of its Ready pods to stop, and they still got requests.
	Stopping *time.Duration
}

// parts adds up the times for which it was down. Most outages have one.
func (l *loss) parts(o Outage) (p Parts) {
	bounds := o.Down()
	if !bounds.WasDown() {
		return p
	}
	mayBeDown := o.timesWhen(possiblyDown)
	down := mayBeDown
	if bounds.AreApart() {
		down = o.timesWhen(surelyDown)
	}
	p.Stopping = l.stoppingBefore(down[0].from)

	var waiting, longestPart time.Duration
	var waitedForNode bool
	for _, each := range down {
		enders := l.of.startsBetween(each.to, mayBeDown.endingAfter(each.from)[0].to)
		if len(enders) == 0 || enders[0].Started.IsZero() {
			return p
		}
		ender := enders[0]
		waiting += min(max(0, ender.Started.Sub(each.from)), each.length())
		if each.length() > longestPart {
			longestPart = each.length()
			waitedForNode = ender.Node == l.window.Node && ender.BootID != l.window.BootID
		}
	}
	p.Waiting = new(waiting)
	p.Starting = new(down.length() - waiting)
	p.WaitedForNode = new(waitedForNode)
	return p
}

// stoppingBefore takes the start of the outage. A pod that is being deleted gets no requests, so a drain has no such time.
func (l *loss) stoppingBefore(down time.Time) *time.Duration {
	w := l.window
	wasDrainedFirst := w.Began.Before(w.ShutdownAt) && !down.After(w.ShutdownAt)
	switch {
	case w.Crashed || wasDrainedFirst:
		return new(time.Duration(0))
	case w.ShutdownAt.IsZero() || l.spans[0].Created.IsZero():
		return nil
	}
	since := w.ShutdownAt
	for _, s := range l.of.mayEndAfter(since) {
		if !s.From.Before(down) {
			break
		}
		servedMeanwhile := s.To.After(since) && !s.To.After(down)
		switch {
		case !servedMeanwhile:
			continue
		case s.Node != w.Node || s.BootID != w.BootID:
			since = s.To
		case s.Critical || s.EndUnseen:
			return nil
		}
	}
	return new(max(0, down.Sub(since)))
}
