// Package journal keeps facts on the node's disk, with the last lines of the pods that did not end cleanly.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/commit"
	"github.com/nodesweep/nodesweep/internal/record"
)

// stallTime is how long the disk may take before it counts as blocked.
const stallTime = 5 * time.Second

var errBlocked = errors.New("the disk does not answer, or another process holds the directory's lock")

// Options say where a journal is, and whom it tells of trouble.
type Options struct {
	Dir  string
	Logs *PodLogs
	Now  func() time.Time
	// Report hears of each change between working and not, with nil for the first.
	Report func(error)
}

// Journal writes what it is given, and keeps no index of that. Facts that come together share one sync.
type Journal struct {
	Options
	disk                    disk
	reboots, others, floods *commit.Writer
	saved                   [32]byte // the digest of the last whole sign of life

	mu      sync.Mutex
	failing bool
}

// Open does not touch the disk. Any trouble shows in the first write.
func Open(o Options) *Journal { return open(o, (*os.File).Sync) }

func open(o Options, sync func(*os.File) error) *Journal {
	j := &Journal{Options: o, disk: disk{o.Dir, sync}}
	writer := func(r ring) *commit.Writer {
		return commit.New(commit.Options{
			Out: func(lines []byte) error { return j.disk.append(r, lines) }, Stall: stallTime, Blocked: errBlocked, Changed: j.report,
		})
	}
	j.reboots, j.others, j.floods = writer(reboots()), writer(others()), writer(floods())
	return j
}

// Add writes a fact soon. If the disk fails for long it may be dropped, and its reboot is then not complete.
func (j *Journal) Add(fact record.Line) {
	to := j.reboots
	if fact.Blip || fact.Msg == record.NodeAlive || fact.Outcome == record.NeverStarted || fact.Seen == record.NodeUp && !fact.Drained {
		to = j.aside(fact.Outcome)
	}
	if fact.Pods() == 0 { // The watch on the Node must not fall behind.
		to.WriteAtOnce(fact.Encode())
		return
	}
	fact.Record = j.Logs.withLastLines(fact.Record)
	_, _ = to.Write(fact.Encode())
}

// Keep returns nil once the record of a pod that is to be deleted is on the disk. It writes the pod
// again though Add has, since nothing says that the first line is still there.
func (j *Journal) Keep(ctx context.Context, r record.Record) error {
	if err := j.Problem(); err != nil {
		return err
	}
	line := record.Line{TS: j.Now().UTC().Truncate(time.Millisecond), Msg: record.PodEnded, Record: j.Logs.withLastLines(r)}
	return j.explain(j.aside(r.Outcome).Commit(ctx, line.Encode()))
}

// aside is where a line goes that no reboot depends on.
func (j *Journal) aside(outcome record.Outcome) *commit.Writer {
	if outcome == record.NeverStarted {
		return j.floods
	}
	return j.others
}

// Flush returns once every fact so far has been written, or cannot be.
func (j *Journal) Flush(ctx context.Context) error {
	return j.explain(cmp.Or(j.reboots.Commit(ctx, nil), j.others.Commit(ctx, nil), j.floods.Commit(ctx, nil)))
}

// Problem is nil while the journal can be written.
func (j *Journal) Problem() error {
	return j.explain(cmp.Or(j.reboots.Problem(), j.others.Problem(), j.floods.Problem()))
}

func (j *Journal) report() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.Problem(); j.failing != (err != nil) {
		j.failing = err != nil
		j.Report(err)
	}
}

func (j *Journal) explain(err error) error {
	if err != nil {
		return fmt.Errorf("the journal in %s cannot be written: %w", j.Dir, err)
	}
	return nil
}
