package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// kubectl keeps the node's cordon in a file.
const kubectl = `case "$*" in
config*) echo lab ;;
"get nodes"*) echo a b ;;
*InternalIP*) echo "$3" ;;
*unschedulable*) [ ! -e "$CALLS.cordoned" ] || echo true ;;
drain*) echo "$1 $2" >>"$CALLS"; touch "$CALLS.cordoned" ;;
uncordon*) echo "$@" >>"$CALLS"; rm "$CALLS.cordoned" ;;
esac`

// roll runs the shipped script, with stand-ins that note how they were called. Each can be given more to do.
func roll(t *testing.T, standIns map[string]string, args []string, env ...string) (calls, output string, err error) {
	dir := t.TempDir()
	for name, body := range map[string]string{
		"kubectl":   kubectl,
		"sleep":     `echo sleep >>"$CALLS"`,
		"nodesweep": `line=; while [ "${1:---}" != -- ]; do line="$line $1"; shift; done; echo $line | sed 's/ --timeout 20m//' >>"$CALLS"`,
		"talosctl":  `echo "$@" >>"$CALLS"`,
	} {
		body += "\n" + standIns[name]
		if name == "nodesweep" {
			body += "\n[ $# = 0 ] || { shift; exec \"$@\"; }"
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	script := exec.CommandContext(t.Context(), "../../examples/rolling-reboot.sh", args...)
	script.Env = append([]string{"PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH"), "CALLS=" + dir + "/calls", "TMPDIR=" + dir}, env...)
	out, err := script.CombinedOutput()
	text, _ := os.ReadFile(dir + "/calls")
	return strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "; "), string(out), err
}

func TestScript(t *testing.T) {
	const (
		followA, followB = "follow a --drains", "follow b --drains"
		lastLook         = "follow a --dry-run"
		aNeedsADrain     = `case "$line" in " follow a "*--drains) export NODESWEEP_DRAIN=true ;; esac; `
		killTheRoll      = `roller=$(cat "$CALLS.roller"); kill $roller; while kill -0 $roller 2>/dev/null; do :; done`
		noteTheRoller    = `echo $PPID >>"$CALLS.pids"; head -n 1 "$CALLS.pids" >"$CALLS.roller"; `
	)
	for name, c := range map[string]struct {
		standIns  map[string]string
		args, env []string
		want      []string
		says      string
		succeeds  bool
	}{
		"drains only when it is told to, and looks again": {
			standIns: map[string]string{"nodesweep": aNeedsADrain},
			want:     []string{followA, "drain a", lastLook, "reboot --nodes a", "uncordon a", followB, "reboot --nodes b"},
			says:     "In the context lab, the order is: a b", succeeds: true,
		},
		"reboots nothing if the last look fails": {
			standIns: map[string]string{"nodesweep": aNeedsADrain + `[ $# != 0 ] || exit 1`},
			want:     []string{followA, "drain a", lastLook, "uncordon a"},
		},
		"leaves another's cordon": {
			standIns: map[string]string{"nodesweep": aNeedsADrain + `touch "$CALLS.cordoned"`}, args: []string{"a"},
			want: []string{followA, "drain a", lastLook, "reboot --nodes a"}, succeeds: true,
		},
		"uncordons after a drain that fails": {
			standIns: map[string]string{"nodesweep": aNeedsADrain, "kubectl": `[ "$1" != drain ]`},
			want:     []string{followA, "drain a", "uncordon a"},
		},
		"uncordons after talosctl's own drain fails": {
			standIns: map[string]string{"talosctl": `touch "$CALLS.cordoned"; exit 1`}, env: []string{"REBOOT_FLAGS=--drain"},
			want: []string{followA, "reboot --nodes a --drain", "uncordon a"},
		},
		"uncordons after a check that cordons": {
			args: []string{"a"}, env: []string{`CHECK=touch "$CALLS.cordoned"`},
			want: []string{followA, lastLook, "reboot --nodes a", "uncordon a"}, succeeds: true,
		},
		"also if that check fails": {
			env:  []string{`CHECK=touch "$CALLS.cordoned"; false`, "CHECK_TRIES=1"},
			want: []string{"uncordon a"}, says: "The check still fails",
		},
		"takes names on several lines": {
			args: []string{"b\na"},
			want: []string{followB, "reboot --nodes b", followA, "reboot --nodes a"}, succeeds: true,
		},
		"uncordons when its command is stopped": {
			standIns: map[string]string{"nodesweep": aNeedsADrain, "kubectl": `[ "$1" != drain ] || kill -TERM $PPID`},
			want:     []string{followA, "drain a", "uncordon a"},
		},
		"uncordons when its command is killed": {
			standIns: map[string]string{"nodesweep": aNeedsADrain, "kubectl": `[ "$1" != drain ] || kill -KILL $PPID`},
			want:     []string{followA, "drain a", "uncordon a"},
		},
		"says so if it cannot uncordon": {
			standIns: map[string]string{"nodesweep": aNeedsADrain, "kubectl": `[ "$1" != uncordon ] || { touch "$CALLS.cordoned"; exit 1; }`},
			want:     append([]string{followA, "drain a", lastLook, "reboot --nodes a"}, slices.Repeat([]string{"uncordon a", "sleep"}, 24)...),
			says:     "a may still be cordoned",
		},
		// talosctl checks a node's services, etcd among them, only if it is left to wait.
		"stops at a node that Talos finds unhealthy": {
			standIns: map[string]string{"nodesweep": aNeedsADrain, "talosctl": "exit 1"},
			want:     []string{followA, "drain a", lastLook, "reboot --nodes a", "uncordon a"},
		},
		"tries the check once more": {
			env:  []string{`CHECK=! grep -qs follow "$CALLS"`},
			want: []string{followA},
		},
		"reboots nothing once it has been killed": {
			standIns: map[string]string{"nodesweep": noteTheRoller + killTheRoll},
			want:     []string{followA},
		},
		"nor if it is killed during the drain": {
			standIns: map[string]string{"nodesweep": aNeedsADrain + noteTheRoller, "kubectl": `[ "$1" != drain ] || { ` + killTheRoll + "; }"},
			want:     []string{followA, "drain a", lastLook, "uncordon a"},
		},
		"retries the check, and passes on flags": {
			env:  []string{`CHECK=[ "$NODE" = a ] && grep -qs sleep "$CALLS"`, "CHECK_TRIES=3", "REBOOT_FLAGS=--drain --debug", "FOLLOW_FLAGS=--ignore node/c"},
			want: []string{"sleep", "follow a --ignore node/c --drains", "follow a --ignore node/c --dry-run", "reboot --nodes a --drain --debug", "sleep", "sleep"},
		},
		"a dry run asks about every node": {
			args: []string{"b", "--dry-run", "a"}, env: []string{`CHECK=[ "$NODE" = a ]`},
			want: []string{followB + " --dry-run --timeout 0s", followA + " --dry-run --timeout 0s"}, says: "b would wait for CHECK",
		},
		"help is its own":            {args: []string{"--help"}, says: "DRAIN_TIMEOUT", succeeds: true},
		"refuses a flag, at the end": {args: []string{"a", "--dryrun"}, says: "There is no flag --dryrun"},
	} {
		t.Run(name, func(t *testing.T) {
			calls, output, err := roll(t, c.standIns, c.args, c.env...)
			if want := strings.Join(c.want, "; "); calls != want || (err == nil) != c.succeeds || !strings.Contains(output, c.says) {
				t.Errorf("it ended with %v, and called\n%s\nand not\n%s\n%s", err, calls, want, output)
			}
		})
	}
}
