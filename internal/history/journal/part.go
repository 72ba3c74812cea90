package journal

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
)

// margin is how much earlier than its window a part begins. A line can be written that long before the time that it speaks of.
const margin = notes.FlapTime

// Part is what a dump holds. Its zero value is everything.
// The files are read from their ends, so that a part costs what it holds, and not what the journal does.
type Part struct {
	// RebootsSince asks for the reboots and the pods from then on, and LastReboot for the last reboot alone.
	RebootsSince time.Time
	LastReboot   bool
	// SpansSince asks for each span that was open then or later, and for the line of each boot since, which says by when they had ended.
	SpansSince time.Time
}

// Flags ask `journal dump` for the part.
func (p Part) Flags() (flags []string) {
	if !p.RebootsSince.IsZero() {
		flags = append(flags, "--reboots-since="+p.RebootsSince.UTC().Format(time.RFC3339))
	}
	if p.LastReboot {
		flags = append(flags, "--last-reboot")
	}
	if !p.SpansSince.IsZero() {
		flags = append(flags, "--spans-since="+p.SpansSince.UTC().Format(time.RFC3339))
	}
	return flags
}

func (p Part) has(file string) bool {
	switch {
	case p == Part{}:
		return true
	case file == record.SpansFile:
		return !p.SpansSince.IsZero()
	}
	return !p.RebootsSince.IsZero() || p.LastReboot
}

func (p Part) copy(files *openFiles, out io.Writer) error {
	if p == (Part{}) {
		var err error
		for _, r := range rings() {
			err = cmp.Or(err, copyLines(files.byRing[r.name], out, everyLine))
		}
		return err
	}
	if p.has(record.RebootsFile) {
		if err := p.copyReboots(files, out); err != nil {
			return err
		}
	}
	if !p.has(record.SpansFile) {
		return nil
	}
	isTooOld := func(line []byte) bool { return isBefore(line, p.SpansSince.Add(-margin)) }
	if err := copyEnd(files.byRing[record.RebootsFile], out, ofBoots, isTooOld); err != nil {
		return err
	}
	// A span that is open has been written since the last time that all of them were.
	hasEveryOpenSpan := false
	return copyEnd(files.byRing[record.SpansFile], out, everyLine, func(line []byte) bool {
		hasEveryOpenSpan = hasEveryOpenSpan || says(line, record.OpenSpansFollow)
		return hasEveryOpenSpan && isTooOld(line)
	})
}

// copyReboots begins at the boot that the first of them ended.
func (p Part) copyReboots(files *openFiles, out io.Writer) error {
	var begins time.Time
	var lastBoot string
	err := copyEnd(files.byRing[record.RebootsFile], out, everyLine, func(line []byte) bool {
		if !says(line, record.NodeBooted) || isRevised(line) {
			return false
		}
		booted, err := record.Parse(line)
		if err != nil {
			return false
		}
		h := booted.Head()
		lastBoot = cmp.Or(lastBoot, h.BootID)
		if h.TS.Before(p.RebootsSince.Add(-margin)) || (p.LastReboot && h.BootID != lastBoot) {
			begins = h.TS
		}
		return !begins.IsZero()
	})

	isTooOld := func(line []byte) bool { return isBefore(line, begins) }
	return cmp.Or(err,
		copyEnd(files.byRing[record.OthersFile], out, p.ofOthers, isTooOld),
		copyEnd(files.byRing[record.FloodsFile], out, everyLine, isTooOld))
}

// ofOthers leaves out what ended between reboots before the window, unless it is a revision. Of a delete it keeps only a short line.
func (p Part) ofOthers(line []byte) []byte {
	isAnAnswer := says(line, record.SweptPod) || says(line, record.NotDeleted) || says(line, record.NoAnswer)
	isInTheWindow := !p.LastReboot && !isBefore(line, p.RebootsSince)
	switch {
	case says(line, record.DeletingPod):
		return shortened(line)
	case isAnAnswer || isRevised(line) || isInTheWindow:
		return line
	}
	return nil
}

var lineNumber = regexp.MustCompile(`,"n":\d+}$`)

// ofBoots takes the number off each, since the lines between them are left out and not lost.
func ofBoots(line []byte) []byte {
	if !says(line, record.NodeBooted) {
		return nil
	}
	return lineNumber.ReplaceAll(line, []byte("}"))
}

// shortened leaves a damaged line as it is, for the reader to name.
func shortened(deleting []byte) []byte {
	l, _ := record.Parse(deleting)
	if d := record.DeleteIn(l); d != nil {
		return bytes.TrimSpace(record.Encode(d))
	}
	return deleting
}

// pick returns what to copy of a line, or nil for nothing.
type pick func(line []byte) []byte

// These look at a line's bytes, which is many times quicker than decoding it. Inside a JSON string, a quote is escaped.

func everyLine(line []byte) []byte { return line }

func says(line []byte, msg string) bool {
	return bytes.Contains(headOf(line), []byte(`"msg":"`+msg+`"`))
}

func isRevised(line []byte) bool { return bytes.Contains(line, []byte(`"revised":true`)) }

// isBefore is false of a line that has no time.
func isBefore(line []byte, at time.Time) bool {
	_, rest, _ := bytes.Cut(headOf(line), []byte(`"ts":"`))
	text, _, _ := bytes.Cut(rest, []byte(`"`))
	written, err := time.Parse(time.RFC3339, string(text))
	return err == nil && written.Before(at)
}

// headOf has a line's version, time and message.
func headOf(line []byte) []byte { return line[:min(len(line), 100)] }

// copyEnd begins at the last line that isFirst accepts, or else at the start. It asks that of each line, from the last backwards.
func copyEnd(files []*io.SectionReader, out io.Writer, wanted pick, isFirst func(line []byte) bool) error {
	for i, f := range slices.Backward(files) {
		text := make([]byte, f.Size())
		if _, err := io.ReadFull(io.NewSectionReader(f, 0, f.Size()), text); err != nil {
			return err
		}
		for end := len(text); end > 0; {
			start := bytes.LastIndexByte(text[:end-1], '\n') + 1
			if isFirst(text[start:end]) {
				rest := io.NewSectionReader(f, int64(start), f.Size()-int64(start))
				return copyLines(append([]*io.SectionReader{rest}, files[i+1:]...), out, wanted)
			}
			end = start
		}
	}
	return copyLines(files, out, wanted)
}

// copyLines ends a torn last line, so that it does not take the next file's first with it.
func copyLines(files []*io.SectionReader, out io.Writer, wanted pick) (err error) {
	for _, f := range files {
		unread := record.ScanText(f, func(line []byte) {
			line = wanted(line)
			if err == nil && line != nil {
				_, err = fmt.Fprintf(out, "%s\n", line)
			}
		})
		err = cmp.Or(err, unread)
	}
	return err
}
