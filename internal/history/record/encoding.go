package record

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/nodesweep/nodesweep/internal/decode"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// maxLine is several times the longest that is written.
const maxLine = 8 << 20

// Encode is a value as a journal has it, with a newline. It is safe to print.
func Encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(printable.JSON(&text))
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Only a time outside the years 0 to 9999 could fail, and Time gives none.
	return text.Bytes()
}

// Fields is a record as the log has it: a JSON object without the time and the message, which each of the log's lines begins with.
func Fields(l Line) []byte {
	const firstKey = `"node":`
	_, rest, _ := bytes.Cut(bytes.TrimSpace(Encode(l)), []byte(firstKey))
	return append([]byte("{"+firstKey), rest...)
}

// What can be wrong with one line.
var (
	ErrNotALine = errors.New("not a line of nodesweep's")
	ErrDamaged  = errors.New("a damaged line")
	ErrNewer    = errors.New("a line in a newer format; read it with the nodesweep that wrote it, or a later one")
)

// Parse reads one line, past whatever kubectl or a container runtime put before it.
func Parse(text []byte) (Line, error) {
	start := bytes.IndexByte(text, '{')
	if start < 0 {
		return nil, ErrNotALine
	}
	prefix := readConsolePrefix(text[:start])
	object := text[start:]
	l, err := decodeLine(object, prefix)
	if err != nil || l.Head().V > Version {
		return nil, whyUnreadable(object)
	}
	pod, isPod := l.(*Pod)
	isPod = isPod && pod.UID != ""
	saysWhat := l.Head().Msg != "" || isPod
	switch {
	case !saysWhat || l.Head().TS.IsZero() || l.Head().Node == "":
		return nil, ErrNotALine
	case isPod && pod.Outcome == "":
		return nil, ErrDamaged
	case isPod:
		pod.upgrade()
	}
	return l, nil
}

// decodeLine tells pods and spans by their keys. They are nearly all of a journal, and so are decoded only once.
func decodeLine(object []byte, header Header) (Line, error) {
	into := func(l Line) (Line, error) { return l, decode.JSON(object, l) }
	switch {
	case bytes.Contains(object, []byte(`"phase":`)):
		return into(&Pod{Header: header})
	case bytes.Contains(object, []byte(`"span":`)):
		return into(&Span{Header: header})
	}
	if _, err := into(&header); err != nil {
		return nil, err
	}
	switch header.Msg {
	case NodeReady, NodeNotReady, NodeCordoned, NodeUncordoned:
		return into(&NodeChange{Header: header})
	case SweptPod, NotDeleted, NoAnswer:
		return into(&Delete{Header: header})
	case NodeBooted:
		return decodeReboot(object, header)
	case NodeAlive:
		return decodeHeartbeat(object, header)
	}
	return &header, nil
}

func decodeReboot(object []byte, header Header) (Line, error) {
	r := &Reboot{Header: header}
	if err := decode.JSON(object, r); err != nil || r.Kind != "" {
		return r, err
	}
	return r, r.upgrade(object)
}

func decodeHeartbeat(object []byte, header Header) (Line, error) {
	h := &Heartbeat{Header: header}
	if header.V < Version {
		return h, h.upgrade(object)
	}
	return h, decode.JSON(object, h)
}

// whyUnreadable reads the version alone, since a newer format may give any other field another type.
func whyUnreadable(object []byte) error {
	var only struct{ V int }
	err := decode.JSON(object, &only)
	if err == nil && only.V > Version {
		return ErrNewer
	}
	return ErrDamaged
}

// readConsolePrefix is for the log's console format, where the time, the level and the message come
// before the JSON, each followed by a tab.
func readConsolePrefix(prefix []byte) Header {
	fields := bytes.Split(prefix, []byte("\t"))
	if len(fields) != 4 {
		return Header{}
	}
	at, _ := time.Parse(time.RFC3339, string(fields[0]))
	return Header{TS: at, Msg: string(fields[2])}
}

// ScanText passes on each line that is not blank. The text is reused.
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
