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
	// soon is the ticker's period while a change stands. It also bounds how often a busy directory makes us read.
	soon = 100 * time.Millisecond
	// At rest it is slow. It runs even with inotify, which goes silent when a directory is replaced.
	pollWithInotify, pollWithout = 10 * time.Second, time.Second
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

func watch(ctx context.Context, path string, l Listener, notify func(string) (*fsnotify.Watcher, error)) {
	var events <-chan fsnotify.Event
	var overflows <-chan error
	poll := pollWithInotify
	if w, err := notify(path); err != nil {
		poll = pollWithout
		l.ConfigPolled(err)
	} else {
		defer w.Close()
		events, overflows = w.Events, w.Errors
	}

	// The first reading is reported too: the file may have changed since Load.
	seen, since, reported, first := readNow(path), time.Now(), false, true
	ticker := time.NewTicker(soon)
	defer ticker.Stop()
	wake := events // nil while the ticker is fast
	for {
		select {
		case <-ctx.Done():
			return
		case <-overflows:
		case <-wake:
			wake = nil
			ticker.Reset(soon)
		case <-ticker.C:
			if now := readNow(path); now != seen {
				seen, since, reported, first = now, time.Now(), false, false
			} else if !reported && time.Since(since) >= standTime {
				reported = true
				report(path, seen, first, l)
			}
			if reported {
				wake = events
				ticker.Reset(poll)
			} else {
				ticker.Reset(soon)
			}
		}
	}
}

func report(path string, r reading, first bool, l Listener) {
	if r.failure != "" {
		l.ConfigRejected(errors.New(r.failure))
		return
	}
	switch c, err := parse(path, []byte(r.content)); {
	case err == nil:
		l.ConfigRead(c)
	case !first || !errors.Is(err, errEmpty): // Load accepts an empty file.
		l.ConfigRejected(err)
	}
}
