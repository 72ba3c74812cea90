package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// openInput takes - for standard input.
func openInput(cmd *cobra.Command, path string) (name string, in io.ReadCloser, err error) {
	if path == "-" {
		return "stdin", io.NopCloser(cmd.InOrStdin()), nil
	}
	in, err = os.Open(path)
	return path, in, err
}

// terminalWidth is 0 for anything but a terminal.
func terminalWidth(w io.Writer) int {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		width, _, _ := term.GetSize(int(f.Fd()))
		return cmp.Or(width, 80)
	}
	return 0
}

// remark tells the user something beside the output.
func remark(cmd *cobra.Command, text string) {
	_ = printable.Fit(terminalWidth(cmd.ErrOrStderr())).Rows(cmd.ErrOrStderr(), [][]string{{"nodesweep: " + text}})
}

// format is the value of -o.
type format string

func (f *format) register(cmd *cobra.Command) {
	*f = "table"
	cmd.Flags().VarP(f, "output", "o", "table or json")
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(s string) error {
	if s != "table" && s != "json" {
		return errors.New("it is neither table nor json")
	}
	*f = format(s)
	return nil
}

type document interface {
	WriteTable(io.Writer) error
	WriteJSON(io.Writer) error
}

func (f *format) write(out io.Writer, d document) error {
	write, buffered := d.WriteTable, bufio.NewWriter(out)
	if *f == "json" {
		write = d.WriteJSON
	}
	if err := cmp.Or(write(buffered), buffered.Flush()); err != nil {
		return failed(fmt.Errorf("writing the output: %w", err))
	}
	return nil
}
