// Package commit writes lines in groups, on a goroutine of its own. So a log or a disk that blocks
// stops only those who must wait for it, and one that fails is known to have.
package commit

import (
	"cmp"
	"context"
	"sync"
	"time"
)

const (
	// MaxPending is how far the output may fall behind before its writers wait.
	MaxPending = 256 << 10
	// RetryEvery is how often an output that failed is tried with nothing else to say.
	RetryEvery = time.Second
	// gather is how long a line that nobody waits for is held, so that it can share a write.
	gather = 10 * time.Millisecond
)

// Options say where lines go, and what becomes of those that cannot.
type Options struct {
	// Out returns nil once the text is as safe as it will ever be.
	Out func(text []byte) error
	// A write that takes longer than Stall is the problem Blocked.
	Stall   time.Duration
	Blocked error
	// Notice, if set, is the line that owns up to those of a failed write. Without it they are tried again.
	Notice func(lost int) []byte
	// Changed, if set, hears that Problem may have.
	Changed func()
}

// Writer is safe for several goroutines.
type Writer struct {
	Options

	mu               sync.Mutex
	pending, writing *batch
	timer            *time.Timer // starts the next write
	spare            []byte
	err              error // of the last write
	lost             int
}

// batch is the lines of one write.
type batch struct {
	text    []byte
	lines   int
	started time.Time
	done    chan struct{}
	err     error
}

// New returns a Writer that needs no closing.
func New(o Options) *Writer {
	if o.Changed == nil {
		o.Changed = func() {}
	}
	w := &Writer{Options: o}
	w.timer = time.AfterFunc(gather, w.drain)
	return w
}

// Write takes a line that can be lost: an output that is blocked must not block its writer too.
func (w *Writer) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awaitRoom() != nil {
		w.lost++
		return len(line), nil
	}
	if w.pending == nil {
		w.timer.Reset(gather)
	}
	w.add(line)
	return len(line), nil
}

// WriteAtOnce is Write for the few short lines whose writer must never wait.
func (w *Writer) WriteAtOnce(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil {
		w.timer.Reset(gather)
	} else if len(w.pending.text) >= 4*MaxPending {
		w.lost++
		return
	}
	w.add(line)
}

// Commit returns nil once the line, and every line before it, has been written.
func (w *Writer) Commit(ctx context.Context, line []byte) error {
	w.mu.Lock()
	var err error
	if w.Notice == nil { // The caller of a line that fails will come again, and each copy would be held.
		err = cmp.Or(w.awaitRoom(), w.problem())
	}
	if err != nil {
		w.mu.Unlock()
		return err
	}
	b := w.add(line)
	w.timer.Reset(0)
	w.mu.Unlock()
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// awaitRoom lets go of the lock while it waits.
func (w *Writer) awaitRoom() error {
	for w.pending != nil && len(w.pending.text) >= MaxPending {
		if err := w.problem(); err != nil {
			return err
		}
		w.mu.Unlock()
		time.Sleep(gather)
		w.mu.Lock()
	}
	return nil
}

func (w *Writer) add(line []byte) *batch {
	if w.pending == nil {
		w.pending, w.spare = &batch{text: w.spare[:0], done: make(chan struct{})}, nil
	}
	if len(line) > 0 {
		w.pending.text = append(w.pending.text, line...)
		w.pending.lines++
	}
	return w.pending
}

// drain writes until nothing is pending, unless another call is doing so.
func (w *Writer) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.writing == nil && (w.pending != nil || w.lost > 0) {
		b, owned := w.add(nil), w.lost
		text := b.text
		if owned > 0 && w.Notice != nil {
			text = append(w.Notice(owned), text...)
		}
		w.pending, w.writing, b.started = nil, b, time.Now()
		w.mu.Unlock()
		stalled := time.AfterFunc(w.Stall, w.Changed)
		var err error
		if len(text) > 0 {
			err = w.Out(text)
		}
		changed := !stalled.Stop()
		w.mu.Lock()
		if changed || (err == nil) != (w.err == nil) {
			go w.Changed()
		}
		w.writing, w.err, b.err = nil, err, err
		close(b.done)
		switch {
		case err == nil:
			w.spare, w.lost = b.text, w.lost-owned
			continue
		case w.Notice != nil:
			if w.lost += b.lines; w.pending != nil {
				continue
			}
		default:
			next := w.add(nil)
			next.text = append(b.text, next.text...)
		}
		w.timer.Reset(RetryEvery)
		return
	}
}

// Problem is nil while the output works.
func (w *Writer) Problem() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.problem()
}

func (w *Writer) problem() error {
	if w.writing != nil && time.Since(w.writing.started) >= w.Stall {
		return w.Blocked
	}
	return w.err
}
