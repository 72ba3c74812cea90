package integration

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

const (
	uncleanInAReboot = `nodesweep_unclean_exits_total{ended_by="reboot"`
	uncleanOtherwise = `nodesweep_unclean_exits_total{ended_by="other"`
)

func (s *scene) shutDown(bootID string) {
	s.c.SetNode(s, s.name, cluster.NodeState{ShuttingDown: true, Since: time.Now(), BootID: bootID})
}

func (s *scene) boot(bootID string) {
	s.c.SetNode(s, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: bootID})
}

func TestPodThatFailedBeforeACleanRebootIsNotBlamedOnIt(t *testing.T) {
	s := newScene(t)
	early, calm := s.pod("early"), s.pod("calm")
	s.c.Create(t, early, calm)
	s.doomed = append(s.doomed, early, calm)
	dir := t.TempDir()
	first := s.start("--journal", dir)
	awaitFirstNotes(t, first)
	s.c.End(t, early, cluster.Exited(1))
	s.await("its record", func() bool { return s.journalled(dir)[string(early.UID)] == 1 })
	s.shutDown("boot-1")
	first.AwaitLine(t, "node is not ready")
	s.c.End(t, calm, cluster.ShutDown)
	s.await("its record", func() bool { return s.journalled(dir)[string(calm.UID)] == 1 })
	first.Stop(syscall.SIGTERM)

	s.boot("boot-2")
	second := s.start("--journal", dir)
	second.AwaitMetric(t, "nodesweep_unclean_exits_total", 1)
	expect(t, "counted as no reboot's", second.Metric(t, uncleanOtherwise), 1)
	s.verify()
	expect(t, "warnings", fmt.Sprint(s.warnings()), "[]")
	history := cluster.Try(t, s.c.Command(t, binary, "history", "--from-file", dir, "--last", "--fail-on", "unclean"))
	expect(t, "history's exit status", history.Status, 0)
}

func TestUncleanPodIsReportedLongBeforeItIsSwept(t *testing.T) {
	t.Parallel()
	for dryRun, warnings := range map[bool]int{false: 1, true: 0} {
		t.Run(fmt.Sprint("dry run ", dryRun), func(t *testing.T) {
			s := newScene(t)
			s.setConfig("settleTime: 1h")
			s.leftovers(1, cluster.ShutDownWith(137))
			s.boot("boot-2")
			a := s.start(fmt.Sprint("--dry-run=", dryRun))
			a.AwaitMetric(t, uncleanInAReboot, 1)
			a.Stop(syscall.SIGTERM)
			expect(t, "warnings", len(s.warnings()), warnings)
			expect(t, "deletes", s.deletes(), 0)
		})
	}
}

// With no journal, the first is found after its boot, and the second is removed before the node is down.
func TestWorkloadKilledInTwoRebootsInARowIsWarnedTwice(t *testing.T) {
	s := newScene(t)
	db := cluster.OwnedBy("apps/v1", "StatefulSet", "db")
	s.leftovers(1, db, cluster.ShutDownWith(137))
	next := s.pod("db-0", db)
	s.c.Create(t, next)
	a := s.start()
	s.await("the first warning", func() bool { return len(s.warnings()) == 1 })

	s.shutDown("boot-1")
	a.AwaitLine(t, "node is not ready")
	s.c.End(t, next, cluster.ShutDownWith(137))
	s.c.Remove(t, next)
	a.AwaitMetric(t, uncleanInAReboot, 2)
	a.Stop(syscall.SIGTERM)
	expect(t, "warnings", len(s.warnings()), 2)
}
