package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, dir string) (j *Journal, stop func()) {
	j = Open(Options{Dir: dir, Now: time.Now, Report: func(error) {}})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { j.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return j, stop
}

func pod(uid any, outcome record.Outcome) record.Record {
	return record.Record{Node: "n", Pod: fmt.Sprint(uid), UID: fmt.Sprint(uid), Phase: "Failed", Workload: "Deployment/a", Outcome: outcome}
}

// contents counts how often each pod stands in the journal, by name, and the folded ones together.
func contents(t *testing.T, dir string) (pods map[string]int, folded int, problems error) {
	var all bytes.Buffer
	check(t, Dump(dir, &all))
	pods = map[string]int{}
	check(t, record.Scan(&all, func(l record.Line, _ []byte, err error) {
		if folded, problems = folded+l.Count, errors.Join(problems, err); l.Pods() > 0 && l.Count == 0 {
			pods[l.Pod]++
		}
	}))
	return pods, folded, problems
}

func size(t *testing.T, dir string) (total int64) {
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, e := range entries {
		info, err := e.Info()
		check(t, err)
		total += info.Size()
	}
	return total
}

func TestEachPodIsWrittenOnceAcrossRestarts(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		j, stop := start(t, dir)
		j.Add(pod("a", record.Clean))
		check(t, j.Keep(t.Context(), pod("a", record.Clean)))
		check(t, j.Keep(t.Context(), pod("b", record.NeverStarted)))
		if pods, _, err := contents(t, dir); fmt.Sprint(pods) != "map[a:1 b:1]" || err != nil {
			t.Error(pods, err)
		}
		stop()
	}
}

func TestPodIsWrittenAgainWhenMoreOfItsEndIsKnown(t *testing.T) {
	dir := t.TempDir()
	for _, ends := range []int{0, 0, 1, 2, 1} {
		r := pod("a", record.Failed)
		r.Containers = make([]record.Container, 2)
		for i := range ends {
			r.Containers[i].ExitCode = new(int32(1))
		}
		j, stop := start(t, dir)
		check(t, j.Keep(t.Context(), r))
		stop()
	}
	if pods, _, _ := contents(t, dir); pods["a"] != 3 {
		t.Error(pods)
	}
}

func TestPodIsWrittenAgainIfTheDirectoryWasEmptied(t *testing.T) {
	dir := t.TempDir()
	j, _ := start(t, dir)
	for range 2 {
		check(t, os.RemoveAll(dir))
		check(t, j.Keep(t.Context(), pod("a", record.Clean)))
		check(t, j.Keep(t.Context(), pod("b", record.NeverStarted)))
		if pods, _, _ := contents(t, dir); len(pods) != 2 {
			t.Error(pods)
		}
	}
}

func TestOldestGoFirstAndAreWrittenAgainBeforeADelete(t *testing.T) {
	dir := t.TempDir()
	j, _ := start(t, dir)
	for i := range 400 {
		r := pod(i, record.Failed)
		r.StatusMessage = strings.Repeat("x", 50<<10)
		j.Add(r)
	}
	check(t, j.Keep(t.Context(), pod(399, record.Failed)))
	if pods, _, _ := contents(t, dir); size(t, dir) > segmentsSize || pods["0"] > 0 || pods["200"] != 1 {
		t.Errorf("%d bytes, %d pods", size(t, dir), len(pods))
	}
	check(t, j.Keep(t.Context(), pod(0, record.Failed)))
	if pods, _, _ := contents(t, dir); pods["0"] != 1 {
		t.Error("a pod would go with no record")
	}
}

func TestFloodIsFoldedAndPushesOutNothing(t *testing.T) {
	const flood = 40_000
	dir := t.TempDir()
	j, stop := start(t, dir)
	lone := pod("lone", record.NeverStarted)
	lone.Workload = "Deployment/b"
	j.Add(lone)
	j.Add(pod("killed", record.Killed))
	for i := range flood {
		j.Add(pod(i, record.NeverStarted))
	}
	stop()
	j, stop = start(t, dir) // The next agent finds the newest of them still there.
	for i := flood - 12_500; i < flood; i++ {
		j.Add(pod(i, record.NeverStarted))
	}
	stop()
	pods, folded, err := contents(t, dir)
	if pods["killed"] != 1 || pods["lone"] != 1 || folded+len(pods)-2 != flood || folded < flood*9/10 || size(t, dir) > floodSize || err != nil {
		t.Errorf("%d whole, %d folded, %d bytes, %v", len(pods), folded, size(t, dir), err)
	}
}

