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

	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// A pod with more containers than this gets last lines for its culprit and the first of the rest.
	maxContainers = 16
	maxLogFiles   = 1000
	// maxHeld is more pods than a node runs.
	maxHeld = 256
	// A container's last lines, and a pod's in all, are at most these many bytes as written.
	maxLinesSize, maxPodLinesSize = 8 << 10, 24 << 10
	// With less room than minLinesSize left, a log is not worth reading.
	minLinesSize = 256
)

// PodLogs reads last lines from the kubelet's directory. A nil one reads none.
type PodLogs struct {
	Dir string
	// Report hears of a log that is there and cannot be read.
	Report func(error)

	mu   sync.Mutex                    // also keeps all but one log out of memory
	held map[string]map[string]runLogs // by pod UID and container
}

// runLogs are a run's files, the newest first.
type runLogs []*os.File

func (files runLogs) close() {
	for _, f := range files {
		_ = f.Close()
	}
}

// Hold opens the logs of a pod that is being evicted. They can go before its last status arrives, and an open file stays readable.
func (p *PodLogs) Hold(pod record.Running) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = map[string]map[string]runLogs{}
	}
	if p.held[pod.UID] == nil && len(p.held) < maxHeld {
		p.held[pod.UID] = map[string]runLogs{}
		for _, name := range pod.Containers[:min(len(pod.Containers), maxContainers)] {
			p.held[pod.UID][name] = p.open(pod.Identity, name, nil)
		}
	}
}

// Release closes them.
func (p *PodLogs) Release(uid string) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, files := range p.held[uid] {
		files.close()
	}
	delete(p.held, uid)
}

// withLastLines holds up nothing: a log that is missing or cannot be read is left out.
func (p *PodLogs) withLastLines(r record.Record) record.Record {
	if p == nil || len(r.Containers) == 0 || r.Outcome == record.Clean || r.Outcome == record.NeverStarted {
		return r
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r.Containers = slices.Clone(r.Containers)
	room := maxPodLinesSize - maxLinesSize // for all but the culprit
	for i, c := range r.Containers {
		size := maxLinesSize
		if c.Name != r.Container {
			if size = min(size, room); i >= maxContainers || size < minLinesSize {
				continue
			}
		}
		files := p.open(r.Identity, c.Name, c.LogOfRun)
		text, err := tail(files)
		if files.close(); len(text) == 0 {
			text, _ = tail(p.held[r.UID][c.Name])
		}
		p.report(err)
		if r.Containers[i].LastLines, size = fit(parseCRI(text), size); c.Name != r.Container {
			room -= size
		}
	}
	return r
}

func (p *PodLogs) report(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.Report(err)
	}
}

// open finds a run's N.log, the last unless one is named, and the file that it was last rotated to, N.log.TIME.
// Older ones are compressed.
func (p *PodLogs) open(pod record.Identity, container string, only *int32) (files runLogs) {
	// A pod's log is its author's to fill, and its names come from the API server. Root keeps each path inside.
	root, err := os.OpenRoot(p.Dir)
	if err != nil {
		p.Report(err)
		return nil
	}
	defer root.Close()
	dir := path.Join(pod.Namespace+"_"+pod.Pod+"_"+pod.UID, container)
	listing, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		p.report(err)
		return nil
	}
	names, _ := listing.Readdirnames(maxLogFiles)
	_ = listing.Close()
	run, rotated := -1, ""
	slices.Sort(names)
	for _, name := range names {
		number, suffix, isLog := strings.Cut(name, ".log")
		n, err := strconv.Atoi(number)
		if !isLog || err != nil || n < run || only != nil && n != int(*only) {
			continue
		}
		if n > run {
			run, rotated = n, ""
		}
		if suffix != "" && !strings.HasSuffix(name, ".gz") && !strings.HasSuffix(name, ".tmp") {
			rotated = name
		}
	}
	for _, name := range []string{fmt.Sprint(run, ".log"), rotated} {
		if name == "" {
			continue
		}
		f, err := root.OpenFile(path.Join(dir, name), os.O_RDONLY|syscall.O_NONBLOCK, 0) // A FIFO would block the open.
		if p.report(err); err == nil {
			files = append(files, f)
		}
	}
	return files
}
