package journal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// floodName is format 1's file of the pods that never started. It is read, and never written.
const floodName = "never-started.jsonl"

// A dump has these as its first line and its last, since exec can be cut short and still report success.
const (
	DumpBegins = `{"msg":"dump begins"}`
	DumpEnds   = `{"msg":"dump ends"}`
)

// Dump writes all of the journal in a directory.
func Dump(dir string, out io.Writer) error {
	return read(dir, func(journal io.Reader) error {
		_, err := io.Copy(out, io.MultiReader(strings.NewReader(DumpBegins+"\n"), journal, strings.NewReader(DumpEnds+"\n")))
		return err
	})
}

// read passes on the files as they stood at one moment, and holds up no writer meanwhile.
func read(path string, do func(io.Reader) error) error {
	dir, err := lock(path, syscall.LOCK_SH)
	if err != nil {
		return err
	}
	defer dir.Close()
	var paths []string
	for _, r := range []ring{reboots(), others(), floods()} {
		found, err := r.segments(dir)
		if err != nil {
			return err
		}
		for _, s := range found {
			paths = append(paths, r.path(dir, s))
		}
	}
	var parts []io.Reader
	for _, name := range append(paths, filepath.Join(path, floodName)) {
		f, err := os.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		parts = append(parts, io.LimitReader(f, info.Size()), strings.NewReader("\n")) // The newline ends a torn last line.
	}
	if err := dir.Close(); err != nil {
		return err
	}
	return do(io.MultiReader(parts...))
}
