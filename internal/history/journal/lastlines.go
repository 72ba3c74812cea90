package journal

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	maxLines = 50
	// tailSize holds the last lines with their prefixes, and several of the 16 KiB parts of a long one.
	tailSize = 64 << 10
	// maxHole is more than the kubelet lets a log file grow to.
	maxHole = 32 << 20
)

// tail reads the end of a run's log, from the start of a line if it can.
func tail(files runLogs) (text []byte, _ error) {
	for _, f := range files {
		info, err := f.Stat()
		if err != nil {
			return text, err
		}
		if !info.Mode().IsRegular() {
			return text, fmt.Errorf("%s is not a regular file", f.Name())
		}
		part, start := readEnd(f, info.Size(), tailSize-len(text))
		text = append(part, text...)
		if start > 0 { // The file has more than was read, so the text may begin within a line.
			return fromSecondLine(text), nil
		}
	}
	return text, nil
}

// readEnd returns at most some bytes from the end of a file, and where in the file they start.
// A power cut can leave a file longer than what reached the disk. The rest reads as NULs, and is passed over.
func readEnd(f *os.File, size int64, most int) (part []byte, start int64) {
	buffer := make([]byte, min(size, int64(most)))
	end := size
	for {
		start = max(0, end-int64(len(buffer)))
		n, _ := f.ReadAt(buffer[:end-start], start)
		part = bytes.TrimRight(buffer[:n], "\x00")
		end = start + int64(len(part))
		foundHole := len(part) < n
		if !foundHole || size-end > maxHole {
			return part, start
		}
	}
}

// fromSecondLine drops the first line, unless it is the only one.
func fromSecondLine(text []byte) []byte {
	_, rest, _ := bytes.Cut(text, []byte("\n"))
	if len(rest) == 0 {
		return text
	}
	return rest
}

// criEntry is a line of a log file: "TIME STREAM TAG TEXT". The tag P marks a part of a longer line, and F its end.
type criEntry struct {
	stream  string
	text    string
	partial bool
}

func parseCRIEntry(line string) (_ criEntry, ok bool) {
	fields := strings.SplitN(line, " ", 4)
	if len(fields) < 3 {
		return criEntry{}, false
	}
	entry := criEntry{stream: fields[1], partial: strings.HasPrefix(fields[2], "P")}
	if entry.stream != "stdout" && entry.stream != "stderr" {
		return criEntry{}, false
	}
	if len(fields) == 4 {
		entry.text = fields[3]
	}
	return entry, true
}

// parseCRI returns the lines as the container wrote them, with their parts joined. A line in any other format is taken as it is.
func parseCRI(text []byte) []string {
	var lines []string
	unfinished := map[string]int{} // by stream, the line that lacks its end
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSuffix(line, "\n")
		entry, ok := parseCRIEntry(line)
		if !ok {
			lines = append(lines, line)
			continue
		}
		i, continues := unfinished[entry.stream]
		if !continues {
			i = len(lines)
			lines = append(lines, "")
		}
		lines[i] += entry.text
		if entry.partial {
			unfinished[entry.stream] = i
		} else {
			delete(unfinished, entry.stream)
		}
	}
	return lines
}

// fit keeps the last lines that take at most some bytes as written, and says how many they do.
// They are copies, so that a record which waits for the disk does not hold the whole tail.
func fit(lines []string, most int) (kept []string, size int) {
	for _, line := range slices.Backward(lines) {
		if len(kept) == maxLines || size >= most {
			break
		}
		line = strings.TrimSuffix(line, "\r")
		line = strings.ToValidUTF8(line, "\uFFFD")
		end, written := printable.JSONTail(line, most-size) // Its end is the newer part.
		kept = append(kept, strings.Clone(end))
		size += written
		if len(end) != len(line) { // It was cut, so nothing older can come before it.
			break
		}
	}
	slices.Reverse(kept)
	return kept, size
}
