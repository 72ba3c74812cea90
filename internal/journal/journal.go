// Package journal keeps records on the node's disk, with the last lines of the pods that ended badly.
package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// maxPending is how far the disk may fall behind before records wait.
	maxPending = 256 << 10
	// stallTime is how long a write may take before the journal counts as blocked.
	stallTime  = 5 * time.Second
	retryEvery = time.Second
)

// Options say where a journal is, and whom it tells of trouble.
type Options struct {
	Dir string
	// PodLogs is the kubelet's directory of them, or empty for no last lines.
	PodLogs string
	Now     func() time.Time
	// Report hears of each change between working and not, with nil for the first.
	Report func(error)
	// ReportLogs hears of a pod's log that is there and cannot be read.
	ReportLogs func(error)
}

// Journal writes each pod once. Records that come together share one sync.
type Journal struct {
	Options
	disk disk // Run's own, after Open
	wake chan struct{}

	mu      sync.Mutex
	pending batch
	where   index
	since   time.Time     // when the write under way began
	err     error         // of the last write
	written chan struct{} // closed after each write, and then replaced
}

// batch is the lines of one write.
type batch struct {
	lines, flood []byte
	ids, flooded []record.ID
}

func (b *batch) size() int { return len(b.lines) + len(b.flood) }

// Open reads which pods the journal has already. If it cannot, that shows in the first write.
func Open(o Options) *Journal {
	j := &Journal{Options: o, disk: disk{dir: o.Dir}, wake: make(chan struct{}, 1), written: make(chan struct{})}
	j.where, j.err = j.disk.index()
	if j.err != nil {
		j.err = j.explain(j.err)
		j.Report(j.err)
	}
	return j
}

// NodeReady notes a return to Ready, by which history tells one reboot from the next.
func (j *Journal) NodeReady(node policy.Node) {
	line := encode(struct {
		V      int       `json:"v"`
		TS     time.Time `json:"ts"`
		Msg    string    `json:"msg"`
		Node   string    `json:"node"`
		BootID string    `json:"bootID"`
		Since  time.Time `json:"since"`
	}{record.Version, j.stamp(), record.NodeReady, node.Name, node.BootID, node.SettleFrom.UTC().Truncate(time.Second)})
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.pending.size() < 2*maxPending {
		j.pending.lines = append(j.pending.lines, line...)
	}
	j.signal()
}

// Add writes a record soon, unless the journal has it. While the disk fails it may be dropped, and
// then Keep adds it again.
func (j *Journal) Add(r record.Record) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.add(context.Background(), r)
}

// Keep returns nil once the record is on the disk, and the disk is not known to fail.
func (j *Journal) Keep(ctx context.Context, r record.Record) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		j.add(ctx, r)
		if err := errors.Join(j.problem(), context.Cause(ctx)); err != nil {
			return err
		}
		id := j.where.key(&r)
		place := j.where[id]
		if place == unwritten {
			j.await(ctx)
			continue
		}
		// Somebody may have emptied the directory while the pod waited.
		j.mu.Unlock()
		_, err := os.Stat(filepath.Join(j.Dir, segment{number: place}.name()))
		j.mu.Lock()
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		maps.DeleteFunc(j.where, func(_ record.ID, in int32) bool { return in == place })
	}
}

func (j *Journal) add(ctx context.Context, r record.Record) {
	id := j.where.key(&r)
	for j.pending.size() >= maxPending && !j.where.has(id) {
		if j.problem() != nil || ctx.Err() != nil {
			return
		}
		j.await(ctx)
	}
	if j.where.has(id) {
		return
	}
	j.where[id] = unwritten
	j.mu.Unlock()
	line := encode(record.Line{V: record.Version, TS: j.stamp(), Msg: record.PodEnded, Record: j.withLastLines(r)})
	j.mu.Lock()
	if b := &j.pending; r.Outcome == record.NeverStarted {
		b.flood, b.flooded = append(b.flood, line...), append(b.flooded, id)
	} else {
		b.lines, b.ids = append(b.lines, line...), append(b.ids, id)
	}
	j.signal()
}

// await lets go of the lock until the next write has ended, or looks like it will not.
func (j *Journal) await(ctx context.Context) {
	written := j.written
	j.mu.Unlock()
	defer j.mu.Lock()
	select {
	case <-written:
	case <-ctx.Done():
	case <-time.After(retryEvery):
	}
}

// Problem is nil while the journal can be written.
func (j *Journal) Problem() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.problem()
}

func (j *Journal) problem() error {
	if !j.since.IsZero() && time.Since(j.since) > stallTime {
		return j.explain(errors.New("the disk does not answer, or another agent does not let go of it"))
	}
	return j.err
}

func (j *Journal) explain(err error) error {
	return fmt.Errorf("the journal in %s cannot be written: %w", j.Dir, err)
}

// Run writes until ctx ends, and then what is pending.
func (j *Journal) Run(ctx context.Context) {
	for ctx.Err() == nil {
		wake, retry := j.wake, (<-chan time.Time)(nil)
		if j.Problem() != nil {
			wake, retry = nil, time.After(retryEvery)
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-retry:
		}
		j.flush()
	}
	j.flush()
}

// flush keeps what it could not write, so that trying again shows when the disk has recovered.
func (j *Journal) flush() {
	j.mu.Lock()
	b, failing := j.pending, j.err != nil
	if b.size() == 0 && !failing {
		j.mu.Unlock()
		return
	}
	j.pending, j.since = batch{}, time.Now()
	j.mu.Unlock()

	done, err := j.disk.write(&b)
	if err != nil {
		err = j.explain(err)
	}

	j.mu.Lock()
	j.where.update(done)
	p := j.pending
	j.pending = batch{append(b.lines, p.lines...), append(b.flood, p.flood...), append(b.ids, p.ids...), append(b.flooded, p.flooded...)}
	j.err, j.since = err, time.Time{}
	close(j.written)
	j.written = make(chan struct{})
	j.mu.Unlock()
	if failing != (err != nil) {
		j.Report(err)
	}
}

func (j *Journal) signal() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

func (j *Journal) stamp() time.Time { return j.Now().UTC().Truncate(time.Millisecond) }

// encode makes a line that is safe to print.
func encode(line any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(printable.JSON(&text))
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(line) // Only a time past the year 9999 could fail.
	return text.Bytes()
}
