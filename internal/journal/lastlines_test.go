package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/nodesweep/nodesweep/internal/record"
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
	}{
		"missing":      {},
		"plain":        {files: files{"0.log": stamp + "stdout F one two\r\n" + stamp + "stderr F\n" + stamp + "stderr F three\n"}, want: "one two||three|"},
		"the last run": {files: files{"9.log": "old", "9.log.20260103-080000": "old", "10.log": "new"}, want: "new|"},
		"parts":        {files: files{"0.log": stamp + "stdout P a \n" + stamp + "stderr F other\n" + stamp + "stdout F b\n" + stamp + "stdout P cut off\n"}, want: "a b|other|cut off|"},
		"many":         {files: files{"0.log": numbered(0, 5000, stamp+"stdout F %d\n")}, want: numbered(4950, 5000, "%d|")},
		"one long":     {files: files{"0.log": strings.Repeat(stamp+"stdout P "+strings.Repeat("x", 16<<10)+"\n", 9) + stamp + "stdout F end\n"}, want: strings.Repeat("x", 8<<10-3) + "end|"},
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
		j := &Journal{Options: Options{PodLogs: root, ReportLogs: func(error) { reported = true }}}
		r := record.Record{Namespace: "ns", Pod: "p", UID: "u", Outcome: record.Failed, Containers: []record.Container{{Name: "app"}}}
		got := strings.Join(append(j.withLastLines(r).Containers[0].LastLines, ""), "|")
		if got != c.want || reported != c.reported || r.Containers[0].LastLines != nil {
			t.Errorf("%s: got %.200q, reported %t", name, got, reported)
		}
		if r.Outcome = record.Clean; j.withLastLines(r).Containers[0].LastLines != nil {
			t.Errorf("%s: a clean pod's log was read", name)
		}
	}
}

func TestNameCannotLeadOutOfTheRoot(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(dir+"/pods", 0o700))
	check(t, os.WriteFile(dir+"/0.log", []byte("secret"), 0o600))
	j := &Journal{Options: Options{PodLogs: dir + "/pods", ReportLogs: func(error) {}}}
	if r := j.withLastLines(record.Record{Outcome: record.Failed, Containers: []record.Container{{Name: "../.."}}}); r.Containers[0].LastLines != nil {
		t.Error(r)
	}
}

func FuzzParseCRI(f *testing.F) {
	f.Add(stamp + "stdout P a\n" + stamp + "stderr F \x1b\xff\u009b\n" + strings.Repeat("é", 5000))
	f.Fuzz(func(t *testing.T, text string) {
		lines := parseCRI([]byte(text))
		all := strings.Join(lines, "")
		if len(lines) > maxLines || len(all) > maxLinesSize || !utf8.ValidString(all) || strings.Contains(all, "\n") {
			t.Errorf("%q", lines)
		}
		if line := encode(lines); strings.ContainsFunc(string(line[:len(line)-1]), func(r rune) bool { return r < ' ' || r >= 0x7f && r < 0xa0 }) {
			t.Errorf("a control character in %q", line)
		}
	})
}
