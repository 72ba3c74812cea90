// Package rolls takes random clusters through examples/rolling-reboot.sh. The API server, the controllers, the scheduler, kubectl and
// nodesweep are real. The kubelets and talosctl are simulated.
package rolls

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/nodesweep/nodesweep/test/cluster"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 8, "how many to run")
	planes    = flag.Int("planes", 4, "how many control planes run at once; a roll mostly waits")
	tell      = flag.Bool("tell", false, "print each roll, and not only those that fail")

	binary, binaries string
)

func TestMain(m *testing.M) {
	os.Exit(cluster.Main(func(t cluster.T) {
		binaries = cluster.ControllerBinaries(t)
		binary = cluster.BuildAgent(t)
		cluster.RunTests(t, m.Run)
	}))
}

// tally counts what the rolls met, so that a run shows what it has tried, and what it has excused.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func TestRandomRolls(t *testing.T) {
	next := make(chan uint64, *seeds)
	for i := range *seeds {
		next <- *firstSeed + i
	}
	close(next)
	met := &tally{counts: map[string]int{}}
	var running sync.WaitGroup
	for range min(*planes, len(next)) {
		c := startControlPlane(t)
		running.Go(func() {
			for seed := range next {
				t.Run(fmt.Sprint(seed), func(t *testing.T) { newRoll(t, c, seed, met).run() })
			}
		})
	}
	running.Wait()

	for _, what := range slices.Sorted(maps.Keys(met.counts)) {
		fmt.Printf("%5d %s\n", met.counts[what], what)
	}
	for _, excuse := range []string{brokenUnseen, waitsForStale} {
		if ceiling := 2 + int(*seeds)/20; met.counts[excuse] > ceiling {
			t.Errorf("%d %s, and the ceiling is %d", met.counts[excuse], excuse, ceiling)
		}
	}
}

func startControlPlane(t *testing.T) *cluster.Cluster {
	c := cluster.StartFrom(t, binaries)
	for program, flags := range map[string][]string{
		"kube-scheduler": nil,
		"kube-controller-manager": {
			"--controllers=deployment,replicaset,statefulset,daemonset,job,disruption,nodelifecycle", "--kube-api-qps=200", "--kube-api-burst=200",
			"--node-monitor-period=1s", "--node-monitor-grace-period=" + givenUpAfter.String(),
		},
	} {
		cmd := c.Command(t, binaries+"/"+program, append(flags, "--kubeconfig", c.Kubeconfig, "--leader-elect=false", "--secure-port=0")...)
		cluster.Check(t, cmd.Start())
		cluster.AlwaysCleanup(t, func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	}
	return c
}
