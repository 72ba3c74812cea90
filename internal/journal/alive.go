package journal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// The sign of life is the whole of one line in runningName. While only its time changes, that goes
// to aliveName instead, in place and within one sector.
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
	if err := j.reboots.Flush(ctx); err != nil {
		return err
	}
	err := j.disk.write(func(dir *os.File) error {
		if j.onlyTimeChanged(alive) {
			return j.saveTime(alive)
		}
		return j.saveWhole(dir, alive)
	})
	if err != nil && j.Problem() == nil {
		// A ring's writer tries this line until the disk takes it, and the journal has a problem meanwhile.
		j.Add(timeOf(alive))
	}
	return err
}

func (j *Journal) onlyTimeChanged(alive record.Line) bool {
	info, err := os.Stat(filepath.Join(j.Dir, runningName))
	stillThere := err == nil && info.Size() > 0
	return stillThere && digest(alive) == j.saved
}

func (j *Journal) saveTime(alive record.Line) error {
	line := timeOf(alive)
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

// timeOf is a sign of life with nothing but its node, its boot and its time.
func timeOf(alive record.Line) record.Line {
	alive.Change = record.Change{}
	return alive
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
func (j *Journal) readAlive() record.Line {
	alive := j.readLine(runningName)
	later := j.readLine(aliveName)
	if later.BootID == alive.BootID && later.TS.After(alive.TS) {
		alive.TS = later.TS
	}
	return alive
}

func (j *Journal) readLine(name string) record.Line {
	text, _ := os.ReadFile(filepath.Join(j.Dir, name))
	line, _ := record.Parse(text)
	return line
}
