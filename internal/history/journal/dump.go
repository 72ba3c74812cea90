package journal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// A dump has these as its first line and its last, since exec can be cut short and still report success.
const (
	DumpBegins = `{"msg":"dump begins"}`
	DumpEnds   = `{"msg":"dump ends"}`
)

// Dump writes all of the records in a directory.
func Dump(dir string, out io.Writer) error {
	// The heartbeats are read first, so that they speak of no line which the rest lacks.
	head := []byte(DumpBegins + "\n")
	for _, name := range []string{record.Format3Running, record.Format3Alive, heartbeatName} {
		if text, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
			head = append(append(head, bytes.TrimSpace(text)...), '\n')
		}
	}
	return read(dir, func(lines io.Reader) error {
		_, err := io.Copy(out, io.MultiReader(bytes.NewReader(head), lines, strings.NewReader(DumpEnds+"\n")))
		return err
	})
}

// read passes on the rings' files as they stood at one moment, and holds up no writer meanwhile.
func read(path string, do func(io.Reader) error) error {
	dir, err := lock(path, syscall.LOCK_SH)
	if err != nil {
		return err
	}
	defer dir.Close()
	paths, err := pathsOf(dir)
	if err != nil {
		return err
	}

	var parts []io.Reader
	for _, path := range paths {
		f, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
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

func pathsOf(dir *os.File) (paths []string, _ error) {
	for _, r := range rings() {
		segments, err := r.segments(dir)
		if err != nil {
			return nil, err
		}
		for _, s := range segments {
			paths = append(paths, r.path(dir, s))
		}
		if r.name == record.FloodsFile {
			paths = append(paths, filepath.Join(dir.Name(), record.Format1Floods))
		}
	}
	return paths, nil
}
