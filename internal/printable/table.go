package printable

import (
	"io"
	"iter"
	"slices"
	"strconv"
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
	between := ""
	for _, rows := range blocks {
		widths, before := columnWidths(rows), between
		for row := range rows {
			if _, err := io.WriteString(w, before+f.line(row, widths)+"\n"); err != nil {
				return err
			}
			before, between = "", "\n"
		}
	}
	return nil
}

// Rows is Table for rows that are held already.
func (f Fit) Rows(w io.Writer, blocks ...[][]string) error {
	var seqs []iter.Seq[[]string]
	for _, rows := range blocks {
		seqs = append(seqs, slices.Values(rows))
	}
	return f.Table(w, seqs...)
}

func (f Fit) line(row []string, widths []int) string {
	line := strings.TrimRight(align(row, widths), " ")
	over := Width(line) - int(f)
	last := Width(String(row[len(row)-1]))
	switch {
	case f == 0 || over <= 0:
	case len(row) == 1:
		return wrap(line, int(f))
	case last-over >= minCut:
		return Cut(line, int(f))
	case last > 0: // Too little of it would be left, so it goes underneath.
		return strings.TrimRight(head(line, int(f)+over-last), " ") + "\n" + wrap("      "+String(row[len(row)-1]), int(f))
	}
	return line
}

// wrap keeps the line's indentation. A command, marked by $, stays whole so that it can be copied, and
// so does a long word, unless it is of a script that has no spaces.
func wrap(line string, width int) string {
	rest := strings.TrimLeft(line, " ")
	indent, wrapped := line[:len(line)-len(rest)], ""
	for room, command := width-len(indent), strings.HasPrefix(rest, "$ "); Width(rest) > room && room > minCell && !command; {
		end, fits := strings.LastIndexByte(head(rest, room+1), ' '), head(rest, room)
		if end <= 0 && len(fits) > room {
			end = len(fits)
		} else if end <= 0 {
			if end = strings.IndexByte(rest, ' '); end < 0 {
				break
			}
		}
		wrapped, rest = wrapped+indent+rest[:end]+"\n", strings.TrimLeft(rest[end:], " ")
	}
	return wrapped + indent + rest
}

func columnWidths(rows iter.Seq[[]string]) (widths []int) {
	for row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], min(maxWidth, Width(String(cell))))
		}
	}
	return widths
}

func align(row []string, widths []int) string {
	var line strings.Builder
	for i, cell := range row {
		cell = String(cell)
		line.WriteString(cell)
		if i < len(row)-1 {
			line.WriteString(strings.Repeat(" ", max(0, widths[i]-Width(cell))+gap))
		}
	}
	return line.String()
}

// Count is "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Few names the first of many.
func Few(names []string) string {
	const most = 10
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and " + strconv.Itoa(len(names)-most) + " more"
	}
	return strings.Join(names, ", ")
}

// Widths measures each column, with the gap after it.
func Widths(rows iter.Seq[[]string]) []int {
	widths := columnWidths(func(yield func([]string) bool) {
		for row := range rows {
			if len(row) > 1 && !yield(append(row, "")) {
				return
			}
		}
	})
	for i := range widths {
		widths[i] += gap
	}
	return widths
}
