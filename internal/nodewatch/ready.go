package nodewatch

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// maxSkew is how far a node's clock may run ahead of the cluster's before its times are ignored.
const maxSkew = time.Minute

// readyTimes weighs the kubelet's Ready time against what the agent knows for itself, and gives the rule two times:
//
//   - ReadySince: a pod that had ended by then ended before the boot. In doubt it is early, or zero.
//   - SettleFrom: the settle time counts from then. In doubt it is late.
type readyTimes struct {
	boot       *record.Boot
	readySince time.Time // It is fixed for a boot, so that no blip can move it.
	weighedAt  time.Time // by a clock that never steps
}

func (r *readyTimes) weigh(was, node *record.Node, now time.Time) (readySince, settleFrom time.Time) {
	if !node.Ready {
		if !was.Read {
			r.boot = node.Boot // Nothing says whether it has been Ready before in this boot, so its return counts as a blip.
		}
		return time.Time{}, time.Time{}
	}
	sameTransition := was.Ready && node.ReportedReady.Equal(was.ReportedReady)
	if sameTransition && node.Boot == was.Boot {
		return was.ReadySince, was.SettleFrom
	}

	readySince = node.ReportedReady
	settleFrom = node.ReportedReady
	switch {
	case sameTransition && was.BootID != "":
		// After a crash and a quick boot, Ready keeps its old transition time.
		readySince = now
		settleFrom = now
	case !policy.Credible(readySince, now) || readySince.After(now.Add(maxSkew)):
		readySince = time.Time{}
		settleFrom = now
	case was.Read || readySince.After(now):
		// We saw it become Ready, so it settles from now even if its clock is behind.
		settleFrom = now
	}

	if bootedAt := node.Boot.At; !bootedAt.IsZero() {
		// The Ready time may be that of a blip, which an earlier agent saw.
		readySince = earlier(readySince, bootedAt)
		// A node has not been Ready for longer than it has been up.
		settleFrom = later(settleFrom, bootedAt)
	}

	if r.boot != node.Boot {
		r.boot = node.Boot
		r.readySince = readySince
	}
	r.weighedAt = time.Now()
	return r.readySince, settleFrom
}

// afterClockStep mends a node whose times lie in the future, since the cluster's clock has stepped back.
func (r *readyTimes) afterClockStep(node *record.Node, now time.Time) *record.Node {
	weighedAt := now.Add(-time.Since(r.weighedAt))
	steppedBack := node.Ready && node.SettleFrom.After(weighedAt.Add(maxSkew))
	if !steppedBack {
		return node
	}
	mended := *node
	mended.ReadySince = time.Time{}
	mended.SettleFrom = weighedAt
	return &mended
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
