package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// maxPending is how far the log may fall behind before its writers wait.
	maxPending = 256 << 10
	// gather is how long a line that nobody waits for is held, so that it can share a write.
	gather = 10 * time.Millisecond
	// stallTime is how long a write may take before the log counts as blocked.
	stallTime = time.Second
	// retryEvery is how often a log that failed is tried with nothing else to say.
	retryEvery = time.Second
)

var errBlocked = errors.New("the log is blocked: nothing reads standard error")

// sink writes the log on a goroutine of its own. So a log that blocks stops only those who must
// wait for it, and one that fails is known to have.
type sink struct {
	out io.Writer
	// notice is the line that owns up to lost ones.
	notice func(lost int) []byte

	mu               sync.Mutex
	pending, writing *batch
	timer            *time.Timer // starts the next write
	spare            []byte
	err              error // of the last write
	torn             bool  // it ended in the middle of a line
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

func newSink(out io.Writer, notice func(lost int) []byte) *sink {
	s := &sink{out: out, notice: notice}
	s.timer = time.AfterFunc(gather, s.drain)
	return s
}

// Write takes a line that can be lost: a log that is blocked must not block its writer too.
func (s *sink) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.pending != nil && len(s.pending.text) >= maxPending {
		if s.blocked() {
			s.lost++
			return len(line), nil
		}
		s.mu.Unlock()
		time.Sleep(gather)
		s.mu.Lock()
	}
	if s.pending == nil {
		s.timer.Reset(gather)
	}
	s.add(line)
	return len(line), nil
}

// commit returns nil once the line, and every line before it, has been written.
func (s *sink) commit(ctx context.Context, line []byte) error {
	s.mu.Lock()
	b := s.add(line)
	s.timer.Reset(0)
	s.mu.Unlock()
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *sink) add(line []byte) *batch {
	if s.pending == nil {
		s.pending, s.spare = &batch{text: s.spare[:0], done: make(chan struct{})}, nil
	}
	if len(line) > 0 {
		s.pending.text = append(s.pending.text, line...)
		s.pending.lines++
	}
	return s.pending
}

// drain writes until nothing is pending, unless another call is doing so.
func (s *sink) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing == nil && (s.pending != nil || s.lost > 0) {
		b, owned := s.add(nil), s.lost
		text := b.text
		if owned > 0 {
			text = append(s.notice(owned), text...)
		}
		if s.torn {
			text = append([]byte("\n"), text...)
		}
		s.pending, s.writing, b.started = nil, b, time.Now()
		s.mu.Unlock()
		n, err := s.write(text)
		s.mu.Lock()
		if n > 0 {
			s.torn = text[n-1] != '\n'
		}
		s.writing, s.spare, s.err, b.err = nil, b.text, err, err
		close(b.done)
		if err == nil {
			s.lost -= owned
		} else if s.lost += b.lines; s.pending == nil {
			s.timer.Reset(retryEvery)
			return
		}
	}
}

func (s *sink) write(text []byte) (n int, err error) {
	if len(text) > 0 {
		if n, err = s.out.Write(text); err != nil {
			err = fmt.Errorf("the log cannot be written: %w", err)
		}
	}
	return n, err
}

func (s *sink) blocked() bool { return s.writing != nil && time.Since(s.writing.started) > stallTime }

// problem is nil while the log works.
func (s *sink) problem() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.blocked() {
		return errBlocked
	}
	return s.err
}
