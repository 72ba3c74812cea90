// Package journal keeps an agent's notes and records on the node's disk, with the last lines of the pods that did not end cleanly.
//
//	journal.go   which file a record goes to
//	ring.go      the files of records, of which the oldest go to make room
//	numbers.go   numbers each file's lines, so that a loss shows
//	notes.go     the notes and the heartbeat, which are all that an agent reads
//	dump.go      the records, for history
//	part.go      picks those that a window of time needs
//	podlogs.go   a dead pod's last lines, which hung.go gives up on if the disk does not answer
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// stallTime is how long the disk may take before it counts as blocked.
const stallTime = 5 * time.Second

var errBlocked = errors.New("the disk does not answer, or another process holds the directory's lock")

// Journal writes what it is given, and keeps no index of that. Records that come together share one sync.
// A nil Journal stands for no journal: it keeps nothing, and never fails.
type Journal struct {
	disk  disk
	logs  *PodLogs
	files map[string]*file // by the ring's name

	saved       saved
	saveFailure atomic.Pointer[error]
}

// file is one ring, and the writer in front of it.
type file struct {
	logging.Writer
	last atomic.Int64 // the number of its last line
}

// Open returns a journal, and what the last agent left in it. Any trouble with writing shows in the first write.
// With an error, some of what was left could not be read, and the rest is still good. The logs may be nil.
func Open(dir string, logs *PodLogs) (*Journal, notes.Left, error) {
	return open(disk{dir, (*os.File).Sync}, logs)
}

func open(d disk, logs *PodLogs) (*Journal, notes.Left, error) {
	j := &Journal{disk: d, logs: logs, files: map[string]*file{}}
	left, err := j.readLeft()
	for _, r := range rings() {
		f := &file{}
		f.Writer = logging.Writer{Out: numbered{r, d, &f.last}, Stall: stallTime, Blocked: errBlocked, Lost: skipANumber}
		f.last.Store(j.saved.heartbeat.Last[r.name])
		j.files[r.name] = f
	}
	return j, left, err
}

// Add writes a record soon. If the disk fails for long it may be dropped, and the numbers then show that.
func (j *Journal) Add(l record.Line) {
	if j == nil {
		return
	}
	if pod, isPod := l.(*record.Pod); isPod {
		l = j.logs.withLastLines(pod)
	}
	_, _ = j.files[FileOf(l)].Write(record.Encode(l))
}

// FileOf names the file that a record goes to.
func FileOf(l record.Line) string {
	switch l := l.(type) {
	case *record.Pod:
		return fileOfPod(l, l.OfAReboot() && l.Msg != record.DeletingPod)
	case *record.NodeChange:
		if l.Blip {
			return record.OthersFile
		}
	}
	if record.IsOfSpans(l) {
		return record.SpansFile
	}
	return record.RebootsFile
}

func fileOfPod(pod *record.Pod, aRebootNeedsIt bool) string {
	switch {
	case pod.Outcome == record.NeverStarted:
		return record.FloodsFile
	case aRebootNeedsIt:
		return record.RebootsFile
	}
	return record.OthersFile
}

// Commit returns nil once the record of a pod that is to be deleted is on the disk. It writes the pod again though
// Add has, since nothing says that the first line is still there. No reboot needs this copy, so it pushes none out.
func (j *Journal) Commit(ctx context.Context, pod *record.Pod) error {
	if j == nil {
		return nil
	}
	if err := j.Problem(); err != nil {
		return err
	}
	line := record.Encode(j.logs.withLastLines(pod))
	return j.explain(j.files[FileOf(pod)].Commit(ctx, line))
}

// AddDelete writes what became of that delete, beside its record.
func (j *Journal) AddDelete(pod *record.Pod, d *record.Delete) {
	if j != nil {
		_, _ = j.files[fileOfPod(pod, false)].Write(record.Encode(d))
	}
}

// HoldLogs keeps a pod's logs readable for its record, after their files have gone.
func (j *Journal) HoldLogs(pod *nodewatch.State) {
	if j != nil {
		j.logs.Hold(pod)
	}
}

// ReleaseLogs ends that.
func (j *Journal) ReleaseLogs(uid string) {
	if j != nil {
		j.logs.Release(uid)
	}
}

// ReleaseAllLogs ends it for every pod.
func (j *Journal) ReleaseAllLogs() {
	if j != nil {
		j.logs.ReleaseAll()
	}
}

// Flush returns once every record so far has been written, or cannot be.
func (j *Journal) Flush(ctx context.Context) (err error) {
	if j == nil {
		return nil
	}
	for _, f := range j.files {
		err = cmp.Or(err, f.Flush(ctx))
	}
	return j.explain(err)
}

// Problem is nil while the journal can be written.
func (j *Journal) Problem() (err error) {
	if j == nil {
		return nil
	}
	for _, f := range j.files {
		err = cmp.Or(err, j.explain(f.Problem()))
	}
	if failure := j.saveFailure.Load(); failure != nil {
		err = cmp.Or(err, *failure)
	}
	return err
}

func (j *Journal) explain(err error) error {
	if err != nil {
		return fmt.Errorf("the journal in %s cannot be written: %w", j.disk.path, err)
	}
	return nil
}
