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
		if foundNotReady := !was.Read; foundNotReady {
			// It may have been Ready before in this boot, so its return must count as a blip.
			r.setReadySinceOnce(node.Boot, time.Time{})
		}
		return time.Time{}, time.Time{}
	}
	if sameTransition(was, node) && node.Boot == was.Boot {
		return was.ReadySince, was.SettleFrom
	}

	early, late := boundsOfReady(was, node, now)
	if bootedAt := node.Boot.At; !bootedAt.IsZero() {
		early = earlier(early, bootedAt) // The Ready time may be that of a blip, which an earlier agent saw.
		late = later(late, bootedAt)     // A node has not been Ready for longer than it has been up.
	}
	r.setReadySinceOnce(node.Boot, early)
	r.weighedAt = time.Now()
	return r.readySince, late
}

// setReadySinceOnce takes only the first time that it is given in each boot.
func (r *readyTimes) setReadySinceOnce(boot *record.Boot, at time.Time) {
	if r.boot != boot {
		r.boot = boot
		r.readySince = at
	}
}

func sameTransition(was, node *record.Node) bool {
	return was.Ready && node.ReportedReady.Equal(was.ReportedReady)
}

// boundsOfReady is when a Ready node became so: a time that errs early, and one that errs late.
func boundsOfReady(was, node *record.Node, now time.Time) (early, late time.Time) {
	reported := node.ReportedReady
	switch {
	case sameTransition(was, node) && was.BootID != "":
		return now, now // After a crash and a quick boot, Ready keeps its old transition time.
	case !policy.Credible(reported, now) || reported.After(now.Add(maxSkew)):
		return time.Time{}, now
	case was.Read || reported.After(now):
		return reported, now // We saw it become Ready, so it settles from now even if its clock is behind.
	}
	return reported, earlier(reported.Add(node.Behind), now)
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
