package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/nodesweep/nodesweep/internal/record"
)

// A journal is numbered segments, and one file for the pods that never started, so that a flood of
// those cannot push out the rest. With that file and its next version, it stays under 16 MiB.
const (
	segmentSize  = 1 << 20
	segmentsSize = 14 << 20
	segmentName  = "%08d.jsonl"
	floodName    = "never-started.jsonl"
	fileMode     = 0o640
)

// disk holds no file open and trusts nothing from its last write, since another agent may share the directory.
type disk struct {
	dir            string
	oldest, newest int32 // segments, at the last write
	folded         int   // the flood file's size after the last fold
}

type segment struct {
	number int32
	size   int64
}

func (s segment) name() string {
	if s.number == inFlood {
		return floodName
	}
	return fmt.Sprintf(segmentName, s.number)
}

// lock returns the directory, which is locked until it is closed.
func lock(path string, how int) (*os.File, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), how); err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), dir.Close())
	}
	return dir, nil
}

// segments lists them, oldest first. Their numbers give the order, whatever the clock did.
func segments(dir *os.File) (found []segment, err error) {
	entries, err := dir.ReadDir(-1)
	for _, entry := range entries {
		var s segment
		if _, err := fmt.Sscanf(entry.Name(), segmentName, &s.number); err != nil || s.number < 1 || s.name() != entry.Name() {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		s.size = info.Size()
		found = append(found, s)
	}
	slices.SortFunc(found, func(a, b segment) int { return cmp.Compare(a.number, b.number) })
	return found, err
}

// eachFile passes on each file as it stood at one moment, and holds up no writer meanwhile.
func eachFile(path string, each func(f *os.File, size int64, place int32) error) error {
	dir, err := lock(path, syscall.LOCK_SH)
	if err != nil {
		return err
	}
	defer dir.Close()
	found, err := segments(dir)
	if err != nil {
		return err
	}
	var reads []func() error
	for _, s := range append(found, segment{number: inFlood}) {
		f, err := os.Open(filepath.Join(path, s.name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		reads = append(reads, func() error { return each(f, info.Size(), s.number) })
	}
	err = dir.Close()
	for i := 0; err == nil && i < len(reads); i++ {
		err = reads[i]()
	}
	return err
}

// Dump writes all of the journal in a directory, oldest first.
func Dump(dir string, out io.Writer) error {
	return eachFile(dir, func(f *os.File, size int64, _ int32) error {
		// The newline ends a torn last line.
		_, err := io.Copy(out, io.MultiReader(io.LimitReader(f, size), bytes.NewReader([]byte("\n"))))
		return err
	})
}

// Prepare lets the caller's group write to a directory that the kubelet made for root. It needs no capability.
func Prepare(dir string) error {
	return cmp.Or(os.Chown(dir, -1, os.Getgid()), os.Chmod(dir, 0o770))
}

func (d *disk) index() (index, error) {
	x := index{}
	if err := os.MkdirAll(d.dir, 0o750); err != nil {
		return x, err
	}
	return x, eachFile(d.dir, func(f *os.File, size int64, place int32) error {
		// An agent that was killed may have left lines that never reached the disk.
		if err := f.Sync(); err != nil {
			return err
		}
		return record.Scan(io.LimitReader(f, size), func(l record.Line, _ []byte, _ error) { x.add(&l, place) })
	})
}

func (x index) add(l *record.Line, place int32) {
	if l.Pods() > 0 && l.Count == 0 {
		x[x.key(&l.Record)] = place
	}
	for _, id := range l.Folded {
		x[id] = place
	}
}

// write takes out of the batch what has reached the disk.
func (d *disk) write(b *batch) (c change, err error) {
	c.written = index{}
	if err := os.MkdirAll(d.dir, 0o750); err != nil {
		return c, err
	}
	dir, err := lock(d.dir, syscall.LOCK_EX)
	if err != nil {
		return c, err
	}
	defer dir.Close()
	if len(b.lines) > 0 {
		number, err := d.writeSegment(dir, b.lines, &c)
		if err != nil {
			return c, err
		}
		for _, id := range b.ids {
			c.written[id] = number
		}
		b.lines, b.ids = nil, nil
	}
	if len(b.flood) > 0 {
		if err := d.writeFlood(dir, b, &c); err != nil {
			return c, err
		}
		b.flood, b.flooded = nil, nil
	}
	return c, nil
}

// writeSegment drops the oldest segments to make room, and returns the number of the one that it wrote to.
func (d *disk) writeSegment(dir *os.File, lines []byte, c *change) (int32, error) {
	found, err := segments(dir)
	if err != nil {
		return 0, err
	}
	// If somebody emptied the directory the numbers go on, so that the index drops what it had.
	last, total := segment{number: d.newest, size: segmentSize}, int64(len(lines))
	for _, s := range found {
		last, total = s, total+s.size
	}
	if last.size >= segmentSize {
		last = segment{number: last.number + 1}
		found = append(found, last)
	}
	for ; total > segmentsSize && len(found) > 1; found = found[1:] {
		if err := os.Remove(filepath.Join(d.dir, found[0].name())); err != nil {
			return 0, err
		}
		total -= found[0].size
	}
	if found[0].number != d.oldest {
		d.oldest, c.oldest = found[0].number, found[0].number
	}
	d.newest = last.number
	return last.number, appendLines(dir, last.name(), lines)
}

// appendLines returns nil once they are on the disk. Otherwise it takes back what it can of them.
func appendLines(dir *os.File, name string, lines []byte) error {
	f, err := os.OpenFile(filepath.Join(dir.Name(), name), os.O_RDWR|os.O_CREATE|os.O_APPEND, fileMode)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	// A line that a power cut tore must not take the next one with it.
	if end := []byte{0}; size > 0 {
		if _, err := f.ReadAt(end, size-1); err != nil || end[0] != '\n' {
			lines = append([]byte("\n"), lines...)
		}
	}
	if _, err = f.Write(lines); err == nil {
		err = f.Sync()
	}
	if err == nil && size == 0 {
		err = dir.Sync()
	}
	if err != nil {
		_ = f.Truncate(size)
	}
	return err
}
