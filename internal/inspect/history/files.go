package history

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// maxNesting lets a tar.gz hold gzipped files, and ends an archive that holds itself.
const maxNesting = 4

// Files reads saved journals and logs. A file that holds none is an error, unless it came with a folder or an archive.
type Files struct {
	*History
	lines int
}

// ReadPath takes a file, or every file under a folder.
func (f *Files) ReadPath(path string) error {
	// The slash follows a link to a folder.
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return f.readFile(path, 0)
	}
	return filepath.WalkDir(path+"/", func(name string, _ fs.DirEntry, err error) error {
		if info, statErr := os.Stat(name); err != nil || statErr != nil || !info.Mode().IsRegular() {
			return errors.Join(err, statErr)
		}
		return f.readFile(name, 1)
	})
}

func (f *Files) readFile(path string, depth int) error {
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	return f.read(path, in, depth)
}

// Read takes one file's content: text, gzip or tar.
func (f *Files) Read(name string, in io.Reader) error { return f.read(name, in, 0) }

func (f *Files) read(name string, raw io.Reader, depth int) error {
	in := bufio.NewReader(raw)
	head, _ := in.Peek(262)
	switch {
	case depth > maxNesting:
		return fmt.Errorf("%s: archives are nested too deeply; unpack it", name)
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		text, err := gzip.NewReader(in)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return f.read(name, text, depth+1)
	case len(head) == 262 && bytes.HasSuffix(head, []byte("ustar")):
		for archive := tar.NewReader(in); ; {
			switch entry, err := archive.Next(); {
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
				return fmt.Errorf("%s: %w", name, err)
			case entry.Typeflag == tar.TypeReg:
				if err := f.read(name+":"+entry.Name, archive, depth+1); err != nil {
					return err
				}
			}
		}
	}

	s, err := f.readText(in)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	f.lines += s.lines
	switch problem := s.problem(); {
	case s.lines == 0 && s.others+s.damaged > 0 && s.newer == 0 && depth == 0:
		return fmt.Errorf("%s: %w; %s did not parse, so give the file as it was written", name, errNoRecords, printable.Count(s.others+s.damaged, "line"))
	case problem != nil:
		f.Failed(name, problem)
	case s.lines == 0 && s.others > 0:
		f.note("%s was left out: %v", name, errNoRecords)
	}
	f.accept(name, s)
	return nil
}

// Finish is an error if there was nothing to read in any.
func (f *Files) Finish() error {
	if f.lines == 0 && f.Complete() {
		return errNoRecords
	}
	return nil
}
