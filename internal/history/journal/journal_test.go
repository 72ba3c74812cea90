package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(dir string) *Journal { return startWith(dir, (*os.File).Sync) }

func startWith(dir string, sync func(*os.File) error) *Journal {
	j, _, _ := open(disk{dir, sync}, nil)
	return j
}

func pod(uid any, seen record.Seen, outcome record.Outcome) *record.Pod {
	name := fmt.Sprint(uid)
	header := record.Header{TS: time.Now(), Msg: record.PodEnded, Node: "n", BootID: "boot-a"}
	return &record.Pod{Header: header, Identity: nodewatch.Identity{Pod: name, UID: name}, Phase: "Failed", Seen: seen, Outcome: outcome}
}

func killed(uid any) *record.Pod { return pod(uid, record.NodeDown, record.Killed) }

func dumped(t *testing.T, dir string) (lines []record.Line, damaged int) {
	var all bytes.Buffer
	check(t, Dump(dir, Part{}, &all))
	check(t, record.ScanText(&all, func(text []byte) {
		l, err := record.Parse(text)
		if errors.Is(err, record.ErrDamaged) {
			damaged++
		} else if err == nil {
			lines = append(lines, l)
		}
	}))
	return lines, damaged
}

// contents counts how often each pod stands in the journal, by name.
func contents(t *testing.T, dir string) (pods map[string]int, damaged int) {
	lines, damaged := dumped(t, dir)
	pods = map[string]int{}
	for _, l := range lines {
		if r, isPod := l.(*record.Pod); isPod {
			pods[r.Pod]++
		}
	}
	return pods, damaged
}

func numbers(t *testing.T, dir string) (all []int64) {
	lines, _ := dumped(t, dir)
	for _, l := range lines {
		all = append(all, l.Head().Number)
	}
	return all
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

func TestCommitReturnsOnlyOnceTheFileAndItsNameAreSynced(t *testing.T) {
	dir, synced := t.TempDir(), map[string]int64{}
	j := startWith(dir, func(f *os.File) error {
		synced[filepath.Base(f.Name())] = size(t, dir)
		return nil
	})
	for i := range 2 {
		deleting := killed(i)
		deleting.Msg = record.DeletingPod
		check(t, j.Commit(t.Context(), deleting))
		if _, named := synced[filepath.Base(dir)]; !named || synced["other-00000001.jsonl"] != size(t, dir) {
			t.Errorf("of %d bytes, these were synced: %v", size(t, dir), synced)
		}
	}
}

func TestPodIsWrittenAgainBeforeItsDelete(t *testing.T) {
	for name, lose := range map[string]func(dir string) error{
		"emptied": os.RemoveAll, "truncated": func(dir string) error { return os.Truncate(dir+"/00000001.jsonl", 0) },
	} {
		dir := t.TempDir()
		j := start(dir)
		j.Add(killed("a"))
		check(t, errors.Join(j.Flush(t.Context()), lose(dir), j.Commit(t.Context(), killed("a"))))
		if pods, _ := contents(t, dir); pods["a"] != 1 {
			t.Errorf("%s: %v", name, pods)
		}
	}
}

func TestOnlyRebootsPushOutReboots(t *testing.T) {
	dir := t.TempDir()
	j := start(dir)
	fill := func(name string, seen record.Seen, outcome record.Outcome) {
		for i := range 400 {
			l := pod(fmt.Sprint(name, i), seen, outcome)
			l.StatusMessage = strings.Repeat("x", 50<<10)
			j.Add(l)
		}
		check(t, j.Flush(t.Context()))
	}
	j.Add(killed("db"))
	fill("evicted", record.NodeUp, record.Failed)
	fill("refused", record.NodeDown, record.NeverStarted)
	if pods, _ := contents(t, dir); pods["db"] != 1 || pods["evicted399"] != 1 || pods["refused399"] != 1 || pods["evicted0"] != 0 {
		t.Errorf("%d pods", len(pods))
	}
	fill("rebooted", record.NodeDown, record.Killed)
	if pods, _ := contents(t, dir); size(t, dir) > 20<<20 || pods["db"] != 0 || pods["rebooted200"] != 1 || pods["refused399"] != 1 {
		t.Errorf("%d bytes, %d pods", size(t, dir), len(pods))
	}
}

func TestTornLineLosesOnlyItself(t *testing.T) {
	dir := t.TempDir()
	j := start(dir)
	j.Add(killed("whole"))
	j.Add(killed("torn"))
	check(t, j.Flush(t.Context()))
	check(t, os.Truncate(dir+"/00000001.jsonl", size(t, dir)-20))
	j.Add(killed("next"))
	check(t, j.Flush(t.Context()))
	if pods, damaged := contents(t, dir); fmt.Sprint(pods, damaged) != "map[next:1 whole:1] 1" {
		t.Error(pods, damaged)
	}
}

func TestRebootsPodsOutlastADiskFaultBehindABacklog(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		j := startWith(dir, func(*os.File) error {
			return map[bool]error{true: syscall.EIO}[broken.Load()]
		})
		broken.Store(true)
		for i := range 5000 {
			j.Add(pod(i, record.NodeDown, record.NeverStarted))
		}
		j.Add(killed("db"))
		for range 12 {
			time.Sleep(time.Second)
			if err := j.Commit(t.Context(), killed("left")); !errors.Is(err, syscall.EIO) {
				t.Errorf("a pod may go: %v", err)
			}
		}
		broken.Store(false)
		time.Sleep(2 * time.Second)
		check(t, j.Problem())
		if pods, damaged := contents(t, dir); pods["db"] != 1 || pods["0"] != 1 || len(pods) > 2500 || damaged > 0 {
			t.Errorf("%d pods, %d damaged", len(pods), damaged)
		}
	})
}

