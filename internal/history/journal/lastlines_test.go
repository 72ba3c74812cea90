package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

const stamp = "2026-01-03T09:00:00.000000000Z "

func TestLastLines(t *testing.T) {
	type files = map[string]string
	numbered := func(from, to int, format string) (text string) {
		for i := from; i < to; i++ {
			text += fmt.Sprintf(format, i)
		}
		return text
	}
	outside := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(outside, []byte("secret"), 0o600))
	for name, c := range map[string]struct {
		files    files
		make     func(path string) error // of 0.log
		want     string
		reported bool
		run      *int32
	}{
		"missing":                  {},
		"plain":                    {files: files{"0.log": stamp + "stdout F one two\r\n" + stamp + "stderr F\n" + stamp + "stderr F three\n"}, want: "one two||three|"},
		"the last run":             {files: files{"9.log": "old", "9.log.20260103-080000": "old", "10.log": "new"}, want: "new|"},
		"the run before a restart": {files: files{"9.log": "old", "10.log": "new"}, run: new(int32(9)), want: "old|"},
		"a run that is lost":       {files: files{"10.log": "new"}, run: new(int32(-1))},
		"a power cut":              {files: files{"0.log": stamp + "stdout F real\n" + strings.Repeat("\x00", 3<<20)}, want: "real|"},
		"parts":                    {files: files{"0.log": stamp + "stdout P a \n" + stamp + "stderr F other\n" + stamp + "stdout F b\n" + stamp + "stdout P cut off\n"}, want: "a b|other|cut off|"},
		"many":                     {files: files{"0.log": numbered(0, 5000, stamp+"stdout F %d\n")}, want: numbered(4950, 5000, "%d|")},
		"one long":                 {files: files{"0.log": strings.Repeat(stamp+"stdout P "+strings.Repeat("x", 16<<10)+"\n", 9) + stamp + "stdout F end\n"}, want: strings.Repeat("x", 8<<10-3) + "end|"},
		"rotated": {files: files{
			"0.log.20260103-070000.gz": "\x1f\x8b", "0.log.20260103-080000": stamp + "stdout P be\n", "0.log": stamp + "stdout F fore\n",
		}, want: "before|"},
		"binary": {files: files{"0.log": "\x00\xff\x1b[2J"}, want: "\x00\uFFFD\x1b[2J|"},
		"huge": {make: func(path string) error {
			f, err := os.Create(path)
			check(t, err)
			defer f.Close()
			_, err = f.WriteAt([]byte("\nend\n"), 1<<40)
			return err
		}, want: "end|"},
		"a link out":          {make: func(path string) error { return os.Symlink(outside, path) }, reported: true},
		"a relative link out": {make: func(path string) error { return os.Symlink(strings.Repeat("../", 20)+outside, path) }, reported: true},
		"a FIFO":              {make: func(path string) error { return syscall.Mkfifo(path, 0o600) }, reported: true},
	} {
		root, reported := t.TempDir(), false
		dir := filepath.Join(root, "ns_p_u", "app")
		check(t, os.MkdirAll(dir, 0o700))
		for file, content := range c.files {
			check(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
		}
		if c.make != nil {
			check(t, c.make(filepath.Join(dir, "0.log")))
		}
		j := &PodLogs{Dir: root, Report: func(error) { reported = true }}
		r := failedPod("app")
		r.Containers[0].LogOfRun = c.run
		got := strings.Join(append(j.withLastLines(r).Containers[0].LastLines, ""), "|")
		if got != c.want || reported != c.reported || r.Containers[0].LastLines != nil {
			t.Errorf("%s: got %.200q, reported %t", name, got, reported)
		}
		if r.WantsLastLines = false; j.withLastLines(r).Containers[0].LastLines != nil {
			t.Errorf("%s: a clean pod's log was read", name)
		}
	}
}

func TestNameCannotLeadOutOfTheRoot(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(dir+"/pods", 0o700))
	check(t, os.WriteFile(dir+"/0.log", []byte("secret"), 0o600))
	j := &PodLogs{Dir: dir + "/pods", Report: func(error) {}}
	if r := j.withLastLines(failedPod("../..")); r.Containers[0].LastLines != nil {
		t.Error(r)
	}
}

func failedPod(containers ...string) *record.Pod {
	r := &record.Pod{Identity: nodewatch.Identity{Namespace: "ns", Pod: "p", UID: "u"}, Outcome: record.Failed, WantsLastLines: true, Container: containers[len(containers)-1]}
	for _, name := range containers {
		r.Containers = append(r.Containers, record.Container{Name: name})
	}
	return r
}

func writeLogs(t *testing.T, text string, containers ...string) *PodLogs {
	logs := &PodLogs{Dir: t.TempDir(), Report: func(err error) { t.Error(err) }}
	for _, name := range containers {
		check(t, os.MkdirAll(filepath.Join(logs.Dir, "ns_p_u", name), 0o700))
		check(t, os.WriteFile(filepath.Join(logs.Dir, "ns_p_u", name, "0.log"), []byte(text), 0o600))
	}
	return logs
}

func TestCapsCountBytesAsWritten(t *testing.T) {
	names := strings.Split("abcdefghijklmnopq", "")
	r := writeLogs(t, strings.Repeat(stamp+"stdout F "+strings.Repeat("\x00", 1000)+"\n", 50), names...).withLastLines(failedPod(names...))
	if size := len(record.Encode(r)); size > maxPodLinesSize+2<<10 || len(r.Culprit().LastLines) == 0 {
		t.Errorf("%d bytes, and %d lines of the culprit", size, len(r.Culprit().LastLines))
	}
	for _, c := range r.Containers {
		if len(c.LastLines) > 0 && strings.Join(c.LastLines, "") == "" {
			t.Errorf("%s had no room left, and seems to have logged an empty line", c.Name)
		}
	}
}

func TestHeldLogOutlastsItsFilesUntilItIsReleased(t *testing.T) {
	r := failedPod("app")
	for name, release := range map[string]func(*Journal){
		"its own": func(j *Journal) { j.ReleaseLogs(r.UID) },
		"all":     (*Journal).ReleaseAllLogs,
	} {
		j := &Journal{logs: writeLogs(t, "", "app")}
		j.HoldLogs(&nodewatch.State{Identity: r.Identity, Containers: []nodewatch.Container{{Name: "app"}}})
		check(t, os.WriteFile(j.logs.Dir+"/ns_p_u/app/0.log", []byte("written later"), 0o600))
		check(t, os.RemoveAll(j.logs.Dir+"/ns_p_u"))
		for _, want := range []string{"[written later]", "[]"} {
			if got := fmt.Sprint(j.logs.withLastLines(r).Containers[0].LastLines); got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
			release(j)
		}
	}
}

func FuzzParseCRI(f *testing.F) {
	f.Add(stamp + "stdout P a\n" + stamp + "stderr F \x1b\xff\u009b\n" + strings.Repeat("é", 5000))
	f.Fuzz(func(t *testing.T, text string) {
		lines, _ := fit(parseCRI([]byte(text)), maxLinesSize)
		all := strings.Join(lines, "")
		if len(lines) > maxLines || len(record.Encode(all)) > maxLinesSize+3 || !utf8.ValidString(all) || strings.Contains(all, "\n") {
			t.Errorf("%q", lines)
		}
		if line := record.Encode(lines); strings.ContainsFunc(string(line[:len(line)-1]), func(r rune) bool { return r < ' ' || r >= 0x7f && r < 0xa0 }) {
			t.Errorf("a control character in %q", line)
		}
	})
}
