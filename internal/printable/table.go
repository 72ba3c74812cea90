package printable

import (
	"io"
	"iter"
	"slices"
	"strings"
)

// maxWidth keeps one absurd name from padding every other row.
const maxWidth = 120

// minCell is the least room that text is wrapped in.
const minCell = 16

// minCut is the least that a cut leaves of a last cell, which is often the reason that the reader came for.
const minCut = 56

// gap is the spaces between columns.
const gap = 3

// Table aligns each block of rows as kubectl does, with a blank line between blocks. A row of one
// cell is a remark, and sets no width. It walks the rows twice so as to hold none, where
// text/tabwriter would hold them all.
func Table(w io.Writer, blocks ...iter.Seq[[]string]) error { return Fit(0).Table(w, blocks...) }

// Fit is a terminal's width, or 0 for output that is not cut or wrapped.
type Fit int

// Table also cuts a row's last cell at the edge or moves it underneath, and wraps remarks between words.
func (f Fit) Table(w io.Writer, blocks ...iter.Seq[[]string]) error {
	out := f.NewWriter(w)
	for _, rows := range blocks {
		out.block(rows)
	}
	return out.Err
}

// Rows is Table for rows that are held already.
func (f Fit) Rows(w io.Writer, blocks ...[][]string) error {
	out := f.NewWriter(w)
	out.Rows(blocks...)
	return out.Err
}

// Writer takes a table's blocks a few at a time.
type Writer struct {
	fit      Fit
	out      io.Writer
	wroteAny bool
	// Err is the first. Nothing is written after it.
	Err error
}

// NewWriter writes nothing yet.
func (f Fit) NewWriter(out io.Writer) *Writer { return &Writer{fit: f, out: out} }

// Rows passes over a block that is empty.
func (w *Writer) Rows(blocks ...[][]string) {
	for _, rows := range blocks {
		w.block(slices.Values(rows))
	}
}

func (w *Writer) block(rows iter.Seq[[]string]) {
	widths := columnWidths(rows)
	needsBlankLine := w.wroteAny
	for row := range rows {
		if w.Err != nil {
			return
		}
		text := w.fit.line(row, widths) + "\n"
		if needsBlankLine {
			text = "\n" + text
			needsBlankLine = false
		}
		_, w.Err = io.WriteString(w.out, text)
		w.wroteAny = true
	}
}

func (f Fit) line(row []string, widths []int) string {
	line := strings.TrimRight(align(row, widths), " ")
	edge := int(f)
	if edge == 0 || Width(line) <= edge {
		return line
	}
	if len(row) == 1 {
		return wrap(line, edge)
	}
	lastCell := String(row[len(row)-1])
	lastStart := Width(line) - Width(lastCell)
	if edge-lastStart >= minCut {
		return Cut(line, edge)
	}
	if Width(lastCell) == 0 {
		return line
	}
	// Too little of the last cell would be left, so it goes underneath.
	otherCells := strings.TrimRight(head(line, lastStart), " ")
	return otherCells + "\n" + wrap("      "+lastCell, edge)
}

// Prompt marks a line as a command, which is never wrapped, so that it can be copied.
const Prompt = "$ "

// wrap keeps the line's indentation.
func wrap(line string, width int) string {
	rest := strings.TrimLeft(line, " ")
	indent := line[:len(line)-len(rest)]
	room := width - len(indent)
	isCommand := strings.HasPrefix(rest, Prompt)
	if isCommand || room <= minCell {
		return line
	}
	wrapped := ""
	for Width(rest) > room {
		end := lineBreak(rest, room)
		if end < 0 {
			break
		}
		wrapped += indent + rest[:end] + "\n"
		rest = strings.TrimLeft(rest[end:], " ")
	}
	return wrapped + indent + rest
}

// lineBreak is where the first line of the text ends, or -1 if it cannot be broken. A long word
// stays whole so that it can be copied, unless it is of a script that has no spaces.
func lineBreak(text string, room int) int {
	lastSpace := strings.LastIndexByte(head(text, room+1), ' ')
	if lastSpace > 0 {
		return lastSpace
	}
	fits := head(text, room)
	beyondASCII := len(fits) > room // Only then are there more bytes than columns.
	if beyondASCII {
		return len(fits)
	}
	return strings.IndexByte(text, ' ')
}

// columnWidths leaves out each row's last cell, which is never padded.
func columnWidths(rows iter.Seq[[]string]) []int {
	var widths []int
	for row := range rows {
		widths = widen(widths, row[:len(row)-1])
	}
	return widths
}

// widen makes each column wide enough for its cell.
func widen(widths []int, cells []string) []int {
	for i, cell := range cells {
		if i == len(widths) {
			widths = append(widths, 0)
		}
		needed := min(maxWidth, Width(String(cell)))
		widths[i] = max(widths[i], needed)
	}
	return widths
}

func align(row []string, widths []int) string {
	var line strings.Builder
	for i, cell := range row {
		cell = String(cell)
		line.WriteString(cell)
		if i < len(row)-1 {
			padding := max(0, widths[i]-Width(cell))
			line.WriteString(strings.Repeat(" ", padding+gap))
		}
	}
	return line.String()
}

// Unfolded is how many of some like rows a table shows. It gives the rest as a count.
func Unfolded(alike int) int {
	const foldAbove, foldTo = 10, 3
	if alike <= foldAbove {
		return alike
	}
	return foldTo
}

// Widths measures each column, with the gap after it.
func Widths(rows iter.Seq[[]string]) []int {
	var widths []int
	for row := range rows {
		if len(row) > 1 { // A remark sets no width.
			widths = widen(widths, row)
		}
	}
	for i := range widths {
		widths[i] += gap
	}
	return widths
}
