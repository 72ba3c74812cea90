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

	"github.com/nodesweep/nodesweep/internal/record"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(dir string) *Journal {
	return Open(Options{Dir: dir, Now: time.Now})
}

func pod(uid any, seen record.Seen, outcome record.Outcome) record.Line {
	name := fmt.Sprint(uid)
	return record.Line{TS: time.Now(), Msg: record.PodEnded, Record: record.Record{
		Node: "n", BootID: "boot-a", Identity: record.Identity{Pod: name, UID: name}, Phase: "Failed", Seen: seen, Outcome: outcome,
	}}
}

func killed(uid any) record.Line { return pod(uid, record.NodeDown, record.Killed) }

// contents counts how often each pod stands in the journal, by name.
func contents(t *testing.T, dir string) (pods map[string]int, damaged int) {
	var all bytes.Buffer
	check(t, Dump(dir, &all))
	pods = map[string]int{}
	check(t, record.Scan(&all, func(l record.Line, _ []byte, err error) {
		if errors.Is(err, record.ErrDamaged) {
			damaged++
		} else if l.Pods() > 0 {
			pods[l.Pod]++
		}
	}))
	return pods, damaged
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
	j := open(Options{Dir: dir, Now: time.Now}, func(f *os.File) error {
		synced[filepath.Base(f.Name())] = size(t, dir)
		return nil
	})
	for i := range 2 {
		check(t, j.Commit(t.Context(), killed(i).Record))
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
		check(t, errors.Join(j.Flush(t.Context()), lose(dir), j.Commit(t.Context(), killed("a").Record)))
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
	if pods, _ := contents(t, dir); size(t, dir) > reboots().size+others().size+floods().size || pods["db"] != 0 || pods["rebooted200"] != 1 || pods["refused399"] != 1 {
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
		j := open(Options{Dir: dir, Now: time.Now}, func(*os.File) error {
			return map[bool]error{true: syscall.EIO}[broken.Load()]
		})
		broken.Store(true)
		for i := range 5000 {
			j.Add(pod(i, record.NodeDown, record.NeverStarted))
		}
		j.Add(killed("db"))
		for range 12 {
			time.Sleep(time.Second)
			if err := j.Commit(t.Context(), killed("left").Record); !errors.Is(err, syscall.EIO) {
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
		j := open(Options{Dir: dir, Now: time.Now}, func(*os.File) error { <-thawed; return nil })
		j.Add(killed("a"))
		time.Sleep(stallTime + time.Second)
		if err := j.Problem(); !errors.Is(err, errBlocked) || j.Commit(t.Context(), killed("a").Record) == nil {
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
				if err := j.Commit(t.Context(), l.Record); err != nil {
					t.Error(err)
				}
			}
		})
	}
	agents.Wait()
	if pods, damaged := contents(t, dir); len(pods) != 600 || damaged > 0 {
		t.Errorf("%d pods, %d damaged", len(pods), damaged)
	}
}

// After an upgrade or a rollback the agent goes on sweeping, and leaves another release's lines as they are.
func TestOtherFormatsAreLeftAsTheyAre(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../inspect/history/testdata/format-1")))
	check(t, os.WriteFile(dir+"/00000002.jsonl", []byte(`{"v":3,"pods":"in another shape"}`+"\n"), 0o600))
	var before, after strings.Builder
	check(t, Dump(dir, &before))
	j := start(dir)
	j.Add(killed("a"))
	check(t, errors.Join(j.Commit(t.Context(), killed("a").Record), j.SaveAlive(t.Context(), alive(1)), Dump(dir, &after)))
	for line := range strings.Lines(before.String()) {
		if !strings.Contains(after.String(), line) {
			t.Errorf("this is gone: %s", line)
		}
	}
	if pods, _ := contents(t, dir); pods["a"] != 2 || len(pods) < 15 {
		t.Error(pods)
	}
}

func TestSignOfLifeOfFormat2IsRecalled(t *testing.T) {
	pods := map[string]bool{}
	last, err := start("../inspect/history/testdata/format-2").Recall(func(l record.Line) { pods[l.UID] = true })
	delete(pods, "")
	if err != nil || last.TS.Format(time.TimeOnly) != "09:02:41" || len(last.Running) != 1 || len(pods) != 11 { // all but the one that never started
		t.Errorf("%+v, %d pods, %v", last, len(pods), err)
	}
}

func alive(pods int) record.Line {
	const bootID = "boot-a"
	l := record.Line{TS: time.Now().UTC(), Msg: record.NodeAlive, Record: record.Record{Node: "n", BootID: bootID}}
	l.Running = make([]record.Running, pods)
	return l
}

func TestSignOfLifeIsOneSmallWriteUntilThePodsChange(t *testing.T) {
	dir := t.TempDir()
	var written []int64
	j := open(Options{Dir: dir, Now: time.Now}, func(f *os.File) error {
		if info, _ := f.Stat(); !info.IsDir() && !strings.HasSuffix(f.Name(), ".jsonl") {
			written = append(written, info.Size())
		}
		return nil
	})
	j.Add(killed("a"))
	for _, step := range []struct {
		pods  int
		small bool
	}{{110, false}, {110, true}, {110, true}, {109, false}, {109, true}} {
		want, facts := alive(step.pods), 0
		written = nil
		check(t, j.SaveAlive(t.Context(), want))
		got, err := start(dir).Recall(func(record.Line) { facts++ })
		if slices.Equal(written, []int64{512}) != step.small || err != nil || !got.TS.Equal(want.TS) || len(got.Running) != step.pods || facts != 1 {
			t.Errorf("%+v: wrote %v, and read %d pods at %s with %d facts, %v", step, written, len(got.Running), got.TS, facts, err)
		}
	}
}

// A pod that lay through several boots has its first record in none of the two that are recalled.
func TestCopyFromBeforeADeleteIsNotRecalled(t *testing.T) {
	dir := t.TempDir()
	j := start(dir)
	j.Add(pod("while up", record.NodeUp, record.Failed))
	j.Add(killed("in a shutdown"))
	check(t, j.Commit(t.Context(), pod("swept", record.NodeBack, record.Failed).Record))
	check(t, j.SaveAlive(t.Context(), alive(0)))
	var pods []string
	_, err := start(dir).Recall(func(l record.Line) { pods = append(pods, l.Pod) })
	if got := strings.Join(pods, ", "); err != nil || got != "in a shutdown, while up" {
		t.Error(got, err)
	}
}

func TestSignOfLifeSaysThatTheDiskWasFull(t *testing.T) {
	dir, full := t.TempDir(), false
	j := open(Options{Dir: dir, Now: time.Now}, func(f *os.File) error {
		if full && !strings.HasSuffix(f.Name(), aliveName) { // That one is overwritten in place.
			return syscall.ENOSPC
		}
		return nil
	})
	first := alive(1)
	check(t, j.SaveAlive(t.Context(), first))
	full = true
	if err := j.SaveAlive(t.Context(), alive(2)); err == nil {
		t.Fatal("it was saved")
	}
	if got := readAlive(dir); !got.Blind || len(got.Running) != 1 || !got.LastLooked().Equal(first.TS) {
		t.Errorf("%+v", got)
	}
}

func TestSpansThatAFullDiskDroppedLeaveADoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var full atomic.Bool
		dir := t.TempDir()
		j := open(Options{Dir: dir, Now: time.Now}, func(*os.File) error {
			if full.Load() {
				return syscall.ENOSPC
			}
			return nil
		})
		full.Store(true)
		for range 5000 {
			span := &record.Span{Namespace: "shop", Workload: "Deployment/web", From: time.Now(), To: time.Now()}
			j.Add(record.Line{TS: time.Now(), Msg: record.PodWasReady, Record: record.Record{Node: "n", BootID: "boot-a"}, Change: record.Change{Span: span}})
		}
		full.Store(false)
		time.Sleep(5 * time.Second)

		var all bytes.Buffer
		check(t, errors.Join(j.Flush(t.Context()), Dump(dir, &all)))
		doubts := 0
		check(t, record.Scan(&all, func(l record.Line, _ []byte, err error) {
			if err == nil && l.Msg == record.NotWatched && l.Span.Workload == "" && l.Span.From.IsZero() {
				doubts++
			}
		}))
		if doubts != 1 {
			t.Errorf("%d doubts", doubts)
		}
	})
}
