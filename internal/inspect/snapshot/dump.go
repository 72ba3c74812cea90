package snapshot

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

const startOfLog = "==== START logs"

// logFilter blanks the containers' logs that kubectl cluster-info dump puts between its lists. The lines
// keep their numbers.
type logFilter struct {
	in      *bufio.Reader
	rest    []byte
	midLine bool
	end     []byte // of the log that is being passed over. A log can hold any other marker.
	tail    []byte // of its present line
}

func withoutLogs(in io.Reader) io.Reader { return &logFilter{in: bufio.NewReaderSize(in, 64<<10)} }

func (f *logFilter) Read(p []byte) (n int, err error) {
	for n < len(p) && (err == nil || len(f.rest) > 0) {
		if len(f.rest) == 0 {
			f.rest, err = f.next()
		}
		copied := copy(p[n:], f.rest)
		n, f.rest = n+copied, f.rest[copied:]
	}
	if len(f.rest) > 0 {
		return n, nil // The error comes again.
	}
	return n, err
}

func (f *logFilter) next() ([]byte, error) {
	line, err := f.in.ReadSlice('\n')
	first := !f.midLine
	if f.midLine = errors.Is(err, bufio.ErrBufferFull); f.midLine {
		err = nil
	}
	switch {
	case f.end != nil:
		// A log that does not end in a newline has the marker at the end of its last line.
		f.tail = append(f.tail[max(0, len(f.tail)-len(f.end)):], line...)
		if bytes.HasSuffix(bytes.TrimSpace(f.tail), f.end) {
			f.end = nil
		}
	case first && bytes.HasPrefix(line, []byte(startOfLog)):
		f.end = append([]byte("==== END logs"), bytes.TrimSpace(line)[len(startOfLog):]...)
	default:
		return line, err
	}
	if f.end != nil && errors.Is(err, io.EOF) {
		return nil, errors.New("the dump stops inside a container's log, so the file is truncated")
	}
	return line[len(bytes.TrimSuffix(line, []byte("\n"))):], err
}
