package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// talosctl checks a node's services, etcd among them, only if it is left to wait.
func TestScriptStopsAtANodeThatTalosFindsUnhealthy(t *testing.T) {
	dir := t.TempDir()
	for name, body := range map[string]string{
		"kubectl": `echo "$3"`, "nodesweep": `while [ "$1" != -- ]; do shift; done; shift; exec "$@"`,
		"talosctl": `echo "$3" >>"$0.rebooted"; case "$*" in *--wait=false*) ;; *) exit 1 ;; esac`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	script := exec.CommandContext(t.Context(), "../../examples/rolling-reboot.sh", "first", "second")
	script.Env = []string{"PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH")}
	err := script.Run()
	if rebooted, _ := os.ReadFile(dir + "/talosctl.rebooted"); err == nil || string(rebooted) != "first\n" {
		t.Errorf("it rebooted %q, and ended with %v", rebooted, err)
	}
}
