package history_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/nodesweep/nodesweep/internal/history/journal"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
)

func TestAgentThatStartsLateDoubtsNothingThatThePodsSettle(t *testing.T) {
	play(t, withJournal, "web-1 api-1", func(m *machine) {
		m.shutDown()
		m.end("web-1", 0)
		m.end("api-1", 0)
		m.wait(1)
		m.stopAgent()
		m.wait(60)
		m.boot()
		m.start("web-2", "api-2")
		m.wait(40)
		m.exit("api-2", 1) // Nothing says for how long it was Ready before this.
		m.start("api-2")
		m.wait(50)
		m.startAgent()
		m.expect("graceful, complete, away for 1m11s", "  api-1 clean after 0s", "  web-1 clean after 0s",
			"  ReplicaSet/api was down for 1m1s to 2m41s", "  ReplicaSet/web was down for 1m11s")
	})
}

func TestWorkloadThatIsScaledToZeroOnACordonedNodeHasNoOutage(t *testing.T) {
	play(t, withJournal, "web-1", func(m *machine) {
		m.cordon(true)
		m.wait(5)
		m.delete("web-1")
		m.end("web-1", 0)
		m.remove("web-1")
		m.wait(60)
		m.shutDown()
		m.reboot()
		m.wait(3600)
		m.cluster.Ask = func(_, _ string) downtime.Now { return downtime.Now{Known: true} }
		m.expect("graceful, complete, drained, away for 1m11s", "  web-1 clean after 0s")

		// Once it is scaled up, nothing tells that from a drain whose replacement ran on a node that has gone.
		m.cluster.Ask = nil
		m.start("web-2")
		m.expect("graceful, complete, drained, away for 1m11s", "  web-1 clean after 0s", "  ReplicaSet/web was down for up to 1h2m")
	})
}

func TestPartOfAJournalGivesTheSameRebootAsTheWhole(t *testing.T) {
	play(t, withJournal, "web-0 api", func(m *machine) {
		for i := range 5 {
			m.wait(2 * 3600)
			m.shutDown()
			m.end(fmt.Sprint("web-", i), int32(i))
			m.exit("api", 0)
			m.reboot()
			m.start(fmt.Sprint("web-", i+1), "api")
		}
		m.wait(3 * 3600)
		whole := m.periods()
		want := whole[len(whole)-1]
		for _, part := range []journal.Part{{LastReboot: true}, {RebootsSince: want.At}} {
			part.SpansSince = want.Began
			m.part = part
			some := m.periods()
			some[len(some)-1].Number = want.Number // A line that is dumped for its spans has none.
			if got := some[len(some)-1]; len(some) > 2 || !reflect.DeepEqual(got, want) || len(got.Outages) != 2 {
				m.Errorf("%+v: of %d periods, the last is\n%+v, and not\n%+v", part, len(some), got, want)
			}
		}
	})
}
