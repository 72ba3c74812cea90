package printable

import (
	"io"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxWidth keeps one absurd name from padding every other row.
const maxWidth = 120

// Table aligns each block of rows as kubectl does, with a blank line between blocks. A row of one
// cell is a remark, and sets no width. It walks the rows twice so as to hold none, where
// text/tabwriter would hold them all.
func Table(w io.Writer, blocks ...iter.Seq[[]string]) error {
	gap := ""
	for _, rows := range blocks {
		widths, before := columnWidths(rows), gap
		for row := range rows {
			if _, err := io.WriteString(w, before+align(row, widths)+"\n"); err != nil {
				return err
			}
			before, gap = "", "\n"
		}
	}
	return nil
}

func columnWidths(rows iter.Seq[[]string]) (widths []int) {
	for row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], min(maxWidth, utf8.RuneCountInString(String(cell))))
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
			line.WriteString(strings.Repeat(" ", max(0, widths[i]-utf8.RuneCountInString(cell))+3))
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
