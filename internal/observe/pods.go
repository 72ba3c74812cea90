package observe

import (
	"time"

	"github.com/nodesweep/nodesweep/internal/nodewatch"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Each function here returns the record of a pod's end, or nil if the change shows no end that is new.

func endOfChanged(c nodewatch.Change, options record.Options) *record.Record {
	switch {
	case c.Pod.Mirror:
		return nil // A static pod's mirror never shows how it ended.
	case c.Pod.Terminated():
		return terminated(c, options)
	}
	return restartedInPlace(c, options)
}

// terminated records a pod once, and again whenever the kubelet reports the end of one more of its containers.
func terminated(c nodewatch.Change, options record.Options) *record.Record {
	hasARecord := c.WasPod != nil && c.WasPod.Terminated() && matters(c.WasPod, c, options)
	if hasARecord {
		if c.Pod.Ends() > c.WasPod.Ends() {
			return describe(c.Pod, c, options)
		}
		return nil
	}
	if !matters(c.Pod, c, options) || leftToAnEarlierAgent(c) {
		return nil
	}
	return describe(c.Pod, c, options)
}

// matters is true of a pod that a sweep may delete, or that a reboot or a drain ended.
// A rollout's pod is being deleted before it ends, and a Job's that ends in the ordinary way is no candidate.
func matters(pod *record.Pod, c nodewatch.Change, options record.Options) bool {
	if options.Policy.Candidate(&pod.Pod) && !pod.Deleting {
		return true
	}
	return describe(pod, c, options).OfAReboot()
}

func describe(pod *record.Pod, c nodewatch.Change, options record.Options) *record.Record {
	ending := policy.Ending(&pod.Pod, &c.Node.Node, c.Now)
	return new(options.Describe(pod, c.Node, ending))
}

// leftToAnEarlierAgent is true of a pod that had ended when the last agent last looked, and is in the journal if it matters.
func leftToAnEarlierAgent(c nodewatch.Change) bool {
	pod := c.Pod
	boot := c.Node.Boot
	switch {
	case c.WasPod != nil:
		return false
	case boot.Earlier.Pod(pod.UID) != nil:
		return false
	case boot.StoppedBeforeBoot(pod.UID):
		return false // The reboot has it, and the kubelet may have reported more of it since.
	}
	lastLooked := boot.Earlier.LastLooked().Add(-2 * time.Second) // A pod's times are whole seconds.
	created := time.Unix(pod.CreatedAt, 0)
	admitted := time.Unix(pod.AdmittedAt, 0).Add(c.Skew)
	return created.Before(lastLooked) && admitted.Before(lastLooked)
}

// restartedInPlace records a pod that the node had before this boot, and that the boot therefore ended.
// It keeps its name and its phase, and shows that only in its containers' last states.
func restartedInPlace(c nodewatch.Change, options record.Options) *record.Record {
	boot := c.Node.Boot
	pod := asBeforeBoot(c.Pod, boot)
	if pod == nil {
		return nil
	}
	was := asBeforeBoot(c.WasPod, boot)
	if was != nil && pod.Ends() <= was.Ends() {
		return nil
	}
	return new(options.RestartedInPlace(pod, boot))
}

// asBeforeBoot returns the pod with its last runs before the boot, or nil if there is nothing to tell of those.
func asBeforeBoot(pod *record.Pod, boot *record.Boot) *record.Pod {
	if pod == nil || boot.Resumed() {
		return nil
	}
	before := pod.Before(boot)
	switch {
	case pod.IsAgent && before.Ends() == 0:
		return nil // An agent cannot see its own end, and that must not make every reboot's unknown.
	case boot.RanBeforeBoot(pod.UID):
		return before
	case admittedBefore(pod, boot) && before.Ran():
		return before
	}
	return nil
}

// admittedBefore asks both clocks, since the node's may have been stepped after the boot.
func admittedBefore(pod *record.Pod, boot *record.Boot) bool {
	byNode := pod.AdmittedAt != 0 && pod.AdmittedAt < boot.AtByNode.Unix()
	byServer := boot.At.IsZero() || pod.CreatedAt < boot.At.Unix()
	return byNode && byServer
}

// endOfGone records a running pod that a drain or a shutdown took, and whose end never showed.
func endOfGone(c nodewatch.Change, options record.Options) *record.Record {
	if !isWorkload(c.Pod) || !c.Pod.Witnessed.Started {
		return nil
	}
	end := options.Vanished(c.Pod, c.Node, seenNow(c.Node))
	if !c.Pod.Deleting {
		end.Drained = c.Node.Drain.UnderWay // Nothing says what took it, and on a cordoned node a drain is likeliest.
	}
	return ifOfAReboot(end)
}

// goneWithNoAgent records a pod that the last agent left running, and that this one did not find.
func goneWithNoAgent(pod record.Running, node *record.Node) *record.Record {
	if !node.Boot.Resumed() {
		return new(record.Unseen(pod, record.NodeBack))
	}
	pod.Drained = node.Drain.UnderWay
	return ifOfAReboot(record.Unseen(pod, seenNow(node)))
}

func seenNow(node *record.Node) record.Seen {
	if node.Shutdown.UnderWay {
		return record.NodeDown
	}
	return record.NodeUp
}

func ifOfAReboot(end record.Record) *record.Record {
	if !end.OfAReboot() {
		return nil
	}
	return &end
}

// isWorkload is true of a pod that has not ended, and whose end a reboot must account for.
func isWorkload(pod *record.Pod) bool { return !pod.Terminated() && !pod.Mirror && !pod.IsAgent }
