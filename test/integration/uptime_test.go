package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// thisMachine returns its boot ID and uptime. An agent takes a Node with that boot ID to be the machine that it runs on.
func thisMachine(t *testing.T) (bootID string, uptime time.Duration) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	cluster.Check(t, err)
	text, err := os.ReadFile("/proc/uptime")
	cluster.Check(t, err)
	uptime, err = time.ParseDuration(strings.Fields(string(text))[0] + "s")
	cluster.Check(t, err)
	return strings.TrimSpace(string(id)), uptime
}

// expectWaiting gives a new agent the time to delete its one leftover wrongly.
func (s *scene) expectWaiting(a *cluster.Agent) {
	s.Helper()
	a.AwaitReady(s, true)
	time.Sleep(2 * time.Second)
	expect(s.T, "deletes", s.deletes(), 0)
	expect(s.T, "waiting", a.Metric(s, "nodesweep_pods_waiting"), 1)
}

func TestPodKeepsItsAgeThroughABlipThatTheAgentDidNotSee(t *testing.T) {
	s := newScene(t)
	bootID, _ := thisMachine(t)
	s.leftovers(1, cluster.Exited(1))
	s.boot(bootID) // Its Ready time is after the pod's end, and its boot is long before.
	s.expectWaiting(s.start())
}

func TestNodeHasNotBeenReadyForLongerThanItHasBeenUp(t *testing.T) {
	s := newScene(t)
	bootID, uptime := thisMachine(t)
	s.leftovers(1)
	s.setConfig(fmt.Sprint("settleTime: ", uptime+time.Hour))
	s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now().Add(-uptime - 2*time.Hour), BootID: bootID})
	s.expectWaiting(s.start())
}