func TestFloodOfUnlikePodsIsBoundedToo(t *testing.T) {
	dir := t.TempDir()
	j, stop := start(t, dir)
	for i := range 5000 {
		r := pod(i, record.NeverStarted)
		r.Workload = r.Pod
		j.Add(r)
	}
	stop()
	if pods, _, _ := contents(t, dir); size(t, dir) > floodSize || pods["4999"] != 1 || pods["0"] != 0 {
		t.Errorf("%d bytes, %d pods", size(t, dir), len(pods))
	}
}

func TestTornLineLosesOnlyItself(t *testing.T) {
	for outcome, name := range map[record.Outcome]string{record.Clean: "00000001.jsonl", record.NeverStarted: floodName} {
		dir := t.TempDir()
		j, stop := start(t, dir)
		j.Add(pod("whole", outcome))
		j.Add(pod("torn", outcome))
		stop()
		check(t, os.Truncate(filepath.Join(dir, name), size(t, dir)-20))
		j, _ = start(t, dir)
		check(t, j.Keep(t.Context(), pod("next", outcome)))
		if pods, _, err := contents(t, dir); fmt.Sprint(pods) != "map[next:1 whole:1]" || !errors.Is(err, record.ErrDamaged) {
			t.Error(pods, err)
		}
	}
}

func TestNothingIsKeptWhileTheDiskFails(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		j, _ := start(t, dir)
		check(t, j.Keep(t.Context(), pod("before", record.NeverStarted)))
		check(t, os.Mkdir(filepath.Join(dir, "00000001.jsonl"), 0o700))
		for i := range 5000 {
			j.Add(pod(i, record.Clean))
		}
		for _, r := range []record.Record{pod("new", record.Clean), pod("before", record.NeverStarted)} {
			if err := j.Keep(t.Context(), r); err == nil || j.Problem() == nil {
				t.Errorf("%s may go", r.Pod)
			}
		}
		check(t, os.Remove(filepath.Join(dir, "00000001.jsonl")))
		time.Sleep(2 * retryEvery)
		check(t, j.Problem())
		check(t, j.Keep(t.Context(), pod(4999, record.Clean)))
		if pods, _, _ := contents(t, dir); pods["0"] != 1 || pods["4999"] != 1 || len(pods) > 2500 {
			t.Errorf("%d pods", len(pods))
		}
	})
}

func TestTwoAgentsShareADirectory(t *testing.T) {
	dir := t.TempDir()
	var agents sync.WaitGroup
	for range 2 {
		j, stop := start(t, dir)
		agents.Go(func() {
			defer stop()
			for i := range 300 {
				j.Add(pod(fmt.Sprint("flood", i), record.NeverStarted))
				if err := j.Keep(t.Context(), pod(i, record.Clean)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	agents.Wait()
	var all bytes.Buffer
	check(t, Dump(dir, &all))
	pods := 0
	for _, g := range gather(all.Bytes()) {
		pods += g.count
	}
	if _, _, err := contents(t, dir); pods != 600 || err != nil {
		t.Errorf("%d pods, %v", pods, err)
	}
}

// After a rollback the agent goes on sweeping, and leaves a later release's lines for that release.
func TestNewerFormatIsLeftAsItIs(t *testing.T) {
	const newer = `{"v":2,"pods":"in another shape"}` + "\n"
	dir := t.TempDir()
	for _, name := range []string{"00000001.jsonl", floodName} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(newer), 0o600))
	}
	j, stop := start(t, dir)
	check(t, j.Keep(t.Context(), pod("a", record.Clean)))
	for i := range 500 {
		j.Add(pod(i, record.NeverStarted))
	}
	stop()
	var all strings.Builder
	check(t, Dump(dir, &all))
	if _, folded, _ := contents(t, dir); strings.Count(all.String(), newer) != 2 || folded == 0 {
		t.Errorf("%d folded in:\n%.1000s", folded, all.String())
	}
}
