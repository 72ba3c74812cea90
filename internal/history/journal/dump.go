package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// A dump has these as its first line and its last, since exec can be cut short and still report success.
const (
	DumpBegins = `{"msg":"dump begins"}`
	DumpEnds   = `{"msg":"dump ends"}`
)

// Dump writes the records in a directory, or a part of them.
func Dump(dir string, part Part, out io.Writer) error {
	// The heartbeats are read first, so that they speak of no line which the rest lacks.
	head := append([]byte(DumpBegins+"\n"), heartbeats(dir, part)...)
	files, err := openRings(dir)
	defer files.close()
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(out, 64<<10)
	_, _ = buffered.Write(head) // The flush returns its error.
	if err := part.copy(files, buffered); err != nil {
		return err
	}
	_, _ = buffered.WriteString(DumpEnds + "\n")
	return buffered.Flush()
}

func heartbeats(dir string, part Part) (lines []byte) {
	for _, name := range []string{record.Format3Running, record.Format3Alive, heartbeatName} {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		line, _ := record.Parse(text)
		if h, isOne := line.(*record.Heartbeat); isOne && name == heartbeatName {
			maps.DeleteFunc(h.Last, func(file string, _ int64) bool { return !part.has(file) })
			text = record.Encode(h)
		}
		if len(text) > 0 && (name == heartbeatName || part.has(record.SpansFile)) {
			lines = append(append(lines, bytes.TrimSpace(text)...), '\n')
		}
	}
	return lines
}

// openFiles are each ring's, oldest first, as they stood at one moment.
type openFiles struct {
	byRing map[string][]*io.SectionReader
	all    []*os.File
}

func (o *openFiles) close() {
	for _, f := range o.all {
		_ = f.Close()
	}
}

// openRings holds up no writer once it has returned.
func openRings(path string) (*openFiles, error) {
	files := &openFiles{byRing: map[string][]*io.SectionReader{}}
	dir, err := lock(path, syscall.LOCK_SH)
	if err != nil {
		return files, err
	}
	defer dir.Close()
	if err := files.add(record.FloodsFile, filepath.Join(path, record.Format1Floods)); err != nil {
		return files, err
	}
	for _, r := range rings() {
		segments, err := r.segments(dir)
		for _, s := range segments {
			err = cmp.Or(err, files.add(r.name, r.path(dir, s)))
		}
		if err != nil {
			return files, err
		}
	}
	return files, nil
}

func (o *openFiles) add(ring, path string) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	o.all = append(o.all, f)
	info, err := f.Stat()
	if err == nil {
		o.byRing[ring] = append(o.byRing[ring], io.NewSectionReader(f, 0, info.Size()))
	}
	return err
}
