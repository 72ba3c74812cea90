package journal

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// The sign of life is the whole of one line in runningName. While only its time changes, a brief one
// goes to aliveName instead, in place and within one sector. That needs no room, so it can say that the disk is full.
const (
	runningName = "running.json"
	aliveName   = "alive.json"
	sectorSize  = 512
)

// SaveAlive replaces the sign of life, after every fact that came before it. One call at a time.
// If it fails, that shows in Problem.
func (j *Journal) SaveAlive(ctx context.Context, alive record.Line) error {
	if j == nil {
		return nil
	}
	err := cmp.Or(j.reboots.Flush(ctx), j.spans.Flush(ctx))
	if err == nil {
		err = j.disk.write(func(dir *os.File) error { return j.save(dir, alive) })
	}
	if err == nil {
		return nil
	}
	j.saved = [32]byte{}
	_ = j.saveBrief(alive.Unsaved()) // If that fails too, only the pods can show that the node went on.
	if j.Problem() == nil {
		// A ring's writer tries this line until the disk takes it, and the journal has a problem meanwhile.
		j.Add(alive.Unsaved())
	}
	return err
}

func (j *Journal) save(dir *os.File, alive record.Line) error {
	if !j.onlyTimeChanged(alive) {
		if err := j.saveWhole(dir, alive); err != nil {
			return err
		}
	}
	return j.saveBrief(alive.Briefly())
}

func (j *Journal) onlyTimeChanged(alive record.Line) bool {
	info, err := os.Stat(filepath.Join(j.Dir, runningName))
	stillThere := err == nil && info.Size() > 0
	return stillThere && digest(alive) == j.saved
}

func (j *Journal) saveBrief(line record.Line) error {
	sector := fmt.Appendf(nil, "%-*s\n", sectorSize-1, bytes.TrimSpace(line.Encode()))
	return j.disk.overwrite(filepath.Join(j.Dir, aliveName), sector, 0)
}

func (j *Journal) saveWhole(dir *os.File, alive record.Line) error {
	path := filepath.Join(j.Dir, runningName)
	if err := j.disk.overwrite(path+".tmp", alive.Encode(), os.O_TRUNC); err != nil {
		return err
	}
	if err := os.Rename(path+".tmp", path); err != nil {
		return err
	}
	j.saved = digest(alive)
	return j.disk.sync(dir)
}

func digest(alive record.Line) [32]byte {
	alive.TS = time.Time{}
	return sha256.Sum256(alive.Encode())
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

// readAlive is a zero Line if there is none, or it is damaged. That shows as a reboot that is not complete.
func readAlive(dir string) record.Line {
	whole := readLine(dir, runningName)
	brief := readLine(dir, aliveName)
	if whole.BootID == "" {
		return record.Line{}
	}
	return whole.AmendedBy(&brief)
}

func readLine(dir, name string) record.Line {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	line, _ := record.Parse(text)
	return line
}
