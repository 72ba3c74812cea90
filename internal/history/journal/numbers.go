package journal

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"

	"github.com/nodesweep/nodesweep/internal/history/record"
)

// numbered writes lines to a ring, each with the next number. It takes all of them, or none.
type numbered struct {
	ring ring
	disk disk
	last *atomic.Int64
}

// skipANumber stands for lines that were dropped.
func skipANumber(int) []byte { return []byte("\n") }

func (n numbered) Write(lines []byte) (int, error) {
	err := n.disk.write(func(dir *os.File) error {
		found, err := n.ring.segments(dir)
		if err != nil {
			return err
		}
		// The file is ahead if another agent has written to it, and behind if it has lost its end.
		last := n.last.Load()
		if len(found) > 0 {
			last = max(last, lastNumberIn(n.ring.path(dir, found[len(found)-1])))
		}
		text, last := numberLines(lines, n.ring.name, last)
		if err := n.disk.append(dir, n.ring, found, text); err != nil {
			return err
		}
		n.last.Store(last)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return len(lines), nil
}

// numberLines gives each JSON object the format's version, its file's name and its number. An empty line only uses up a number.
func numberLines(lines []byte, file string, last int64) ([]byte, int64) {
	text := make([]byte, 0, len(lines)+len(lines)/4)
	for line := range bytes.Lines(lines) {
		last++
		if fields, isObject := bytes.CutSuffix(line[1:], []byte("}\n")); isObject {
			text = fmt.Appendf(text, `{"v":%d,%s,"in":%q,"n":%d}`+"\n", record.Version, fields, file, last)
		}
	}
	return text, last
}

var numberAtTheEnd = regexp.MustCompile(`^,"n":(\d+)}\n`)

// lastNumberIn is 0 if the end of the file shows none. Its last line may be torn.
func lastNumberIn(path string) int64 {
	const longerThanMostLines = 16 << 10
	f, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return 0
	}
	end := make([]byte, min(info.Size(), longerThanMostLines))
	_, _ = f.ReadAt(end, info.Size()-int64(len(end)))
	wholeLines := end[:bytes.LastIndexByte(end, '\n')+1]
	match := numberAtTheEnd.FindSubmatch(wholeLines[max(0, bytes.LastIndex(wholeLines, []byte(`,"n":`))):])
	if match == nil {
		return 0
	}
	number, _ := strconv.ParseInt(string(match[1]), 10, 64)
	return number
}
