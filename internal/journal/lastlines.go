package journal

import (
	"bytes"
	"fmt"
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
		// A power cut can leave a file longer than what reached the disk, and the rest reads as NULs.
		buffer, end := make([]byte, min(info.Size(), int64(tailSize-len(text)))), info.Size()
		var part []byte
		for hole := true; hole && info.Size()-end <= maxHole; {
			start := max(0, end-int64(len(buffer)))
			n, _ := f.ReadAt(buffer[:end-start], start)
			part = bytes.TrimRight(buffer[:n], "\x00")
			hole, end = len(part) < n, start+int64(len(part))
		}
		if text = append(part, text...); end > int64(len(part)) {
			if _, rest, found := bytes.Cut(text, []byte("\n")); found && len(rest) > 0 {
				text = rest
			}
			break
		}
	}
	return text, nil
}

// parseCRI reads lines of "TIME STREAM TAG TEXT", where the tag P marks a part of a longer line and F
// its end. A line in any other format is taken as it is.
func parseCRI(text []byte) []string {
	var lines []string
	open := map[string]int{} // by stream, the line that lacks its end
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSuffix(line, "\n")
		parts := append(strings.SplitN(line, " ", 4), "")
		if len(parts) < 4 || parts[1] != "stdout" && parts[1] != "stderr" {
			lines = append(lines, line)
			continue
		}
		i, continues := open[parts[1]]
		if !continues {
			i, lines = len(lines), append(lines, "")
		}
		lines[i] += parts[3]
		if delete(open, parts[1]); strings.HasPrefix(parts[2], "P") {
			open[parts[1]] = i
		}
	}
	return lines
}

// fit keeps the last lines that take at most some bytes as written, and says how many they do.
// They are copies, so that a record which waits for the disk does not hold the whole tail.
func fit(lines []string, most int) (_ []string, size int) {
	first := len(lines)
	for whole := true; whole && first > 0 && len(lines)-first < maxLines && size < most; first-- {
		line := strings.ToValidUTF8(strings.TrimSuffix(lines[first-1], "\r"), "\uFFFD")
		end, written := printable.JSONTail(line, most-size) // Its end is the newer part.
		lines[first-1], size, whole = strings.Clone(end), size+written, len(end) == len(line)
	}
	return append([]string(nil), lines[first:]...), size
}