func TestFrozenDiskIsReported(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		thawed := make(chan struct{})
		j := startWith(dir, func(*os.File) error { <-thawed; return nil })
		j.Add(killed("a"))
		time.Sleep(stallTime + time.Second)
		if err := j.Problem(); !errors.Is(err, errBlocked) || j.Commit(t.Context(), killed("a")) == nil {
			t.Error(err)
		}
		close(thawed)
		check(t, j.Flush(t.Context()))
		check(t, j.Problem())
	})
}

func TestTwoAgentsShareADirectory(t *testing.T) {
	dir := t.TempDir()
	var agents sync.WaitGroup
	for agent := range 2 {
		j := start(dir)
		agents.Go(func() {
			for i := range 300 {
				l := killed(fmt.Sprint(agent, "-", i))
				l.StatusMessage = strings.Repeat("x", 4<<10)
				if err := j.Commit(t.Context(), l); err != nil {
					t.Error(err)
				}
			}
		})
	}
	agents.Wait()
	if pods, damaged := contents(t, dir); len(pods) != 600 || damaged > 0 || len(slices.Compact(numbers(t, dir))) != 600 || slices.Max(numbers(t, dir)) != 600 {
		t.Errorf("%d pods, %d damaged", len(pods), damaged)
	}
}

// After an upgrade or a rollback the agent goes on sweeping, and leaves another release's lines as they are.
func TestOtherFormatsAreLeftAsTheyAre(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../../inspect/report/testdata/format-1")))
	check(t, os.WriteFile(dir+"/00000002.jsonl", []byte(`{"v":3,"pods":"in another shape"}`+"\n"), 0o600))
	var before, after strings.Builder
	check(t, Dump(dir, Part{}, &before))
	j := start(dir)
	j.Add(killed("a"))
	j.Save(t.Context(), someNotes(1))
	check(t, errors.Join(j.Commit(t.Context(), killed("a")), Dump(dir, Part{}, &after)))
	for line := range strings.Lines(before.String()) {
		if !strings.Contains(after.String(), line) {
			t.Errorf("this is gone: %s", line)
		}
	}
	if pods, _ := contents(t, dir); pods["a"] != 2 || len(pods) < 15 {
		t.Error(pods)
	}
}

func TestLinesThatAFullDiskDroppedUseUpANumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var full atomic.Bool
		dir := t.TempDir()
		j := startWith(dir, func(*os.File) error { return map[bool]error{true: syscall.ENOSPC}[full.Load()] })
		full.Store(true)
		for i := range 5000 {
			j.Add(killed(i))
		}
		full.Store(false)
		time.Sleep(5 * time.Second)
		j.Add(killed("next"))
		check(t, j.Flush(t.Context()))
		if all := numbers(t, dir); len(all) > 4000 || slices.Max(all) != int64(len(all))+1 {
			t.Errorf("%d lines, up to %d", len(all), slices.Max(all))
		}
	})
}
