package report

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

// A tar archive has tarMagic after its first file's name and attributes.
const tarMagic, tarMagicAt = "ustar", 257

// Files reads saved journals and logs. A file that holds none is an error, unless it came with a folder or an archive.
type Files struct {
	Into  *Sources
	lines int
}

// ReadPath takes a file, or every file under a folder.
func (f *Files) ReadPath(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return f.readFile(path, 0)
	}
	// The slash follows a link to a folder.
	return filepath.WalkDir(path+"/", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := os.Stat(name)
		if err != nil || !info.Mode().IsRegular() {
			return err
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
	head, _ := in.Peek(tarMagicAt + len(tarMagic))
	switch {
	case depth > maxNesting:
		return fmt.Errorf("%s: archives are nested too deeply; unpack it", name)
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return f.readGzip(name, in, depth)
	case len(head) > tarMagicAt && string(head[tarMagicAt:]) == tarMagic:
		return f.readTar(name, in, depth)
	}
	return f.readText(name, in, depth == 0)
}

func (f *Files) readGzip(name string, in io.Reader, depth int) error {
	text, err := gzip.NewReader(in)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return f.read(name, text, depth+1)
}

func (f *Files) readTar(name string, in io.Reader, depth int) error {
	archive := tar.NewReader(in)
	for {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if entry.Typeflag != tar.TypeReg {
			continue
		}
		if err := f.read(name+":"+entry.Name, archive, depth+1); err != nil {
			return err
		}
	}
}

// readText takes whether the user named this very file.
func (f *Files) readText(name string, in io.Reader, named bool) error {
	read, err := f.Into.parse(in)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	f.lines += read.lines
	f.Into.noteTorn(name, read)

	unparsed := read.others + read.damaged
	ofAnotherKind := read.lines == 0 && read.newer == 0 && unparsed > 0
	switch {
	case ofAnotherKind && named:
		return fmt.Errorf("%s: %w; %s did not parse. Give a journal or a log as it was written, or the output of history -o json", name, errNoRecords, printable.Count(unparsed, "line"))
	case read.problem() != nil:
		f.Into.failed(name, read.problem())
	case ofAnotherKind:
		f.Into.note("%s was left out: %v", name, errNoRecords)
	}
	return nil
}

// Finish is an error if there was nothing to read in any.
func (f *Files) Finish() error {
	if f.lines == 0 && len(f.Into.notRead) == 0 {
		return errNoRecords
	}
	return nil
}
