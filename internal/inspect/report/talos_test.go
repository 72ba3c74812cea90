package report

import (
	"encoding/csv"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
)

type talosOutage struct{ workload, reboot string }

// trueOutages were taken by a watch from outside the cluster.
func trueOutages(t *testing.T) map[talosOutage]time.Duration {
	f, err := os.Open("testdata/talos-crashes/true-outages.tsv")
	check(t, err)
	defer f.Close()
	in := csv.NewReader(f)
	in.Comma = '\t'
	rows, err := in.ReadAll()
	check(t, err)
	// No agent ran in two of the boots, so each is shown with the next.
	shownUnder := map[string]string{"bbbe6785": "12ac77ce", "1d52eb72": "6ed84287"}
	outages := map[talosOutage]time.Duration{}
	for _, row := range rows[1:] {
		reboot := row[2][:8]
		if next, isHidden := shownUnder[reboot]; isHidden {
			reboot = next
		}
		took, err := time.ParseDuration(row[5] + "s")
		check(t, err)
		outages[talosOutage{row[0], reboot}] += took
	}
	return outages
}

func TestEachOutageOnTalosIsWithinItsBounds(t *testing.T) {
	truths := trueOutages(t)
	var figures, exact int
	for _, p := range readPaths(t, "testdata/talos-crashes/journals").Periods {
		for _, o := range p.Outages {
			_, name, _ := strings.Cut(o.Workload, "/")
			key := talosOutage{name, p.BootID[:8]}
			truth, down := truths[key], o.Down()
			delete(truths, key)
			holds := down.Least-downtime.Tolerance <= truth && truth <= down.Most+downtime.Tolerance
			isMissed := truth > downtime.Tolerance && !down.WasDown()
			isInvented := truth == 0 && down.WasDown()
			if !holds || isMissed || isInvented {
				t.Errorf("%v was down for %s, and is given %+v", key, truth, down)
			}
			figures++
			if !down.AreApart() {
				exact++
			}
		}
	}
	if figures != 92 || exact != 58 || len(truths) > 0 {
		t.Errorf("%d of %d figures are exact, and these have none: %v", exact, figures, truths)
	}
}

func TestEachUncleanEndOnTalosCountsOnce(t *testing.T) {
	unclean := map[string]int{}
	for _, tally := range (Summary{readPaths(t, "testdata/talos-crashes/journals")}).tallies() {
		unclean[tally.Workload] = tally.unclean
	}
	if unclean["Deployment/stubborn"] != 8 || unclean["Deployment/exit1"] != 7 {
		t.Error(unclean)
	}
}

func TestSoleControlPlaneThatCrashedOnTalosIsBackAMinuteAfterItsBoot(t *testing.T) {
	crashes := 0
	for _, p := range readPaths(t, "testdata/talos-crashes/journals").Periods {
		if p.Node != "cp1" || p.Kind != record.Crash {
			continue
		}
		crashes++
		if took := p.BackAt.Sub(p.BootedAt); took < time.Minute || took > 80*time.Second {
			t.Errorf("%s was back after %s", p.BootID, took)
		}
	}
	if crashes != 4 {
		t.Errorf("%d crashes", crashes)
	}
}
