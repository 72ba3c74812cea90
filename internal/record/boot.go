package record

import (
	"slices"
	"time"
)

// Boot is the one that a node is in.
type Boot struct {
	Node, ID string
	// At is by the server's clock. It comes from the uptime, so it is zero off the node.
	At time.Time
	// AtByNode is by the node's clock: no container of this boot started before it. It is zero if that is not known.
	AtByNode time.Time
	// First is true if the Node was registered in this boot.
	First bool
	// Talos always stops its pods before it reboots, unless it is forced.
	Talos bool
	// RuntimeForgets is true of CRI-O, which returns from a boot with no containers. A status then keeps whatever older end it had.
	RuntimeForgets bool
	// Earlier is what the last agent left, in this boot or in an earlier one.
	Earlier SignOfLife
}

// Resumed is true if an earlier agent ran in this same boot, and so has accounted for the reboot.
func (b *Boot) Resumed() bool { return b.Earlier.BootID != "" && b.Earlier.BootID == b.ID }

// FollowsAnAgent is true if the last agent ran in an earlier boot.
func (b *Boot) FollowsAnAgent() bool { return b.Earlier.BootID != "" && b.Earlier.BootID != b.ID }

// RanBeforeBoot is true of a pod that the last agent of an earlier boot left running.
func (b *Boot) RanBeforeBoot(uid string) bool { return b.FollowsAnAgent() && b.leftRunning(uid) }

// RanBeforeResuming is true of a pod that an earlier agent of this boot left running.
func (b *Boot) RanBeforeResuming(uid string) bool { return b.Resumed() && b.leftRunning(uid) }

func (b *Boot) leftRunning(uid string) bool {
	pod := b.Earlier.Pod(uid)
	return pod != nil && !pod.Pending
}

// StoppedBeforeBoot is true of a pod that the last agent of an earlier boot saw a drain or a shutdown end.
func (b *Boot) StoppedBeforeBoot(uid string) bool {
	return b.FollowsAnAgent() && b.Earlier.expected[IDOf(uid)]
}

// LastShutdown is when the shutdown before this boot began, by the node's clock. It is zero unless an agent saw that.
func (b *Boot) LastShutdown() time.Time {
	rebootedGracefully := b.FollowsAnAgent() && b.Earlier.ShuttingDown
	sameBootStillUp := b.Resumed() && !b.Earlier.ShuttingDown
	if rebootedGracefully || sameBootStillUp {
		return b.Earlier.LastShutdown
	}
	return time.Time{}
}

// LastStop is that shutdown, as it bears on one pod's outcome.
func (b *Boot) LastStop(pod *Pod) Stop {
	stop := Stop{Drained: b.RanBeforeBoot(pod.UID) && b.Earlier.Pod(pod.UID).Drained}
	began := b.LastShutdown()
	startedAt, _ := pod.Span()
	// A run that started later than that was ended by something else, which no agent saw.
	if !began.IsZero() && startedAt <= began.Unix()+secondsOfDoubt {
		stop.Began = began
		stop.Shutdown = true
	}
	return stop
}

// LooksLikeACrash is true if the last agent went with its machine.
func (b *Boot) LooksLikeACrash() bool { return b.FollowsAnAgent() && !b.Earlier.sawAStop() }

// RanUnwatched is true if a pod shows that the node went on after the last sign of life, and before this boot.
// A pod or a whole boot may then have been missed.
func (b *Boot) RanUnwatched(pod *Pod) bool {
	if !b.FollowsAnAgent() || pod.Mirror {
		return false
	}
	lastAlive := b.Earlier.TS.Unix() - b.Earlier.SkewSeconds
	inTheGap := func(at, allowance int64) bool { return at > lastAlive+allowance && at < b.AtByNode.Unix() }

	// A kubelet goes on refusing pods until the power is off.
	if !pod.Refused() && inTheGap(pod.AdmittedAt, secondsOfDoubt) {
		return true
	}
	return slices.ContainsFunc(pod.knownRuns(), func(r Run) bool {
		switch {
		case inTheGap(r.StartedAt, secondsOfDoubt):
			return true
		case r.lostWithMachine():
			return inTheGap(r.EndedAt, 0) // That end is dated from the boot that found it.
		case b.Earlier.ShuttingDown:
			return false // The last pods outlive the agent.
		case pod.IsAgent && !b.Earlier.AgentStopped:
			return inTheGap(r.EndedAt, -secondsOfDoubt) // The agent died, and its machine did not.
		}
		return inTheGap(r.EndedAt, 2*int64(SignOfLifeEvery.Seconds()))
	})
}

// HasStarted is true if a container of the pod is known to have started in this boot.
func (b *Boot) HasStarted(pod *Pod) bool {
	return !b.AtByNode.IsZero() && pod.LastStart() >= b.AtByNode.Unix()
}
