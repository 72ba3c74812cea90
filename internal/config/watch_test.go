package config

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type reports chan string

func (r reports) ConfigRead(c Config)      { r <- fmt.Sprint("concurrency ", c.Concurrency) }
func (r reports) ConfigRejected(err error) { r <- err.Error() }
func (r reports) ConfigPolled(error)       { r <- "polling" }

// expect gives up before the slow poll would cover for a missed event.
func (r reports) expect(t *testing.T, want string) {
	t.Helper()
	select {
	case got := <-r:
		if !strings.Contains(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	case <-time.After(pollWithInotify - time.Second):
		t.Fatalf("no report of %q", want)
	}
}

func startWatch(t *testing.T, path string, notify func(string) (*fsnotify.Watcher, error)) reports {
	ctx, stop := context.WithCancel(t.Context())
	r, done := make(reports, 10), make(chan struct{})
	go func() { defer close(done); watch(ctx, path, r, notify) }()
	t.Cleanup(func() { stop(); <-done })
	return r
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReloadsHoweverTheFileIsSaved(t *testing.T) {
	var withInotify sync.WaitGroup
	defer withInotify.Wait()
	for name, save := range map[string]func(t *testing.T, path, content string){
		"in place": write,
		"editor's rename": func(t *testing.T, path, content string) {
			write(t, path+"~", content)
			check(t, os.Rename(path+"~", path))
		},
		"ConfigMap": func(t *testing.T, path, content string) {
			dir := filepath.Dir(path)
			old, _ := os.Readlink(dir + "/..data")
			version := filepath.Join(dir, ".."+content)
			check(t, os.Mkdir(version, 0o700))
			write(t, version+"/config.yaml", content)
			check(t, os.Symlink(version, dir+"/..data_tmp"))
			check(t, os.Rename(dir+"/..data_tmp", dir+"/..data"))
			if old == "" {
				check(t, os.Symlink("..data/config.yaml", path))
			}
			check(t, os.RemoveAll(old))
		},
	} {
		reloads := func(t *testing.T, notify func(string) (*fsnotify.Watcher, error), first ...string) {
			path := filepath.Join(t.TempDir(), "config.yaml")
			save(t, path, "concurrency: 1")
			r := startWatch(t, path, notify)
			for _, want := range append(first, "concurrency 1") {
				r.expect(t, want)
			}
			for _, n := range []string{"2", "3"} {
				save(t, path, "concurrency: "+n)
				r.expect(t, "concurrency "+n)
			}
		}
		t.Run(name+", polled", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { reloads(t, noInotify, "polling") }) })
		// inotify needs the real clock. These mostly sleep, so they run at once whatever -parallel says.
		withInotify.Go(func() { t.Run(name, func(t *testing.T) { reloads(t, notifier) }) })
	}
}

func noInotify(string) (*fsnotify.Watcher, error) { return nil, syscall.EMFILE }

func TestHalfWrittenFileIsNeverApplied(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	write(t, path, "")
	synctest.Test(t, func(t *testing.T) {
		r := startWatch(t, path, noInotify)
		r.expect(t, "polling")
		for n := range 8 { // For longer than standTime in all.
			write(t, path, fmt.Sprint("concurrency: ", n+1))
			time.Sleep(standTime * 8 / 10)
		}
		r.expect(t, "concurrency 8")
	})
}

func TestBadMissingAndEmptyFilesAreRejected(t *testing.T) { synctest.Test(t, badMissingAndEmptyFiles) }

func badMissingAndEmptyFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	write(t, path, "concurrency: 1")
	r := startWatch(t, path, noInotify)
	r.expect(t, "polling")
	r.expect(t, "concurrency 1")
	write(t, path, "# all gone")
	r.expect(t, "the file is empty")
	write(t, path, "concurrency: many")
	r.expect(t, "not a whole number")
	check(t, os.Remove(path))
	r.expect(t, "no such file")
	check(t, syscall.Mkfifo(path, 0o600))
	r.expect(t, "has become a pipe")
	check(t, os.Remove(path))
	write(t, path, "{}")
	r.expect(t, "concurrency 8")
}
