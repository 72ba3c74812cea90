package config

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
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
	t.Parallel()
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
		for _, inotify := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", inotify ", inotify), func(t *testing.T) {
				t.Parallel()
				path := filepath.Join(t.TempDir(), "config.yaml")
				save(t, path, "concurrency: 1")
				notify := notifier
				if !inotify {
					notify = func(string) (*fsnotify.Watcher, error) { return nil, syscall.EMFILE }
				}
				r := startWatch(t, path, notify)
				if !inotify {
					r.expect(t, "polling")
				}
				r.expect(t, "concurrency 1")
				for _, n := range []string{"2", "3"} {
					save(t, path, "concurrency: "+n)
					r.expect(t, "concurrency "+n)
				}
			})
		}
	}
}

func TestHalfWrittenFileIsNeverApplied(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "config.yaml")
	write(t, path, "")
	r := startWatch(t, path, notifier)
	for n := range 8 { // For longer than standTime in all.
		write(t, path, fmt.Sprint("concurrency: ", n+1))
		time.Sleep(standTime / 5)
	}
	r.expect(t, "concurrency 8")
}

func TestBadMissingAndEmptyFilesAreRejected(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "config.yaml")
	write(t, path, "concurrency: 1")
	r := startWatch(t, path, notifier)
	r.expect(t, "concurrency 1")
	write(t, path, "# all gone")
	r.expect(t, "the file is empty")
	write(t, path, "concurrency: many")
	r.expect(t, "not a whole number")
	check(t, os.Remove(path))
	r.expect(t, "no such file")
	write(t, path, "{}")
	r.expect(t, "concurrency 8")
}
