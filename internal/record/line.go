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

	"github.com/nodesweep/nodesweep/internal/policy"
)

// Version is the journal's format. A field can be added within one; a reader ignores those that it does not know.
const Version = 1

// The journal's two kinds of line. The log has the second too.
const (
	PodEnded  = "pod ended"
	NodeReady = "node is ready"
)

// NotLogged is the line with which an agent says that its log level leaves the records out.
const NotLogged = "swept pods are not logged"

// maxLine is several times the longest that is written.
const maxLine = 8 << 20

// Line is a line of a journal or of an agent's log.
type Line struct {
	V   int       `json:"v,omitempty"` // in the journal only
	TS  time.Time `json:"ts"`
	Msg string    `json:"msg,omitempty"`
	Record
	Since time.Time `json:"since,omitzero"` // of NodeReady

	// A folded line stands for Count pods like its record. Folded names the newest of them.
	Count  int  `json:"count,omitempty"`
	Folded []ID `json:"folded,omitempty"`
}

// ID is short for a pod's UID, and small enough to be exact as a JSON number.
type ID uint64

// ID names the record's pod.
func (r *Record) ID() ID {
	sum := sha256.Sum256([]byte(r.UID))
	return ID(binary.BigEndian.Uint64(sum[:]) >> 16)
}

// Pods is how many the line stands for: none, unless it has a record.
func (l *Line) Pods() int {
	if l.UID == "" || l.Phase == "" {
		return 0
	}
	return max(1, l.Count)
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
		return l, ErrNotALine
	}
	if err := json.Unmarshal(text[start:], &l); err != nil || l.V > Version {
		// A newer format may give any other field another type.
		if only := new(struct{ V int }); json.Unmarshal(text[start:], only) == nil && only.V > Version {
			return Line{}, ErrNewer
		}
		return Line{}, ErrDamaged
	}
	if console := bytes.Split(text[:start], []byte("\t")); l.Msg == "" && len(console) == 4 {
		l.TS, _ = time.Parse(time.RFC3339, string(console[0]))
		l.Msg = string(console[2])
	}
	if l.Msg == "" || l.TS.IsZero() || l.Node == "" {
		return Line{}, ErrNotALine
	}
	if l.Pods() > 0 && l.Outcome == "" {
		l.complete()
	}
	return l, nil
}

// complete works out what the first release did not log.
func (r *Record) complete() {
	pod := &policy.Pod{Phase: r.Phase, StatusReason: r.StatusReason, StatusMessage: r.StatusMessage}
	for i := range r.Containers {
		if r.Containers[i].Reason == policy.StatusUnknown {
			r.Containers[i].ExitCode = nil
		}
		pod.Containers = append(pod.Containers, r.Containers[i].ending())
	}
	r.Workload, r.Outcome = r.OwnerKind+"/"+r.OwnerName, OutcomeOf(pod)
	r.Seen = seen(policy.Verdict{Cause: r.Cause}, policy.Node{Ready: true}, false)
}

// Scan passes on each line that is not blank, with its text and what is wrong with it. The text is reused.
func Scan(in io.Reader, each func(l Line, text []byte, err error)) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	// A line that is too long is cut into damaged ones, and costs no other.
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		return bufio.ScanLines(data, atEOF || len(data) >= maxLine)
	})
	for lines.Scan() {
		if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 {
			l, err := Parse(text)
			each(l, text, err)
		}
	}
	return lines.Err()
}
