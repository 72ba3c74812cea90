package journal

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/judge"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// someNotes are the Node's, and one for each of some pods.
func someNotes(pods int) notes.Saved {
	s := notes.Saved{Heartbeat: record.Heartbeat{Header: record.Header{TS: time.Now().UTC(), Msg: record.NodeAlive, Node: "n", BootID: "boot-a"}}}
	s.Notes = []*notes.Note{{Kind: notes.NodeIs, Node: &nodewatch.NodeState{BootID: "boot-a"}}}
	for range pods {
		s.Notes = append(s.Notes, &notes.Note{Kind: notes.PodIs, Pod: &nodewatch.State{Message: strings.Repeat("x", 1000)}})
	}
	return s
}

func leftIn(t *testing.T, dir string) notes.Left {
	_, left, err := Open(dir, nil)
	check(t, err)
	return left
}

func TestSaveWritesOnlyWhatIsNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		var synced []string
		j := startWith(dir, func(f *os.File) error {
			if f.Name() != dir {
				synced = append(synced, filepath.Base(f.Name()))
			}
			return nil
		})
		for _, step := range []struct {
			wait          time.Duration
			pods, edition int
			want          string
		}{
			{0, 110, 0, "notes.jsonl.tmp heartbeat.json"},
			{time.Second, 110, 0, ""},
			{time.Second, 111, 0, "notes.jsonl"},
			{time.Minute, 111, 0, "heartbeat.json"},
			{time.Second, 5, 1, "notes.jsonl.tmp heartbeat.json"},
		} {
			time.Sleep(step.wait)
			s := someNotes(step.pods)
			s.Edition, synced = step.edition, nil
			j.Save(t.Context(), s)
			if left := leftIn(t, dir); strings.Join(synced, " ") != step.want || len(left.Notes) != step.pods+1 || left.SomeAreLost {
				t.Errorf("%+v: wrote %q, and read %d notes", step, synced, len(left.Notes))
			}
		}
	})
}

func TestHeartbeatSaysThatTheDiskWasFull(t *testing.T) {
	dir, full := t.TempDir(), false
	j := startWith(dir, func(f *os.File) error {
		if full && !strings.HasSuffix(f.Name(), heartbeatName) { // That one is overwritten in place.
			return syscall.ENOSPC
		}
		return nil
	})
	first := someNotes(1)
	j.Save(t.Context(), first)
	full = true
	j.Save(t.Context(), someNotes(2))
	if left := leftIn(t, dir); j.Problem() == nil || !left.SomeAreLost || len(left.Notes) != 2 || !left.Heartbeat.VouchesUntil().Equal(first.Heartbeat.TS) {
		t.Errorf("%v: %+v", j.Problem(), left)
	}
	full = false
	j.Save(t.Context(), someNotes(2))
	if left := leftIn(t, dir); j.Problem() != nil || left.SomeAreLost || len(left.Notes) != 3 {
		t.Errorf("%v: %+v", j.Problem(), left)
	}
}

func TestNotesNeverOutgrowTheirRoom(t *testing.T) {
	dir := t.TempDir()
	j := start(dir)
	j.Save(t.Context(), someNotes(1))
	j.Save(t.Context(), someNotes(5000))
	if left := leftIn(t, dir); size(t, dir) > maxNotes || !left.SomeAreLost || j.Problem() != nil {
		t.Errorf("%d bytes, %v", size(t, dir), j.Problem())
	}
}

func TestNumbersGoOnFromTheHeartbeatWhereAFileHasLostItsEnd(t *testing.T) {
	dir := t.TempDir()
	j := start(dir)
	j.Add(killed("lost"))
	j.Save(t.Context(), someNotes(0))
	check(t, os.Truncate(dir+"/00000001.jsonl", 0))
	j = start(dir)
	j.Add(killed("next"))
	check(t, j.Flush(t.Context()))
	if got := numbers(t, dir); !slices.Equal(got, []int64{0, 2}) {
		t.Error(got)
	}
}

func TestDamageToTheNotesIsSaidOnceAndThenHeals(t *testing.T) {
	for file, damage := range map[string]func(string) string{
		notesName:     func(text string) string { return "torn" + text },
		heartbeatName: func(text string) string { return text + "junk\n" },
	} {
		dir := t.TempDir()
		s := someNotes(2)
		s.Notes = append(s.Notes, s.Notes[0])
		startWith(dir, (*os.File).Sync).Save(t.Context(), s)
		path := filepath.Join(dir, file)
		text, err := os.ReadFile(path)
		check(t, err)
		check(t, os.WriteFile(path, []byte(damage(string(text))), 0o600))

		j, left, err := Open(dir, nil)
		check(t, err)
		if !left.SomeAreLost && left.Heartbeat != nil {
			t.Errorf("damage to %s does not show", file)
		}
		s.Notes = left.Notes
		j.Save(t.Context(), s)
		if left := leftIn(t, dir); left.SomeAreLost || left.Heartbeat == nil {
			t.Errorf("damage to %s is still there", file)
		}
	}
}

func TestNotesOfFormat4OpenWhole(t *testing.T) {
	left := leftIn(t, "../../inspect/report/testdata/format-4/node-2")
	h := judge.Judge(left.Notes)
	if left.SomeAreLost || left.Heartbeat == nil || h.Latest.Kind != record.Graceful || h.Latest.Ended != 10 {
		t.Errorf("%d notes, of which some are lost: %t. They come to %+v", len(left.Notes), left.SomeAreLost, h.Latest)
	}
}
