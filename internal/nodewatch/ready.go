package nodewatch

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// maxSkew is how far a node's clock may run ahead of the cluster's before its times are ignored.
const maxSkew = time.Minute

// readyTimes weighs the kubelet's Ready time against what the agent knows for itself, and gives the rule two times:
//
//   - ReadySince: a pod that had ended by then ended before the boot. In doubt it is early, or zero.
//   - SettleFrom: the settle time counts from then. In doubt it is late.
type readyTimes struct {
	bootID     string
	isSet      bool
	readySince time.Time // It is fixed for a boot, so that no blip can move it.
	weighed    sighting
}

func (r *readyTimes) weigh(was, node *Node, now time.Time, sighted sighting) (readySince, settleFrom time.Time) {
	if !node.Ready {
		if foundNotReady := !was.Read; foundNotReady {
			// It may have been Ready before in this boot, so its return must count as a blip.
			r.setReadySinceOnce(node.State.BootID, time.Time{})
		}
		return time.Time{}, time.Time{}
	}
	if sameTransition(was, node) && node.State.BootID == was.State.BootID {
		return was.ReadySince, was.SettleFrom
	}

	early, late := boundsOfReady(was, node, now)
	if node.OnIt() {
		bootedAt := time.Unix(node.State.BootedAt, 0).UTC()
		// The Ready time may be that of a blip, which an earlier agent saw. The boot is taken by the earlier of the two clocks.
		early = policy.Earlier(early, bootedAt.Add(-node.Behind))
		late = policy.Later(late, bootedAt) // A node has not been Ready for longer than it has been up.
	}
	r.setReadySinceOnce(node.State.BootID, early)
	r.weighed = sighted
	return r.readySince, late
}

// setReadySinceOnce takes only the first time that it is given in each boot.
func (r *readyTimes) setReadySinceOnce(bootID string, at time.Time) {
	if !r.isSet || r.bootID != bootID {
		*r = readyTimes{bootID: bootID, isSet: true, readySince: at}
	}
}

func sameTransition(was, node *Node) bool {
	return was.Ready && node.State.Since == was.State.Since
}

// boundsOfReady is when the node became Ready: a time that errs early, and a time that errs late.
func boundsOfReady(was, node *Node, now time.Time) (early, late time.Time) {
	reported := time.Unix(node.State.Since, 0).UTC()
	switch {
	case sameTransition(was, node) && was.BootID != "":
		return now, now // After a crash and a quick boot, Ready keeps its old transition time.
	case !policy.Credible(reported, now) || reported.After(now.Add(maxSkew)):
		return time.Time{}, now
	case was.Read:
		return reported, now // We saw it become Ready, so it settles from now even if its clock is behind.
	}
	return reported, policy.Earlier(reported.Add(node.Behind), now)
}

// afterClockStep mends a node's times if the server's clock has stepped since they were weighed.
func (r *readyTimes) afterClockStep(node *Node, now sighting) *Node {
	if !node.Ready {
		return node
	}
	mended := *node
	weighedAt := r.weighed.redated(now)
	jump := r.weighed.jumpUntil(now)
	switch {
	case node.SettleFrom.After(weighedAt.Add(maxSkew)): // They lie in the future.
		mended.ReadySince = time.Time{}
		mended.SettleFrom = weighedAt
	case jump > policy.SameMoment:
		mended.SettleFrom = node.SettleFrom.Add(jump)
	}
	return &mended
}
