package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// roll runs the shipped script over two nodes, with stand-ins that note how they were called.
func roll(t *testing.T, talosctl string, env ...string) (calls string, err error) {
	dir := t.TempDir()
	for name, body := range map[string]string{
		"kubectl":   `echo "$3"`,
		"sleep":     `echo sleep >>"$CALLS"`,
		"nodesweep": `echo "$@" >>"$CALLS"; while [ "$1" != -- ]; do shift; done; shift; exec "$@"`,
		"talosctl":  talosctl,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	script := exec.CommandContext(t.Context(), "../../examples/rolling-reboot.sh", "a", "b")
	script.Env = append([]string{"PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH"), "CALLS=" + dir + "/calls"}, env...)
	err = script.Run()
	text, _ := os.ReadFile(dir + "/calls")
	return string(text), err
}

// talosctl checks a node's services, etcd among them, only if it is left to wait.
func TestScriptStopsAtANodeThatTalosFindsUnhealthy(t *testing.T) {
	calls, err := roll(t, `case "$*" in *--wait=false*) ;; *) exit 1 ;; esac`)
	if err == nil || calls != "follow a --timeout 20m -- talosctl reboot --nodes a\n" {
		t.Errorf("it called %q, and ended with %v", calls, err)
	}
}

func TestScriptRetriesTheOperatorsCheckAndPassesOnFlags(t *testing.T) {
	const passesOnceForA = `CHECK=[ "$NODE" = a ] && grep -qs sleep "$CALLS"`
	calls, err := roll(t, "true", passesOnceForA, "CHECK_TRIES=3", "REBOOT_FLAGS=--drain --debug", "FOLLOW_FLAGS=--ignore node/c")
	if err == nil || calls != "sleep\nfollow a --timeout 20m --ignore node/c -- talosctl reboot --nodes a --drain --debug\nsleep\nsleep\n" {
		t.Errorf("it called %q, and ended with %v", calls, err)
	}
}
