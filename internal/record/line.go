package record

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// Version is the journal's format. A field can be added within one; a reader ignores those that it does not know.
const Version = 3

// PodEnded is the message of a pod's record.
const PodEnded = "pod ended"

// maxLine is several times the longest that is written.
const maxLine = 8 << 20

// Line is one fact, in a journal or an agent's log: a pod's Record, or a Change with only the Record's Node and BootID.
type Line struct {
	V   int       `json:"v,omitempty"` // in the journal only
	TS  time.Time `json:"ts"`
	Msg string    `json:"msg,omitempty"`
	Record
	Change
	Fold
}

// ID is short for a pod's UID, and small enough to be exact as a JSON number.
type ID uint64

// IDOf names a pod.
func IDOf(uid string) ID {
	sum := sha256.Sum256([]byte(uid))
	return ID(binary.BigEndian.Uint64(sum[:]) >> 16)
}

// Pods is how many the line stands for: none, unless it has a record.
func (l *Line) Pods() int {
	if l.UID == "" || l.Phase == "" {
		return 0
	}
	return max(1, l.Count)
}

// Encode makes the journal's line, which is safe to print.
func (l *Line) Encode() []byte {
	l.V = Version
	if l.Pods() > 0 {
		return Encode(l)
	}
	return Encode(struct {
		V      int       `json:"v"`
		TS     time.Time `json:"ts"`
		Msg    string    `json:"msg"`
		Node   string    `json:"node"`
		BootID string    `json:"bootID"`
		Change
	}{l.V, l.TS, l.Msg, l.Node, l.BootID, l.Change})
}

// Encode is a value as a journal has it, with a newline.
func Encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(printable.JSON(&text))
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Only a time past the year 9999 could fail.
	return text.Bytes()
}

// What can be wrong with one line.
var (
	ErrNotALine = errors.New("not a line of nodesweep's")
	ErrDamaged  = errors.New("a damaged line")
	ErrNewer    = errors.New("a line in a newer format; read it with the nodesweep that wrote it, or a later one")
)

// Parse reads one line, past whatever kubectl or a container runtime put before it.
func Parse(text []byte) (l Line, err error) {
	start := bytes.IndexByte(text, '{')
	if start < 0 {
		return Line{}, ErrNotALine
	}
	prefix := text[:start]
	object := text[start:]
	err = json.Unmarshal(object, &l)
	if err != nil || l.V > Version {
		return Line{}, whyUnreadable(object)
	}
	if l.Msg == "" {
		l.readConsolePrefix(prefix)
	}
	if !l.isFact() {
		return Line{}, ErrNotALine
	}
	if l.Pods() > 0 && l.Outcome == "" {
		return Line{}, ErrDamaged
	}
	l.upgrade()
	return l, nil
}

// whyUnreadable reads the version alone, since a newer format may give any other field another type.
func whyUnreadable(object []byte) error {
	var only struct{ V int }
	err := json.Unmarshal(object, &only)
	if err == nil && only.V > Version {
		return ErrNewer
	}
	return ErrDamaged
}

// readConsolePrefix is for the log's console format, where the time, the level and the message come
// before the JSON, each followed by a tab.
func (l *Line) readConsolePrefix(prefix []byte) {
	fields := bytes.Split(prefix, []byte("\t"))
	if len(fields) != 4 {
		return
	}
	l.TS, _ = time.Parse(time.RFC3339, string(fields[0]))
	l.Msg = string(fields[2])
}

// isFact is true if the line says what happened, when, and on which node.
func (l *Line) isFact() bool {
	saysWhat := l.Msg != "" || l.Pods() > 0
	return saysWhat && !l.TS.IsZero() && l.Node != ""
}

// Scan passes on each line that is not blank, with its text and what is wrong with it. The text is reused.
func Scan(in io.Reader, each func(l Line, text []byte, err error)) error {
	return ScanText(in, func(text []byte) {
		l, err := Parse(text)
		each(l, text, err)
	})
}

// ScanText is Scan for those who parse only some lines.
func ScanText(in io.Reader, each func(text []byte)) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	// A line that is too long is cut into damaged ones, and costs no other.
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		return bufio.ScanLines(data, atEOF || len(data) >= maxLine)
	})
	for lines.Scan() {
		if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 {
			each(text)
		}
	}
	return lines.Err()
}
