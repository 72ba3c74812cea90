package history_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Each scenario is a part of one node's life, and the history that must come out. They are model-written, after what real kubelets were seen to post.

const withJournal, noJournal = true, false

// shutDownFour ends two pods cleanly, fails one and kills one. The kubelet posts that last end only after the boot.
func (m *machine) shutDownFour() {
	m.shutDown()
	m.end("web-1", 0)
	m.wait(3)
	m.end("job", 143)
	m.end("api", 1)
	m.wait(17)
	m.stopAgent()
	m.exit("db", 137)
}

func TestGracefulReboot(t *testing.T) {
	for _, behind := range []time.Duration{0, 2 * time.Hour, -2 * time.Hour} {
		play(t, withJournal, "", func(m *machine) {
			m.behind = behind
			m.start("web-1", "job", "api", "db")
			m.wait(600)
			m.shutDownFour()
			m.expect("down", "  api failed after 3s", "  job clean after 3s", "  web-1 clean after 0s")
			m.expectCounted()
			m.reboot()
			m.start("web-2", "api-2", "db")
			m.expect("graceful, complete, away for 1m33s",
				"  api failed after 3s", "  db killed after 20s, at the node's limit", "  job clean after 3s", "  web-1 clean after 0s",
				"  ReplicaSet/api was down for 1m31s", "  ReplicaSet/web was down for 1m34s", "  StatefulSet/db was down for 1m14s")
			m.expectCounted("api node-down", "db node-back")
		})
	}
}

func TestGracefulRebootAndThenACrashWithNoJournal(t *testing.T) {
	play(t, noJournal, "web-1 job api db", func(m *machine) {
		m.shutDownFour()
		m.reboot()
		m.start("db")
		m.expect("graceful, no-journal", "  api failed", "  db killed", "  job clean", "  web-1 clean")
		m.remove("web-1")
		m.remove("api")
		m.wait(600)
		m.powerCut()
		m.boot()
		m.exit("db", 255)
		m.startAgent()
		m.expect("earlier", "  job clean", "unknown, no-journal", "  db lost")
		m.expectCounted("api node-back", "db node-back")
	})
}

func TestPodThatGoesInAShutdownIsCountedThenIfThereIsNoJournal(t *testing.T) {
	play(t, noJournal, "db", func(m *machine) {
		m.shutDown()
		m.end("db", 1)
		m.remove("db")
		m.expectCounted("db node-down")
	})
}

func TestCrash(t *testing.T) {
	play(t, withJournal, "web api job", func(m *machine) {
		m.exit("api", 1)
		m.backOff("api")
		m.wait(5)
		m.powerCut()
		m.boot()
		m.end("job", 255)
		m.startAgent() // The kubelet has yet to say anything of web.
		m.wait(4)
		m.start("web")
		m.expect("crash, complete, away for 1m15s", "  api already-failing", "  job lost", "  web lost",
			"  ReplicaSet/api was down for up to 1m21s", "  ReplicaSet/web was down for 20s to 1m20s")
		m.expectCounted()
	})
}

func TestAgentThatStartsBeforeTheNewBootIDIsPosted(t *testing.T) {
	play(t, withJournal, "web", func(m *machine) {
		m.powerCut()
		m.powerOn()
		m.wait(10)
		m.exit("web", 255)
		m.start("web")
		m.startAgent()
		m.wait(5)
		m.ready()
		m.expect("crash, complete, away for 1m11s", "  web lost", "  ReplicaSet/web was down for 11s to 1m11s")
	})
}

func TestClockThatIsAnHourBehindAfterTheBoot(t *testing.T) {
	play(t, withJournal, "db", func(m *machine) {
		m.shutDown()
		m.end("db", 0)
		m.remove("db")
		m.wait(1)
		m.stopAgent()
		m.behind = time.Hour
		m.reboot()
		m.start("db-2")
		m.wait(9)
		m.behind = 0
		m.start("web")
		m.expect("graceful, complete, away for 1m12s", "  db clean after 0s", "  StatefulSet/db was down for 1m13s")
	})
}

func TestNodeWhosePodsSeeTheHostsUptime(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		m.shutDown()
		m.end("web-1", 0)
		m.wait(1)
		m.stopAgent()
		m.wait(60)
		m.boot()
		m.bootedAt = m.bootedAt.Add(-24 * time.Hour)
		m.startAgent()
		m.start("web-2")
		m.expect("graceful, complete, away for 1m11s", "  web-1 clean after 0s", "  ReplicaSet/web was down for 1m12s")
	})
}

