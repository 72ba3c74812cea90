package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	maxLines, maxLinesSize = 50, 8 << 10
	// tailSize holds the last lines with their prefixes, and several of the 16 KiB parts of a long one.
	tailSize = 64 << 10
	// A pod with more containers than this gets last lines for its culprit and the first of the rest.
	maxContainers = 16
	maxLogFiles   = 1000
)

// withLastLines holds up nothing: a log that is missing or cannot be read is left out. They are all
// that there is to go by where the outcome is unknown.
func (j *Journal) withLastLines(r record.Record) record.Record {
	if j.PodLogs == "" || !r.Outcome.Unclean() && r.Outcome != record.Unknown {
		return r
	}
	// A pod's log is its author's to fill, and its names come from the API server. Root keeps each path inside.
	root, err := os.OpenRoot(j.PodLogs)
	if err != nil {
		j.ReportLogs(err)
		return r
	}
	defer root.Close()
	culprit := r.Culprit().Name
	r.Containers = slices.Clone(r.Containers)
	for i, c := range r.Containers {
		if i >= maxContainers && c.Name != culprit {
			continue
		}
		r.Containers[i].LastLines, err = lastLines(root, path.Join(r.Namespace+"_"+r.Pod+"_"+r.UID, c.Name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			j.ReportLogs(err)
		}
	}
	return r
}

// lastLines reads the container's last run, N.log, and the file that it was last rotated to, N.log.TIME.
// Older ones are compressed.
func lastLines(root *os.Root, dir string) ([]string, error) {
	listing, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	names, _ := listing.Readdirnames(maxLogFiles)
	_ = listing.Close()
	run, rotated := -1, ""
	slices.Sort(names)
	for _, name := range names {
		number, suffix, isLog := strings.Cut(name, ".log")
		n, err := strconv.Atoi(number)
		if !isLog || err != nil || n < run {
			continue
		}
		if n > run {
			run, rotated = n, ""
		}
		if suffix != "" && !strings.HasSuffix(name, ".gz") && !strings.HasSuffix(name, ".tmp") {
			rotated = name
		}
	}

	text, cut, err := tail(root, path.Join(dir, fmt.Sprint(run, ".log")), tailSize)
	if !cut && rotated != "" {
		if before, beforeCut, err := tail(root, path.Join(dir, rotated), tailSize-len(text)); err == nil {
			text, cut = append(before, text...), beforeCut
		}
	}
	if _, rest, found := bytes.Cut(text, []byte("\n")); cut && found && len(rest) > 0 {
		text = rest
	}
	return parseCRI(text), err
}

// tail reads the end of a regular file, and says whether there is more before it.
func tail(root *os.Root, name string, size int) (text []byte, cut bool, err error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // A FIFO would block the open.
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, false, err
	}
	if !info.Mode().IsRegular() {
		return nil, false, fmt.Errorf("%s is not a regular file", name)
	}
	start := max(0, info.Size()-int64(size))
	text, err = io.ReadAll(io.NewSectionReader(f, start, int64(size)))
	return text, start > 0, err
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

	room, first := maxLinesSize, len(lines)
	for ; first > 0 && len(lines)-first < maxLines && room > 0; first-- {
		line := strings.ToValidUTF8(strings.TrimSuffix(lines[first-1], "\r"), "\uFFFD")
		if len(line) > room { // Its end is the newer part.
			line, room = strings.ToValidUTF8(line[len(line)-room:], ""), 0
		}
		lines[first-1], room = line, room-len(line)
	}
	return lines[first:]
}
