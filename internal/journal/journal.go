// Package journal keeps facts on the node's disk, with the last lines of the pods that did not end cleanly.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/record"
)

// stallTime is how long the disk may take before it counts as blocked.
const stallTime = 5 * time.Second

var errBlocked = errors.New("the disk does not answer, or another process holds the directory's lock")

// Options say where a journal is.
type Options struct {
	Dir  string
	Logs *PodLogs
	Now  func() time.Time
}

// Journal writes what it is given, and keeps no index of that. Facts that come together share one sync.
// A nil Journal is that of an agent with none: it keeps nothing, and never fails.
type Journal struct {
	Options
	disk                           disk
	reboots, others, floods, spans *logging.Writer
	lastSpan                       atomic.Pointer[record.Line]
	saved                          [32]byte // the digest of the last whole sign of life
}

// Open does not touch the disk. Any trouble shows in the first write.
func Open(o Options) *Journal { return open(o, (*os.File).Sync) }

func open(o Options, sync func(*os.File) error) *Journal {
	d := disk{o.Dir, sync}
	writer := func(r ring) *logging.Writer {
		return &logging.Writer{Out: ringOnDisk{r, d}, Stall: stallTime, Blocked: errBlocked}
	}
	j := &Journal{Options: o, disk: d, reboots: writer(reboots()), others: writer(others()), floods: writer(floods()), spans: writer(spans())}
	j.spans.Lost = j.doubtOfSpans
	return j
}

// doubtOfSpans follows spans that were dropped. It makes every outage so far uncertain, since it is not known whose they were.
func (j *Journal) doubtOfSpans(int) []byte {
	doubt := *j.lastSpan.Load()
	doubt.Msg = record.NotWatched
	doubt.Span = &record.Span{To: doubt.TS}
	return doubt.Encode()
}

// ringOnDisk takes all of some lines, or none.
type ringOnDisk struct {
	ring ring
	disk disk
}

func (r ringOnDisk) Write(lines []byte) (int, error) {
	if err := r.disk.append(r.ring, lines); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// Add writes a fact soon. If the disk fails for long it may be dropped, and its reboot is then not complete.
func (j *Journal) Add(fact record.Line) {
	if j == nil {
		return
	}
	fact.Record = j.Logs.withLastLines(fact.Record)
	if fact.Span != nil {
		j.lastSpan.Store(&fact)
	}
	_, _ = j.writerOf(&fact).Write(fact.Encode())
}

func (j *Journal) writerOf(fact *record.Line) *logging.Writer {
	switch {
	case fact.Span != nil:
		return j.spans
	case fact.Outcome == record.NeverStarted:
		return j.floods
	case fact.Blip || fact.Msg == record.NodeAlive:
		return j.others
	case fact.Pods() > 0 && !fact.OfAReboot():
		return j.others
	}
	return j.reboots
}

// Commit returns nil once the record of a pod that is to be deleted is on the disk. It writes the pod
// again though Add has, since nothing says that the first line is still there.
func (j *Journal) Commit(ctx context.Context, r record.Record) error {
	if j == nil {
		return nil
	}
	if err := j.Problem(); err != nil {
		return err
	}
	// No reboot depends on this copy, so it must push none out.
	to := j.others
	if r.Outcome == record.NeverStarted {
		to = j.floods
	}
	line := record.Line{TS: j.Now().UTC().Truncate(time.Millisecond), Msg: record.PodEnded, Record: j.Logs.withLastLines(r)}
	return j.explain(to.Commit(ctx, line.Encode()))
}

// HoldLogs keeps a pod's logs readable for its record, after their files have gone.
func (j *Journal) HoldLogs(pod record.Running) {
	if j != nil {
		j.Logs.Hold(pod)
	}
}

// ReleaseLogs ends that.
func (j *Journal) ReleaseLogs(uid string) {
	if j != nil {
		j.Logs.Release(uid)
	}
}

// Flush returns once every fact so far has been written, or cannot be.
func (j *Journal) Flush(ctx context.Context) error {
	if j == nil {
		return nil
	}
	return j.explain(cmp.Or(j.reboots.Flush(ctx), j.others.Flush(ctx), j.floods.Flush(ctx), j.spans.Flush(ctx)))
}

// Problem is nil while the journal can be written.
func (j *Journal) Problem() error {
	if j == nil {
		return nil
	}
	return j.explain(cmp.Or(j.reboots.Problem(), j.others.Problem(), j.floods.Problem(), j.spans.Problem()))
}

func (j *Journal) explain(err error) error {
	if err != nil {
		return fmt.Errorf("the journal in %s cannot be written: %w", j.Dir, err)
	}
	return nil
}
