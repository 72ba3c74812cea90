package logging

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// maxPending is how far the output may fall behind before its writers wait.
	maxPending = 256 << 10
	// retryEvery is how often an output that failed is tried again.
	retryEvery = time.Second
	// roomPoll is how often a writer that waits looks whether there is room.
	roomPoll = 5 * time.Millisecond
)

// Writer hands lines to an output on one goroutine, for the log and for the journal. Lines that
// come together share one write, and what a write did not take is tried again. So an output that
// blocks stops only those who must wait for it, and a failure of the output is always known.
type Writer struct {
	// Out returns once the text is as safe as it will ever be.
	Out io.Writer
	// A write that takes longer than Stall is the problem Blocked.
	Stall   time.Duration
	Blocked error
	// Lost, if set, makes the line that owns up to those which were dropped.
	Lost func(lines int) []byte

	mu           sync.Mutex
	pending      *batch // nil if there is nothing to write
	running      bool   // the goroutine is
	writing      int    // the bytes of the write under way
	writingSince time.Time
	failure      error // of the last write
	lost         int
}

// batch is the lines of one write.
type batch struct {
	text []byte
	done chan struct{}
	err  error // set before done is closed
}

func newBatch() *batch { return &batch{done: make(chan struct{})} }

// Write takes a line to be written soon, and never fails. It waits for an output that is slow.
// If too much is pending for an output that is failing or blocked, it drops the line.
func (w *Writer) Write(line []byte) (int, error) {
	for !w.addOrDrop(line) {
		time.Sleep(roomPoll)
	}
	return len(line), nil
}

func (w *Writer) addOrDrop(line []byte) (settled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	behind := w.writing
	if w.pending != nil {
		behind += len(w.pending.text)
	}
	switch {
	case behind < maxPending:
		w.add(line)
	case w.problem() != nil:
		w.lost++
	default:
		return false
	}
	return true
}

// Commit returns nil once the line, and every line before it, has been written.
func (w *Writer) Commit(ctx context.Context, line []byte) error {
	b, err := w.addUnlessFailing(line)
	if err != nil {
		return err
	}
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Flush returns nil once every line so far has been written.
func (w *Writer) Flush(ctx context.Context) error { return w.Commit(ctx, nil) }

// addUnlessFailing keeps a caller that comes again and again from piling up copies of its line.
func (w *Writer) addUnlessFailing(line []byte) (*batch, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil {
		return nil, w.failure
	}
	return w.add(line), nil
}

// Problem is nil while the output works.
func (w *Writer) Problem() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.problem()
}

func (w *Writer) problem() error {
	if !w.writingSince.IsZero() && time.Since(w.writingSince) >= w.Stall {
		return w.Blocked
	}
	return w.failure
}

func (w *Writer) add(line []byte) *batch {
	if w.pending == nil {
		w.pending = newBatch()
	}
	w.pending.text = append(w.pending.text, line...)
	if !w.running {
		w.running = true
		go w.run()
	}
	return w.pending
}

// run returns when nothing is pending, so a Writer needs no closing.
func (w *Writer) run() {
	for b := w.next(); b != nil; b = w.next() {
		var written int
		if len(b.text) > 0 {
			written, b.err = w.Out.Write(b.text)
		}
		w.finish(b, written)
		if b.err != nil {
			time.Sleep(retryEvery)
		}
	}
}

func (w *Writer) next() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.pending
	if b == nil {
		w.running = false
		return nil
	}
	w.pending = nil
	w.writing = len(b.text)
	w.writingSince = time.Now()
	return b
}

func (w *Writer) finish(b *batch, written int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writing = 0
	w.writingSince = time.Time{}
	w.failure = b.err
	close(b.done)

	if b.err != nil {
		w.putBack(b.text[written:])
		return
	}
	if w.lost > 0 && w.Lost != nil {
		w.add(w.Lost(w.lost))
	}
	w.lost = 0
}

// putBack has the rest of a write go first in the next, which also completes a line that the first tore.
func (w *Writer) putBack(rest []byte) {
	if w.pending == nil {
		w.pending = newBatch()
	}
	w.pending.text = slices.Concat(rest, w.pending.text)
}
