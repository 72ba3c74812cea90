package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

const (
	segmentSize = 1 << 20
	fileMode    = 0o640
)

// ring is numbered files, of which the oldest go to make room. It holds no file open and trusts nothing
// from its last write, since another agent may share the directory.
type ring struct {
	name    string
	pattern string // of its files' names, with a verb for the number
	size    int64
}

// rings are apart, so that nothing which happens between two reboots can push one out.
func rings() []ring {
	return []ring{
		{record.RebootsFile, "%08d.jsonl", 14 << 20},
		{record.OthersFile, "other-%08d.jsonl", 4 << 20},
		{record.FloodsFile, "never-started-%08d.jsonl", 2 << 20},
		{record.SpansFile, "ready-%08d.jsonl", 4 << 20},
	}
}

type segment struct {
	number int
	size   int64
}

func (r ring) path(dir *os.File, s segment) string {
	return filepath.Join(dir.Name(), fmt.Sprintf(r.pattern, s.number))
}

// segments lists them, oldest first. Their numbers give the order, whatever the clock did.
func (r ring) segments(dir *os.File) (found []segment, err error) {
	entries, err := os.ReadDir(dir.Name())
	for _, entry := range entries {
		var s segment
		if _, err := fmt.Sscanf(entry.Name(), r.pattern, &s.number); err != nil || s.number < 1 || fmt.Sprintf(r.pattern, s.number) != entry.Name() {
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

// disk is a journal's directory.
type disk struct {
	path string
	sync func(*os.File) error
}

// ErrRemoved is a directory that was removed under a mount, which goes on showing it.
var ErrRemoved = errors.New("the directory was removed from the node")

// write calls do with the directory, which no other writer has meanwhile.
func (d disk) write(do func(dir *os.File) error) error {
	if err := os.MkdirAll(d.path, 0o750); err != nil {
		return err
	}
	dir, err := lock(d.path, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = do(dir)
	// Only in such a directory can a file not be created for lack of its parent.
	if errors.Is(err, syscall.ENOENT) && exists(d.path) {
		return ErrRemoved
	}
	return err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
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

func (d disk) append(dir *os.File, r ring, found []segment, lines []byte) error {
	found = withOpenSegment(found)
	if err := r.makeRoom(dir, found, len(lines)); err != nil {
		return err
	}
	return d.appendTo(dir, r.path(dir, found[len(found)-1]), lines)
}

// withOpenSegment adds a segment, unless the newest has room.
func withOpenSegment(found []segment) []segment {
	if len(found) == 0 {
		return []segment{{number: 1}}
	}
	newest := found[len(found)-1]
	if newest.size < segmentSize {
		return found
	}
	return append(found, segment{number: newest.number + 1})
}

// makeRoom removes the oldest segments until some more bytes fit. The newest always stays.
func (r ring) makeRoom(dir *os.File, found []segment, more int) error {
	total := int64(more)
	for _, s := range found {
		total += s.size
	}
	for _, oldest := range found[:len(found)-1] {
		if total <= r.size {
			break
		}
		if err := os.Remove(r.path(dir, oldest)); err != nil {
			return err
		}
		total -= oldest.size
	}
	return nil
}

// appendTo takes back what it can of lines that did not reach the disk.
func (d disk) appendTo(dir *os.File, path string, lines []byte) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, fileMode)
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
	_, err = f.Write(lines)
	if err == nil {
		err = d.sync(f)
	}
	if err == nil && size == 0 {
		err = d.sync(dir)
	}
	if err != nil {
		_ = f.Truncate(size)
	}
	return err
}

// replace leaves either the old text or the new, whenever the power goes.
func (d disk) replace(dir *os.File, path string, text []byte) error {
	if err := d.overwrite(path+".tmp", text, os.O_TRUNC); err != nil {
		_ = os.Remove(path + ".tmp")
		return err
	}
	if err := os.Rename(path+".tmp", path); err != nil {
		return err
	}
	return d.sync(dir)
}

func (d disk) overwrite(path string, text []byte, flags int) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags, fileMode)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Write(text); err != nil {
		return err
	}
	return d.sync(f)
}

// Prepare lets the caller's group write to a directory that the kubelet made for root. It needs no capability.
func Prepare(dir string) error {
	return cmp.Or(os.Chown(dir, -1, os.Getgid()), os.Chmod(dir, 0o770))
}
