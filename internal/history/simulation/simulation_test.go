package simulation

import (
	"flag"
	"maps"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	reboots   = flag.Int("reboots", 8000, "how many to play")
	firstSeed = flag.Uint64("seed", 1, "that of the first life")
	tell      = flag.Bool("tell", false, "play one life, and print all that happens in it")
	showAll   = flag.Bool("all", false, "print every wrong answer, with its seed")
)

// What no agent could know has a ceiling, and what should be known has a floor. Both are of a million reboots.
var (
	ceilings = map[string]float64{
		wrongComplete: 750, wrongHidden: 3500, wrongKinds: 1400, wrongOutcomes: 1200, wrongPods: 2900, wrongTimes: 650, wrongOutages: 1300,
		wrongUnknown: 60, wrongParts: 60, wrongScaledDown: 400, wrongRepeat: 10, wrongBlame + with: 950, wrongBlame + without: 550, unknownEnds: 186_000,
	}
	floors = map[string]float64{
		watched: 450_000, complete: 612_000, rightKinds: 770_000, rightOutcomes: 1_770_000, stopTimes: 870_000, certainOutages: 455_000, outageParts: 395_000,
		rightlyBlamed + with: 348_000, rightlyBlamed + without: 26_000,
	}
)

// leeway is how far a count may be from what is expected of it, by chance alone. One life can add several.
func leeway(expected float64) float64 { return 7*math.Sqrt(expected) + 5 }

func TestHistoryIsTrueOfRandomLives(t *testing.T) {
	if *tell {
		trace := &strings.Builder{}
		s := live(*firstSeed, trace).score()
		t.Fatal(trace, "\n", strings.Join(s.all, "\n"))
	}
	defer debug.SetGCPercent(debug.SetGCPercent(2000)) // Little stays alive, so this costs 100 MB and saves a third of the time.
	counts := playLives(t)
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%9d %s", counts[what], what)
	}

	scale := float64(*reboots) / 1e6
	for what, n := range counts {
		_, hasACeiling := ceilings[what]
		if strings.HasPrefix(what, "wrong") && !hasACeiling {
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

// playLives fails the test for anything that is wrong where an agent with a journal watched throughout.
func playLives(t *testing.T) map[string]int {
	const mostShown = 60
	counts := map[string]int{}
	seeds := make(chan uint64)
	var mu sync.Mutex
	var playing sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		playing.Go(func() {
			for seed := range seeds {
				s := live(seed, nil).score()
				mu.Lock()
				for what, n := range s.counts {
					counts[what] += n
				}
				if len(s.faults) > 0 && counts[failingLives] <= mostShown {
					t.Errorf("-seed %d -tell: %s", seed, strings.Join(s.faults, "; "))
				}
				if *showAll && len(s.all) > 0 {
					t.Logf("-seed %d: %s", seed, strings.Join(s.all, "; "))
				}
				mu.Unlock()
			}
		})
	}
	for life := range uint64(*reboots / rebootsInALife) {
		seeds <- *firstSeed + life
	}
	close(seeds)
	playing.Wait()
	return counts
}
