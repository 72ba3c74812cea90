package main

import (
	"fmt"
	"io"
	"sync"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// statusLine passes the log through and, where there is a terminal, keeps a line of progress under it.
type statusLine struct {
	log, terminal io.Writer

	mu   sync.Mutex
	text string
}

// newStatusLine falls back to stdout, since the records on stderr are often sent to a file.
func newStatusLine(stderr, stdout io.Writer) *statusLine {
	for _, w := range []io.Writer{stderr, stdout} {
		if terminalWidth(w) > 0 {
			return &statusLine{log: stderr, terminal: w}
		}
	}
	return &statusLine{log: stderr, terminal: io.Discard}
}

const eraseLine = "\r\x1b[K"

func (s *statusLine) set(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = printable.Cut(printable.String(text), max(terminalWidth(s.terminal)-1, 1)) // A line that wraps cannot be erased.
	fmt.Fprint(s.terminal, eraseLine+s.text)
}

func (s *statusLine) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprint(s.terminal, eraseLine)
	defer fmt.Fprint(s.terminal, s.text)
	return s.log.Write(p)
}
