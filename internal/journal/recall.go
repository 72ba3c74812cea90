package journal

import (
	"bytes"
	"io"
	"time"

	"github.com/nodesweep/nodesweep/internal/record"
)

// Recall returns the last sign of life, or a zero Line, and passes on the facts of its boot and of the one
// before that. If the disk does not answer it gives up, and each may be called even after that.
func (j *Journal) Recall(each func(record.Line)) (record.Line, error) {
	if j == nil {
		return record.Line{}, nil
	}
	var alive record.Line
	done := make(chan error, 1)
	go func() {
		alive = readAlive(j.Dir)
		done <- j.recallFacts(alive, each)
	}()
	select {
	case err := <-done:
		return alive, err
	case <-time.After(stallTime):
		return record.Line{}, errBlocked
	}
}

func (j *Journal) recallFacts(alive record.Line, each func(record.Line)) error {
	if alive.BootID == "" {
		return nil
	}
	if err := j.scan(reboots(), alive, each); err != nil {
		return err
	}
	return j.scan(others(), alive, func(fact record.Line) {
		// This ring also has each pod's copy from before its delete, which may be boots later than its end.
		if fact.Pods() == 0 || !fact.OfAReboot() {
			each(fact)
		}
	})
}

// scan parses only the lines that name one of the sign of life's two boots, which are few of them.
func (j *Journal) scan(r ring, alive record.Line, each func(record.Line)) error {
	names := func(text []byte, bootID string) bool { return bootID != "" && bytes.Contains(text, []byte(bootID)) }
	return read(j.Dir, []ring{r}, func(lines io.Reader) error {
		return record.ScanText(lines, func(text []byte) {
			if !names(text, alive.BootID) && !names(text, alive.PreviousBootID) {
				return
			}
			if fact, err := record.Parse(text); err == nil {
				each(fact)
			}
		})
	})
}
