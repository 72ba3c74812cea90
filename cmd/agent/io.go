package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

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
	f, isFile := w.(*os.File)
	if !isFile || !term.IsTerminal(int(f.Fd())) {
		return 0
	}
	width, _, _ := term.GetSize(int(f.Fd()))
	return cmp.Or(width, 80)
}

// remark tells the user something beside the output.
func remark(cmd *cobra.Command, text string) {
	_ = printable.Fit(terminalWidth(cmd.ErrOrStderr())).Rows(cmd.ErrOrStderr(), [][]string{{"nodesweep: " + text}})
}

// format is the value of -o.
type format struct {
	name    string
	allowed []string
}

// register allows table, json and yaml, and any more.
func (f *format) register(cmd *cobra.Command, more ...string) {
	f.name = "table"
	f.allowed = append([]string{"table", "json", "yaml"}, more...)
	cmd.Flags().VarP(f, "output", "o", "one of "+strings.Join(f.allowed, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "format" }

func (f *format) Set(s string) error {
	if !slices.Contains(f.allowed, s) {
		return errors.New("it is none of " + strings.Join(f.allowed, ", "))
	}
	f.name = s
	return nil
}

func (f *format) isForAProgram() bool { return f.name == "json" || f.name == "yaml" }

type document interface {
	WriteTable(io.Writer) error
	WriteJSON(io.Writer) error
}

func (f *format) write(out io.Writer, d document) error {
	switch f.name {
	case "json":
		return buffered(out, d.WriteJSON)
	case "yaml":
		return buffered(out, asYAML(d.WriteJSON))
	}
	return buffered(out, d.WriteTable)
}

func buffered(out io.Writer, write func(io.Writer) error) error {
	buffer := bufio.NewWriter(out)
	if err := cmp.Or(write(buffer), buffer.Flush()); err != nil {
		return failed(fmt.Errorf("writing the output: %w", err))
	}
	return nil
}
