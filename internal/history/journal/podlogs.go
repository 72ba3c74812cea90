package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

const (
	// A pod with more containers than this gets last lines for its culprit and the first of the rest.
	maxContainers = 16
	maxLogFiles   = 1000
	// maxHeld is more pods than a node runs.
	maxHeld = 256
	// A container's last lines, and a pod's in all, are at most these many bytes as written.
	maxLinesSize    = 8 << 10
	maxPodLinesSize = 24 << 10
	// With less room than minLinesSize left, a log is not worth reading.
	minLinesSize = 256
)

// PodLogs reads last lines from the kubelet's directory. A nil one reads none.
type PodLogs struct {
	Dir string
	// Report hears of a log that is there and cannot be read, from any goroutine.
	Report func(error)

	// mu also keeps all but one log out of memory. It is held for readTime at most.
	mu   sync.Mutex
	held map[string]map[string]runLogs // by pod UID and container
	hung hung
}

// runLogs are a run's files, the newest first.
type runLogs []*os.File

func (files runLogs) close() {
	for _, f := range files {
		_ = f.Close()
	}
}

// Hold opens the logs of a pod that is being evicted. They can go before its last status arrives, and an open file stays readable.
func (p *PodLogs) Hold(pod *nodewatch.State) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = map[string]map[string]runLogs{}
	}
	if p.held[pod.UID] != nil || len(p.held) >= maxHeld {
		return
	}
	p.held[pod.UID], _ = inTime(p, pod.Identity, func() map[string]runLogs {
		logs := map[string]runLogs{}
		count := min(len(pod.Containers), maxContainers)
		for _, c := range pod.Containers[:count] {
			logs[c.Name] = p.open(pod.Identity, c.Name, nil)
		}
		return logs
	})
}

// Release closes them.
func (p *PodLogs) Release(uid string) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release(uid)
}

// ReleaseAll closes every pod's.
func (p *PodLogs) ReleaseAll() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for uid := range p.held {
		p.release(uid)
	}
}

func (p *PodLogs) release(uid string) {
	for _, files := range p.held[uid] {
		go files.close() // That can hang too.
	}
	delete(p.held, uid)
}

// withLastLines never fails: a log that is missing, cannot be read or hangs is left out.
func (p *PodLogs) withLastLines(r *record.Pod) *record.Pod {
	if p == nil || !r.WantsLastLines {
		return r
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.held[r.UID]
	withLines, wasRead := inTime(p, r.Identity, func() *record.Pod { return p.addLastLines(*r, held) })
	if !wasRead {
		return r
	}
	return withLines
}

// addLastLines takes the files that Hold opened, by container.
func (p *PodLogs) addLastLines(r record.Pod, held map[string]runLogs) *record.Pod {
	r.Containers = slices.Clone(r.Containers)
	room := maxPodLinesSize - maxLinesSize // for all but the culprit
	for i, c := range r.Containers {
		isCulprit := c.Name == r.Container
		if isCulprit {
			r.Containers[i].LastLines, _ = fit(p.read(r.Identity, c, held[c.Name]), maxLinesSize)
			continue
		}
		if i >= maxContainers || room < minLinesSize {
			continue
		}
		lines, size := fit(p.read(r.Identity, c, held[c.Name]), min(room, maxLinesSize))
		r.Containers[i].LastLines = lines
		room -= size
	}
	return &r
}

// read returns the lines at the end of a container's log. If the directory has none, it tries the files that Hold opened.
func (p *PodLogs) read(pod nodewatch.Identity, c record.Container, held runLogs) []string {
	files := p.open(pod, c.Name, c.LogOfRun)
	text, err := tail(files)
	files.close()
	p.report(err)
	if len(text) == 0 {
		text, _ = tail(held)
	}
	return parseCRI(text)
}

func (p *PodLogs) report(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.Report(err)
	}
}

// open returns the files of one run of a container: the run with the given number, or else the last.
func (p *PodLogs) open(pod nodewatch.Identity, container string, only *int32) (files runLogs) {
	// A pod's log is its author's to fill, and its names come from the API server. Root keeps each path inside.
	root, err := os.OpenRoot(p.Dir)
	if err != nil {
		p.Report(err)
		return nil
	}
	defer root.Close()
	dir := path.Join(pod.Namespace+"_"+pod.Pod+"_"+pod.UID, container)
	names, err := listLogs(root, dir)
	if err != nil {
		p.report(err)
		return nil
	}
	for _, name := range namesOfRun(names, only) {
		f, err := root.OpenFile(path.Join(dir, name), os.O_RDONLY|syscall.O_NONBLOCK, 0) // A FIFO would block the open.
		if err != nil {
			p.report(err)
			continue
		}
		files = append(files, f)
	}
	return files
}

// listLogs returns the names in a container's directory, sorted.
func listLogs(root *os.Root, dir string) ([]string, error) {
	listing, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	names, _ := listing.Readdirnames(maxLogFiles)
	slices.Sort(names)
	return names, nil
}

// namesOfRun picks a run's N.log, and the file that it was last rotated to, N.log.TIME. Older ones are compressed.
func namesOfRun(sorted []string, only *int32) []string {
	run := -1
	rotated := ""
	for _, name := range sorted {
		n, isLog := runOfLog(name)
		if !isLog || n < run {
			continue
		}
		if only != nil && n != int(*only) {
			continue
		}
		if n > run {
			run = n
			rotated = ""
		}
		if isPlainRotated(name) {
			rotated = name
		}
	}
	names := []string{fmt.Sprintf("%d.log", run)}
	if rotated != "" {
		names = append(names, rotated)
	}
	return names
}

// runOfLog returns the N of a name that begins with N.log.
func runOfLog(name string) (run int, isLog bool) {
	number, _, found := strings.Cut(name, ".log")
	run, err := strconv.Atoi(number)
	return run, found && err == nil
}

// isPlainRotated is true of a log that was rotated, and is neither compressed nor a compressed copy in the making.
func isPlainRotated(name string) bool {
	_, suffix, _ := strings.Cut(name, ".log")
	compressed := strings.HasSuffix(name, ".gz") || strings.HasSuffix(name, ".tmp")
	return suffix != "" && !compressed
}
