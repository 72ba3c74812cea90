package config

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// standTime keeps a file that is half written, and so perhaps a wider policy, from being applied.
	standTime = time.Second
	// soon is the time between reads while a change stands. It also bounds how often a busy directory makes us read.
	soon = 100 * time.Millisecond
	// The file is polled even with inotify, which goes silent when a directory is replaced.
	pollWithInotify = 10 * time.Second
	pollWithout     = time.Second
)

// Listener hears what becomes of the file.
type Listener interface {
	// ConfigRead may repeat the configuration that is already in force.
	ConfigRead(Config)
	ConfigRejected(error)
	ConfigPolled(reason error)
}

// Watch reports the file's content each time that it has changed and then stood for a second.
// It returns when ctx ends, or at once for a pipe, which cannot be read again.
func Watch(ctx context.Context, path string, l Listener) {
	if !isStream(path) {
		watch(ctx, path, l, notifier)
	}
}

// notifier watches directories, since a ConfigMap and most editors replace the file by a rename.
func notifier(path string) (*fsnotify.Watcher, error) {
	w, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	if err := w.Add(filepath.Dir(path)); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		_ = w.Add(filepath.Dir(target)) // Polling covers for it.
	}
	return w, nil
}

// reading is the file's content, or why there is none.
type reading struct{ content, failure string }

func readNow(path string) reading {
	if isStream(path) {
		return reading{failure: path + ": the config file has become a pipe or a device; give a regular file"}
	}
	content, err := read(path)
	if err != nil {
		return reading{failure: err.Error()}
	}
	return reading{content: string(content)}
}

// watcher is always in one of two states: it waits for the file to stand, or for it to change.
type watcher struct {
	path string
	poll time.Duration
	// Without inotify these are nil, and so never ready.
	events    <-chan fsnotify.Event
	overflows <-chan error

	seen reading
}

func watch(ctx context.Context, path string, l Listener, notify func(string) (*fsnotify.Watcher, error)) {
	w := watcher{path: path, poll: pollWithout}
	inotify, err := notify(path)
	if err != nil {
		l.ConfigPolled(err)
	} else {
		defer inotify.Close()
		w.poll = pollWithInotify
		w.events = inotify.Events
		w.overflows = inotify.Errors
	}

	// The first reading is reported too: the file may have changed since Load.
	w.seen = readNow(path)
	for {
		if !w.waitToStand(ctx) {
			return
		}
		w.report(l)
		if !w.waitForChange(ctx) {
			return
		}
	}
}

// waitToStand returns true once the file has been the same for standTime, or false if ctx ends.
func (w *watcher) waitToStand(ctx context.Context) bool {
	since := time.Now()
	for sleep(ctx, soon) {
		if w.reread() {
			since = time.Now()
		} else if time.Since(since) >= standTime {
			return true
		}
	}
	return false
}

// waitForChange returns true once the file differs from what was last seen, or false if ctx ends.
func (w *watcher) waitForChange(ctx context.Context) bool {
	for w.waitToLook(ctx) {
		if w.reread() {
			return true
		}
	}
	return false
}

// waitToLook returns true when the file is worth reading again, or false if ctx ends.
func (w *watcher) waitToLook(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(w.poll):
		return true
	case <-w.events:
		return sleep(ctx, soon)
	case <-w.overflows: // The events that were lost may have been the file's.
		return sleep(ctx, soon)
	}
}

// reread reads the file, and says whether it has changed.
func (w *watcher) reread() bool {
	now := readNow(w.path)
	if now == w.seen {
		return false
	}
	w.seen = now
	return true
}

func (w *watcher) report(l Listener) {
	if w.seen.failure != "" {
		l.ConfigRejected(errors.New(w.seen.failure))
		return
	}
	c, err := Parse(w.path, []byte(w.seen.content))
	if err != nil {
		l.ConfigRejected(err)
		return
	}
	l.ConfigRead(c)
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
