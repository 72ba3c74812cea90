package journal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// The sign of life is the whole of one line in runningName. While only its time changes, that goes
// to aliveName instead, in place and within one sector.
const runningName, aliveName = "running.json", "alive.json"

// SaveAlive replaces the sign of life, after every fact that came before it. One call at a time.
func (j *Journal) SaveAlive(ctx context.Context, alive record.Line) error {
	if err := j.reboots.Commit(ctx, nil); err != nil {
		return err
	}
	timeless := alive
	timeless.TS = time.Time{}
	sum := sha256.Sum256(timeless.Encode())
	err := j.disk.write(func(dir *os.File) error {
		path := filepath.Join(j.Dir, runningName)
		if info, err := os.Stat(path); err == nil && info.Size() > 0 && sum == j.saved {
			alive.Change = record.Change{}
			return j.disk.overwrite(filepath.Join(j.Dir, aliveName), fmt.Appendf(nil, "%-511s\n", bytes.TrimSpace(alive.Encode())), 0)
		}
		if err := j.disk.overwrite(path+".tmp", alive.Encode(), os.O_TRUNC); err != nil {
			return err
		}
		if err := os.Rename(path+".tmp", path); err != nil {
			return err
		}
		j.saved = sum
		return j.disk.sync(dir)
	})
	if err != nil && j.Problem() == nil {
		j.Add(record.Line{TS: alive.TS, Msg: record.NodeAlive, Record: alive.Record}) // If this fails too, that is the journal's problem.
	}
	return err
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

// Recall returns the last sign of life, or a zero Line, and passes on the facts of its boot and of the one
// before that. If the disk does not answer it gives up, and each may be called even after that.
func (j *Journal) Recall(each func(record.Line)) (record.Line, error) {
	var alive record.Line
	done := make(chan error, 1)
	go func() {
		alive = j.parse(runningName)
		if later := j.parse(aliveName); later.BootID == alive.BootID && later.TS.After(alive.TS) {
			alive.TS = later.TS
		}
		if alive.BootID == "" {
			done <- nil
			return
		}
		done <- read(j.Dir, func(journal io.Reader) error {
			return record.ScanText(journal, func(text []byte) {
				if bytes.Contains(text, []byte(alive.BootID)) || alive.PreviousBootID != "" && bytes.Contains(text, []byte(alive.PreviousBootID)) {
					if l, err := record.Parse(text); err == nil {
						each(l)
					}
				}
			})
		})
	}()
	select {
	case err := <-done:
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return alive, err
	case <-time.After(stallTime):
		return record.Line{}, errBlocked
	}
}

// parse is a zero Line for a file that is missing or damaged, which shows as a reboot that is not complete.
func (j *Journal) parse(name string) record.Line {
	text, _ := os.ReadFile(filepath.Join(j.Dir, name))
	l, _ := record.Parse(text)
	return l
}
