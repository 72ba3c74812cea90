package journal

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
)

const (
	notesName = "notes.jsonl"
	// The notes are thinned well before they reach maxNotes bytes, unless the pods that are running fill that alone.
	maxNotes = 4 << 20

	// The heartbeat is overwritten in place, within one sector. That needs no room, so it can say that the disk is full.
	heartbeatName = "heartbeat.json"
	sectorSize    = 512
)

// NoteBegins tells the line of a note from that of a record.
const NoteBegins = `{"note":`

// noteLine is a note as its file has it.
type noteLine struct {
	*notes.Note
	Number int64 `json:"n"`
}

// saved is what this agent has put on the disk. Its zero value makes the next Save write all of the notes.
type saved struct {
	edition, notes int
	size           int64 // of their file
	last           int64 // the number of its last line
	heartbeat      record.Heartbeat
}

// Save writes the new notes, after every record that came before them, and a heartbeat if one is due.
// One call at a time. If it fails, that shows in Problem until a later call succeeds.
func (j *Journal) Save(ctx context.Context, s notes.Saved) {
	if j == nil {
		return
	}
	hasNewNotes := s.Edition != j.saved.edition || len(s.Notes) != j.saved.notes
	if !hasNewNotes && !j.heartbeatIsDue(&s.Heartbeat) {
		return
	}
	err := j.Flush(ctx)
	if err == nil {
		err = j.explain(j.disk.write(func(dir *os.File) error { return j.save(dir, s) }))
	}
	if err != nil {
		j.sayThatNotesAreLost(s.Heartbeat)
	}
	j.saveFailure.Store(&err)
}

func (j *Journal) heartbeatIsDue(h *record.Heartbeat) bool {
	last := &j.saved.heartbeat
	saysSomethingNew := h.BootID != last.BootID || !h.WatchedUntil.Equal(last.WatchedUntil)
	return saysSomethingNew || h.TS.Sub(last.TS).Abs() >= record.HeartbeatEvery
}

func (j *Journal) save(dir *os.File, s notes.Saved) error {
	path := filepath.Join(dir.Name(), notesName)
	info, err := os.Stat(path)
	asWeLeftIt := err == nil && j.saved.notes > 0 && info.Size() == j.saved.size
	rewrite := !asWeLeftIt || s.Edition != j.saved.edition
	if rewrite {
		j.saved.notes = 0
		j.saved.size = 0
	}

	text, last := encodeNotes(s.Notes[j.saved.notes:], j.saved.last)
	size := j.saved.size + int64(len(text))
	switch {
	case size > maxNotes:
		err = j.disk.replace(dir, path, nil) // The next agent finds that they are lost.
		size = 0
	case rewrite:
		err = j.disk.replace(dir, path, text)
	case len(text) > 0:
		err = j.disk.appendTo(dir, path, text)
	}
	if err != nil {
		return err
	}
	j.saved.edition = s.Edition
	j.saved.notes = len(s.Notes)
	j.saved.size = size
	j.saved.last = last
	if rewrite || j.heartbeatIsDue(&s.Heartbeat) {
		return j.beat(s.Heartbeat)
	}
	return nil
}

func encodeNotes(all []*notes.Note, last int64) (text []byte, _ int64) {
	for _, n := range all {
		last++
		text = append(text, record.Encode(noteLine{n, last})...)
	}
	return text, last
}

func (j *Journal) beat(h record.Heartbeat) error {
	h.V = record.Version
	h.Last = map[string]int64{record.NotesFile: j.saved.last}
	for name, f := range j.files {
		h.Last[name] = f.last.Load()
	}
	j.saved.heartbeat = h
	sector := fmt.Appendf(nil, "%-*s\n", sectorSize-1, bytes.TrimSpace(record.Encode(h)))
	path := filepath.Join(j.disk.path, heartbeatName)
	if err := j.disk.overwrite(path, sector, 0); err != nil {
		return err
	}
	return os.Truncate(path, int64(len(sector))) // A damaged one may have been longer.
}

// sayThatNotesAreLost writes a heartbeat that speaks of a later note than the file has. If that fails too, only the pods can show that the node went on.
func (j *Journal) sayThatNotesAreLost(h record.Heartbeat) {
	h.WatchedUntil = cmp.Or(j.saved.heartbeat.WatchedUntil, j.saved.heartbeat.TS, h.TS)
	j.saved.notes = 0
	j.saved.last++
	if j.heartbeatIsDue(&h) {
		_ = j.beat(h)
	}
}

// readLeft takes no lock, so that a writer which hangs does not keep an agent from starting.
func (j *Journal) readLeft() (left notes.Left, _ error) {
	left.Heartbeat = readHeartbeat(j.disk.path)
	if left.Heartbeat != nil {
		j.saved.heartbeat.Last = maps.Clone(left.Heartbeat.Last)
	}
	if left.Heartbeat != nil && left.Heartbeat.V < record.Version {
		return left, nil // An earlier release has run since, which keeps no notes. Any that are there are not the last word.
	}
	text, err := os.ReadFile(filepath.Join(j.disk.path, notesName))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}

	var last int64
	for each := range bytes.Lines(text) {
		var line noteLine
		if json.Unmarshal(each, &line) != nil || !line.IsWhole() {
			continue // If a power cut tore it, it was the last. Otherwise its number is missing.
		}
		isTheFirst := len(left.Notes) == 0
		if isTheFirst && line.Kind != notes.NodeIs {
			left.SomeAreLost = true // Without the Node's note, nothing says which boot this note belongs to.
			continue
		}
		follows := isTheFirst || line.Number == last+1
		left.SomeAreLost = left.SomeAreLost || !follows
		left.Notes = append(left.Notes, line.Note)
		last = line.Number
	}
	promised := j.saved.heartbeat.Last[record.NotesFile]
	left.SomeAreLost = left.SomeAreLost || last < promised
	j.saved.last = max(last, promised)
	return left, err
}

// readHeartbeat is the last agent's, whatever its format. It is nil if there is none, or it is damaged.
func readHeartbeat(dir string) (last *record.Heartbeat) {
	for _, name := range []string{heartbeatName, record.Format3Alive} {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		line, _ := record.Parse(text)
		h, isOne := line.(*record.Heartbeat)
		if isOne && (last == nil || h.TS.After(last.TS)) {
			last = h
		}
	}
	return last
}
