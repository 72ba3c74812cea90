package main

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// progress keeps a text at the foot of a terminal, if there is one. What is written through it goes to standard error, above that text.
type progress struct {
	stderr, terminal io.Writer

	mu     sync.Mutex
	text   string
	rows   int // that the text takes on the terminal now
	paused bool
}

// newProgress falls back to standard output, since the records on standard error are often sent to a file.
func newProgress(cmd *cobra.Command) *progress {
	p := &progress{stderr: cmd.ErrOrStderr(), terminal: cmd.ErrOrStderr()}
	if terminalWidth(p.stderr) == 0 {
		p.terminal = cmd.OutOrStdout()
	}
	return p
}

func (p *progress) set(text string) {
	p.redraw(func() { p.text = printable.String(text) })
}

func (p *progress) clear() { p.set("") }

// waitingFor is for a long wait, which a log should show too.
func (p *progress) waitingFor(what string) {
	if terminalWidth(p.stderr) > 0 {
		p.set("waiting for " + what)
		return
	}
	fmt.Fprintf(p, "nodesweep: %s waiting for %s\n", time.Now().Format(time.TimeOnly), printable.String(what))
}

// pause leaves the terminal to a command, which may prompt on it.
func (p *progress) pause()  { p.redraw(func() { p.paused = true }) }
func (p *progress) resume() { p.redraw(func() { p.paused = false }) }

func (p *progress) Write(line []byte) (n int, err error) {
	p.redraw(func() { n, err = p.stderr.Write(line) })
	return n, err
}

// redraw shows the whole text, since its end may have a flag to copy.
func (p *progress) redraw(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rows > 0 {
		fmt.Fprintf(p.terminal, "\r\x1b[%dA\x1b[J", p.rows) // up, and erase to the end of the screen
		p.rows = 0
	}
	change()
	if p.paused || p.text == "" {
		return
	}
	if width := terminalWidth(p.terminal); width > 0 {
		fmt.Fprintln(p.terminal, p.text)
		p.rows = (printable.Width(p.text) + width - 1) / width
	}
}