func TestCrashAndThenARebootWithTheServerAway(t *testing.T) {
	play(t, withJournal, "web", func(m *machine) {
		m.powerCut()
		m.boot()
		m.exit("web", 255)
		m.start("web")
		m.start("api")
		m.startAgent()
		m.wait(60)
		m.serverGoes()
		m.exit("api", 0)
		m.exit("web", 1)
		m.reboot()
		m.start("web", "api")
		m.expect("crash, complete, away for 1m11s", "  web lost", "  ReplicaSet/web was down for 11s to 1m11s",
			"graceful, no-agent, away for 1m10s", "  api clean", "  web failed",
			"  ReplicaSet/api was down for up to 1m29s", "  ReplicaSet/web was down for up to 1m29s")
	})
}

func TestEndThatIsPostedDuringALaterShutdownOrDrainWasWhileUp(t *testing.T) {
	for _, goDown := range []func(*machine){(*machine).shutDown, func(m *machine) { m.cordon(true) }} {
		play(t, withJournal, "job", func(m *machine) {
			m.serverGoes()
			unposted := m.pods["job"]
			m.end("job", 1)
			m.pods["job"], unposted = unposted, m.pods["job"]
			m.wait(30)
			m.serverReturns()
			m.wait(30)
			goDown(m)
			m.change("job", func(pod *corev1.Pod, _ *corev1.ContainerStatus) { pod.Status = unposted.Status })
			m.shutDown()
			m.reboot()
			m.expect("graceful, complete, away for 1m11s")
			m.expectCounted()
		})
	}
}

func TestDrainCountsOnlyIfItsCordonStillStood(t *testing.T) {
	play(t, withJournal, "job-1 job-2 job-3", func(m *machine) {
		evict := func(name string) {
			m.delete(name)
			m.wait(7)
			m.end(name, 1)
			m.remove(name)
			m.wait(5)
		}
		m.cordon(true)
		evict("job-1")
		m.cordon(false)
		m.wait(60)
		m.cordon(true)
		evict("job-2")
		m.serverGoes()
		m.remove("job-3")
		m.serverReturns()
		m.wait(30)
		m.shutDown()
		m.reboot()
		m.expect("while up", "  job-1 failed", "graceful, no-agent, drained, away for 1m11s", "  job-2 failed after 7s", "  job-3 unknown")
		m.expectCounted("job-2 node-up")
	})
}

func TestShutdownThatIsCalledOff(t *testing.T) {
	for _, journal := range []bool{withJournal, noJournal} {
		play(t, journal, "web", func(m *machine) {
			m.shutDown()
			m.end("web", 1)
			m.expect("down", "  web failed after 0s")
			m.ready()
			m.expect("while up", "  web failed")
			m.remove("web")
			m.expectCounted("web node-up")
		})
	}
}

func TestOrdinaryServiceIsNoPartOfAReboot(t *testing.T) {
	play(t, withJournal, "job web-1 api", func(m *machine) {
		m.end("job", 1)
		m.delete("web-1") // a rollout
		m.end("web-1", 1)
		m.remove("web-1")
		m.expect()
		m.end("api", 1)
		m.wait(600)
		m.shutDown()
		m.reboot()
		m.remove("api")
		m.expect("while up", "  api failed", "graceful, complete, away for 1m11s")
		m.expectCounted("api node-up")
	})
}

func TestAgentThatRestartsInAShutdownAndAnExitCodeThatComesLate(t *testing.T) {
	play(t, withJournal, "job-1 job-2", func(m *machine) {
		m.shutDown()
		m.wait(2)
		m.stopAgent()
		m.end("job-1", 1)
		m.startAgent()
		m.terminate("job-2")
		m.expect("down", "  job-1 failed after 2s", "  job-2 unknown")
		m.exit("job-2", 0)
		m.reboot()
		m.expect("graceful, complete, away for 1m15s", "  job-1 failed after 2s", "  job-2 clean after 4s")
	})
}

func TestNodeThatGoesOnWithNoAgent(t *testing.T) {
	play(t, withJournal, "job-1", func(m *machine) {
		m.shutDown()
		m.end("job-1", 1)
		m.wait(1)
		m.stopAgent()
		m.wait(60)
		m.boot()
		m.start("job-2")
		m.wait(600)
		m.shutDown()
		m.end("job-2", 0)
		m.reboot()
		m.expect("earlier", "  job-1 failed after 0s", "graceful, missed, away for 12m22s", "  job-2 clean")
		m.expectCounted("job-1 node-down")
	})
}

func TestNodeThatRegistersAgain(t *testing.T) {
	play(t, withJournal, "job", func(m *machine) {
		m.view.NodeStore().Remove(m.node)
		m.wait(5)
		m.changeNode(func(n *corev1.Node) { n.CreationTimestamp, n.Status.NodeInfo.BootID = metav1.Now(), "" })
		m.ready()
		m.wait(5)
		m.shutDown()
		m.end("job", 0)
		m.reboot()
		m.expect("graceful, complete, away for 1m11s", "  job clean after 0s")
	})
}
