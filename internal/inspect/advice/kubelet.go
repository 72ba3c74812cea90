package advice

import (
	"fmt"
	"strconv"
	"strings"
)

// In seconds. Talos gives a shutdown talosTotal, of which talosCritical are the critical pods', and allows at most talosMost.
const talosTotal, talosCritical, talosMost = 30, 10, 20 * 60

// CostOfTime goes with the advice to give a shutdown more.
const CostOfTime = "That has a cost: a pod that ignores SIGTERM uses all of the time, and whatever waits for this node is down for that much longer."

// setting names the kubelet's setting for a pod's time in a shutdown.
func setting(critical bool) string {
	if critical {
		return "shutdownGracePeriodCriticalPods"
	}
	return "shutdownGracePeriod"
}

// Kubelet is what decides which change can work on a node.
type Kubelet struct {
	// OSImage is the Node's, as in "Talos (v1.12.6)".
	OSImage string
	Talos   bool
	Address string
	// ByPriority is true if it has shutdownGracePeriodByPodPriority. It refuses to start with the other two settings beside that.
	ByPriority bool
}

// Remedy is a change to a kubelet. Each command is its words.
type Remedy struct {
	// change completes "Drain first, or". It is empty if none can work.
	change   string
	Commands [][]string
}

// Text takes whether a drain would stop the pod. It leaves a DaemonSet's.
func (r Remedy) Text(drainHelps bool) string {
	const capped = "Talos lets the kubelet's shutdownGracePeriod be at most 20m, "
	switch {
	case r.change == "" && drainHelps:
		return capped + "so drain first."
	case r.change == "":
		return capped + "and a drain leaves this pod, so it must stop sooner."
	case drainHelps:
		return "Drain first, or " + r.change
	}
	return "A drain leaves this pod, so " + r.change
}

// TurnOn is for a kubelet that gives pods no time.
func (k Kubelet) TurnOn() Remedy { return k.Give(talosTotal-talosCritical, talosCritical) }

// CanGive is false of a time that would turn graceful shutdown off on this node.
func (k Kubelet) CanGive(seconds int64) bool { return !k.Talos || seconds+talosCritical <= talosMost }

// Give is for ordinary and critical pods that need so many seconds.
func (k Kubelet) Give(ordinary, critical int64) Remedy {
	total := ordinary + critical
	set := fmt.Sprintf("set the kubelet's %s to %ds and %s to %ds", setting(false), total, setting(true), critical)
	switch {
	case k.ByPriority && k.Talos:
		return Remedy{change: "raise its group's time in the kubelet's shutdownGracePeriodByPodPriority. Talos allows 20m for all groups together."}
	case k.ByPriority:
		return Remedy{change: "raise its group's time in the kubelet's shutdownGracePeriodByPodPriority. logind's InhibitDelayMaxSec must allow for all groups together."}
	case !k.Talos:
		return Remedy{change: fmt.Sprintf("%s. logind's InhibitDelayMaxSec must then be at least %d, or there is no graceful shutdown at all.", set, total)}
	case total > talosMost:
		return Remedy{}
	}

	settings := fmt.Sprintf(`{%q:"%ds",%q:"%ds"}`, setting(false), total, setting(true), critical)
	inMachine := k.patch(`{"machine":{"kubelet":{"extraConfig":` + settings + `}}}`)
	if !k.mayHaveKubeletDocument() {
		return Remedy{set + ". This command does that.", [][]string{inMachine}}
	}
	inDocument := k.patch(`{"apiVersion":"v1alpha1","kind":"KubeletConfig","config":` + settings + `}`)
	const which = `. If the node's talosctl get machineconfig -o yaml shows "kind: KubeletConfig", use the second command, and otherwise the first.`
	return Remedy{set + which, [][]string{inMachine, inDocument}}
}

func (k Kubelet) patch(patch string) []string {
	return []string{"talosctl", "patch", "machineconfig", "--nodes", k.Address, "--patch", patch}
}

// mayHaveKubeletDocument is true from Talos 1.14, and of a version that cannot be read. A config that
// 1.14 generated has that document and refuses machine.kubelet, while an upgraded one keeps the old form.
func (k Kubelet) mayHaveKubeletDocument() bool {
	_, afterMajor, _ := strings.Cut(k.OSImage, "(v1.")
	digits, _, _ := strings.Cut(afterMajor, ".")
	minor, err := strconv.Atoi(digits)
	return err != nil || minor >= 14
}
