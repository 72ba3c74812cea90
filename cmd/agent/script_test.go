package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// roll runs the shipped script over two nodes, with stand-ins that note how they were called. Each can be replaced.
func roll(t *testing.T, standIns map[string]string, env ...string) (calls string, err error) {
	dir := t.TempDir()
	for name, body := range map[string]string{
		"kubectl":   `case "$*" in *InternalIP*) echo "$3" ;; *unschedulable*) echo "$CORDONED" ;; *) echo "$@" >>"$CALLS" ;; esac`,
		"sleep":     `echo sleep >>"$CALLS"`,
		"nodesweep": `line=; while [ "$1" != -- ]; do line="$line $1"; shift; done; shift; echo $line >>"$CALLS"`,
		"talosctl":  `echo "$@" >>"$CALLS"`,
	} {
		body += "\n" + standIns[name]
		if name == "nodesweep" {
			body += "\nexec \"$@\""
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	script := exec.CommandContext(t.Context(), "../../examples/rolling-reboot.sh", "a", "b")
	script.Env = append([]string{"PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH"), "CALLS=" + dir + "/calls"}, env...)
	_, err = script.CombinedOutput()
	text, _ := os.ReadFile(dir + "/calls")
	return strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "; "), err
}

func TestScript(t *testing.T) {
	const (
		followA, followB = "follow a --drains --timeout 20m", "follow b --drains --timeout 20m"
		drainA           = "drain a --ignore-daemonsets --delete-emptydir-data --timeout 10m"
		aNeedsADrain     = `case "$line" in " follow a "*) export NODESWEEP_DRAIN=true ;; esac`
	)
	for name, c := range map[string]struct {
		standIns map[string]string
		env      []string
		want     []string
		succeeds bool
	}{
		"drains only when it is told to": {
			standIns: map[string]string{"nodesweep": aNeedsADrain},
			want:     []string{followA, drainA, "reboot --nodes a", "uncordon a", followB, "reboot --nodes b"}, succeeds: true,
		},
		"leaves another's cordon": {
			standIns: map[string]string{"nodesweep": aNeedsADrain}, env: []string{"CORDONED=true"},
			want: []string{followA, drainA, "reboot --nodes a", followB, "reboot --nodes b"}, succeeds: true,
		},
		"uncordons after a drain that fails": {
			standIns: map[string]string{"nodesweep": aNeedsADrain, "kubectl": `[ "$1" != drain ]`},
			want:     []string{followA, drainA, "uncordon a"},
		},
		"uncordons when it is stopped": {
			standIns: map[string]string{"nodesweep": aNeedsADrain, "kubectl": `[ "$1" != drain ] || kill -TERM $PPID`},
			want:     []string{followA, drainA, "uncordon a"},
		},
		// talosctl checks a node's services, etcd among them, only if it is left to wait.
		"stops at a node that Talos finds unhealthy": {
			standIns: map[string]string{"nodesweep": aNeedsADrain, "talosctl": "exit 1"},
			want:     []string{followA, drainA, "reboot --nodes a", "uncordon a"},
		},
		"tries the check once more": {
			env:  []string{`CHECK=! grep -qs follow "$CALLS"`},
			want: []string{followA},
		},
		"reboots nothing once it has been killed": {
			standIns: map[string]string{"nodesweep": "kill $PPID; while kill -0 $PPID 2>/dev/null; do :; done"},
			want:     []string{followA},
		},
		"retries the check, and passes on flags": {
			env:  []string{`CHECK=[ "$NODE" = a ] && grep -qs sleep "$CALLS"`, "CHECK_TRIES=3", "REBOOT_FLAGS=--drain --debug", "FOLLOW_FLAGS=--ignore node/c"},
			want: []string{"sleep", followA + " --ignore node/c", "reboot --nodes a --drain --debug", "sleep", "sleep"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			calls, err := roll(t, c.standIns, c.env...)
			if want := strings.Join(c.want, "; "); calls != want || (err == nil) != c.succeeds {
				t.Errorf("it ended with %v, and called\n%s\nand not\n%s", err, calls, want)
			}
		})
	}
}
