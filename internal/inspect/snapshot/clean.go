package snapshot

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/nodesweep/nodesweep/internal/inspect/saved"
)

// This file takes out of a saved file what is neither JSON nor YAML.

const (
	startOfLog = "==== START logs"
	endOfLog   = "==== END logs"
	utcOffset  = "+00:00"
)

// cleaner leaves out the containers' logs that kubectl cluster-info dump puts between its lists.
// It also mends the times that Python writes, which have a space for the T.
type cleaner struct {
	in         *bufio.Reader
	pythonTime *regexp.Regexp
	cleaned    bytes.Buffer
}

func newCleaner(in *bufio.Reader) *cleaner {
	return &cleaner{
		in:         in,
		pythonTime: regexp.MustCompile(`(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d(\.\d+)?\+00:00)`),
	}
}

func (c *cleaner) Read(p []byte) (int, error) {
	for c.cleaned.Len() == 0 {
		err := c.cleanSome()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return 0, err
		}
	}
	return c.cleaned.Read(p)
}

// cleanSome takes all the buffered lines at once, up to the first that may need work. Most files have none.
func (c *cleaner) cleanSome() error {
	plain, _ := c.in.Peek(c.in.Buffered())
	for _, mark := range []string{startOfLog, utcOffset} {
		plain, _, _ = bytes.Cut(plain, []byte(mark))
	}
	plain = plain[:bytes.LastIndexByte(plain, '\n')+1]
	c.cleaned.Write(plain)
	_, _ = c.in.Discard(len(plain))
	return c.cleanLine()
}

func (c *cleaner) cleanLine() error {
	line, err := c.nextLine()
	if whose, isLog := bytes.CutPrefix(line, []byte(startOfLog)); isLog {
		// A log can hold any other log's marker.
		return c.skipPast(endOfLog + string(bytes.TrimRight(whose, " \r\n")))
	}
	if bytes.Contains(line, []byte(utcOffset)) {
		line = c.pythonTime.ReplaceAll(line, []byte("${1}T${2}"))
	}
	c.cleaned.Write(line)
	return err
}

// nextLine returns a long line in pieces.
func (c *cleaner) nextLine() ([]byte, error) {
	line, err := c.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return line, nil
	}
	return line, err
}

// skipPast reads on to a line that ends with the marker. A log that has no last newline shares that line.
func (c *cleaner) skipPast(marker string) error {
	var tail []byte
	for {
		piece, err := c.nextLine()
		tail = tail[max(0, len(tail)-len(marker)):] // The marker may lie across two pieces.
		tail = append(tail, piece...)
		if bytes.HasSuffix(bytes.TrimSpace(tail), []byte(marker)) {
			return nil
		}
		if errors.Is(err, io.EOF) {
			return errors.New("the dump stops inside a container's log, so the file is truncated")
		}
		if err != nil {
			return err
		}
	}
}

// skipPreamble passes over what kubectl or a shell printed above the data.
func skipPreamble(text *bufio.Reader) error {
	noise := regexp.MustCompile(`^\s*$|^(\x1b\[[\d;]*m)*((?i:warning)\b|[IWE]\d{4} \d\d:|Flag --|#|(\S*[$%>]|PS .*>) *kubectl )`)
	for {
		head, err := text.Peek(4096)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(head) == 0 {
			return errNoData
		}
		line, _, _ := bytes.Cut(head, []byte("\n"))
		if isData := len(bytes.TrimSpace(line)) > 0 && saved.LayoutOf(text) != saved.NotJSON; isData {
			return nil
		}
		if !noise.Match(line) {
			return whyNotYAML(line)
		}
		if _, err := text.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull) {
			return errors.New("it starts with a long line that is neither JSON nor YAML")
		}
	}
}

// whyNotYAML knows the first lines of what people save by mistake.
func whyNotYAML(line []byte) error {
	failure := regexp.MustCompile(`^(Error from server|error:|The connection to the server|Unable to connect|No resources found)`)
	table := regexp.MustCompile(`^(NAMESPACE|NAME)\s+[A-Z]|^pod/\S+\s*$|\s\d+/\d+\s+[A-Z]\w+\s+\d`)
	switch {
	case bytes.IndexByte(line, 0) >= 0:
		return errors.New("this is not text: it may be compressed, or UTF-16 without a byte order mark")
	case failure.Match(line):
		return fmt.Errorf("this is a message from kubectl, not data: %.200q", bytes.TrimSpace(line))
	case table.Match(line):
		return errors.New("this is kubectl's table output, which has no owners or times")
	}
	return nil
}
