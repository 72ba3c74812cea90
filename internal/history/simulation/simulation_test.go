package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	reboots   = flag.Int("reboots", 8004, "how many to play")
	firstSeed = flag.Uint64("seed", 1, "that of the first life")
	tell      = flag.Bool("tell", false, "play one life, and print all that happens in it")
	update    = flag.Bool("update", false, "write the default seeds' counts anew")
	showAll   = flag.Bool("all", false, "print every wrong answer, with its seed")
)

// defaultCounts are those of the default seeds. A change to the judge or to the command that alters one must say so here.
const defaultCounts = "testdata/counts.txt"

// On other seeds, what no agent could know has a ceiling, and what should be known has a floor. Both are of a million reboots.
var (
	ceilings = map[string]float64{
		missingRows: 12_400, cutOtherwise: 14_300, wrongParts: 190,
		wrongByALastMoment: 250, wrongByRunningOn: 280, wrongByARemovedNode: 2200, wrongByAnUnreadNode: 660, wrongByAScaleDown: 2,
		wrongComplete: 1750, wrongHidden: 1400, wrongKinds: 1200, wrongOutcomes: 950, wrongUnknown: 65, wrongPods: 34_500, wrongMissing: 1550,
		wrongTimes: 5200, wrongBlame + with: 1600, wrongBlame + without: 290,
	}
	floors = map[string]float64{
		complete: 600_000, rightKinds: 760_000, rightOutcomes: 2_600_000, stopTimes: 1_400_000, rightlyBlamed + with: 530_000,
		exactOutages: 675_000, claimedOutages: 885_000, outageParts: 415_000, checksThatPass: 61_000,
	}
)

// leeway is how far a count may be from what is expected of it, by chance alone. One life can add several.
func leeway(expected float64) float64 { return 7*math.Sqrt(expected) + 5 }

func TestHistoryIsTrueOfRandomLives(t *testing.T) {
	if *tell {
		trace := &strings.Builder{}
		s := live(*firstSeed, trace).score(t.TempDir())
		t.Fatal(trace, "\n", strings.Join(s.all, "\n"))
	}
	defer debug.SetGCPercent(debug.SetGCPercent(2000)) // Little stays alive, so this costs 100 MB and saves a third of the time.
	counts := playLives(t)
	var table strings.Builder
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&table, "%9d %s\n", counts[what], what)
	}
	t.Log("\n", table.String())
	if flag.Lookup("reboots").DefValue == fmt.Sprint(*reboots) && *firstSeed == 1 {
		expectTheDefaultCounts(t, table.String())
	}

	scale := float64(*reboots) / 1e6
	for what, n := range counts {
		_, hasACeiling := ceilings[what]
		if (strings.HasPrefix(what, "wrong") || strings.HasPrefix(what, "missing")) && !hasACeiling {
			t.Errorf("%d %s, which has no ceiling", n, what)
		}
	}
	for what, rate := range ceilings {
		if most := rate*scale + leeway(rate*scale); float64(counts[what]) > most {
			t.Errorf("%d %s, and there may be %.0f", counts[what], what, most)
		}
	}
	for what, rate := range floors {
		if least := rate*scale - 2*leeway(rate*scale); float64(counts[what]) < least {
			t.Errorf("%d %s, and there must be %.0f", counts[what], what, least)
		}
	}
}

func expectTheDefaultCounts(t *testing.T, got string) {
	if *update {
		must(os.WriteFile(defaultCounts, []byte(got), 0o600))
	}
	if want, err := os.ReadFile(defaultCounts); err != nil || got != string(want) {
		t.Errorf("the counts are not those of %s; see how with -update and git diff: %v", defaultCounts, err)
	}
}

// playLives fails the test for each fault.
func playLives(t *testing.T) map[string]int {
	const mostShown = 60
	counts := map[string]int{}
	seeds := make(chan uint64)
	var mu sync.Mutex
	var playing sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		dir := t.TempDir()
		playing.Go(func() {
			for seed := range seeds {
				s := live(seed, nil).score(dir)
				mu.Lock()
				for what, n := range s.counts {
					counts[what] += n
				}
				if len(s.faults) > 0 && counts[failingLives] <= mostShown {
					t.Errorf("-seed %d -tell: %s", seed, strings.Join(s.faults, "; "))
				}
				if *showAll && len(s.all) > 0 {
					t.Logf("-seed %d: %s", seed, strings.Join(s.all, fmt.Sprintf("\n-seed %d: ", seed)))
				}
				mu.Unlock()
			}
		})
	}
	for life := range uint64(*reboots / (nodes * rebootsInALife)) {
		seeds <- *firstSeed + life
	}
	close(seeds)
	playing.Wait()
	return counts
}
