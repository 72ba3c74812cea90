package main

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// progress says what follow waits for. On a terminal each text replaces the last, and elsewhere it is a line with the time.
type progress struct {
	out io.Writer

	mu     sync.Mutex
	text   string
	rows   int // that the text takes on the terminal now
	paused bool
}

func newProgress(out io.Writer) *progress { return &progress{out: out} }

func (p *progress) waitingFor(what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.text = printable.String("waiting for " + what)
	if terminalWidth(p.out) == 0 {
		fmt.Fprintf(p.out, "nodesweep: %s %s\n", time.Now().Format(time.TimeOnly), p.text)
		return
	}
	p.draw()
}

// pause leaves a terminal to a command, which may prompt on it.
func (p *progress) pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused = true
	p.erase()
}

func (p *progress) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused = false
	p.draw()
}

func (p *progress) clear() { p.pause() }

// draw shows the whole text, since its end has the flag to copy.
func (p *progress) draw() {
	width := terminalWidth(p.out)
	if p.paused || width == 0 || p.text == "" {
		return
	}
	p.erase()
	fmt.Fprintln(p.out, p.text)
	p.rows = (printable.Width(p.text) + width - 1) / width
}

func (p *progress) erase() {
	if p.rows > 0 {
		fmt.Fprintf(p.out, "\r\x1b[%dA\x1b[J", p.rows) // up, and erase to the end of the screen
		p.rows = 0
	}
}
