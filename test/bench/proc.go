package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// memory reads a line of a process' status, in MiB.
func (b *bench) memory(pid int, key string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	cluster.Check(b, err)
	m := regexp.MustCompile(key + `:\s+(\d+) kB`).FindSubmatch(status)
	if m == nil {
		return 0 // It has exited.
	}
	kib, err := strconv.ParseFloat(string(m[1]), 64)
	cluster.Check(b, err)
	return kib / 1024
}

// cpu is the seconds that a process has run, in user and system mode.
func (b *bench) cpu(pid int) float64 {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	cluster.Check(b, err)
	const ticks = 100
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	cluster.Check(b, err)
	return (user + system) / ticks
}

// serverCPU sums over the control plane, whose processes are this one's children.
func (b *bench) serverCPU() (seconds float64) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		var pid, parent int
		var name, state string
		stat, _ := os.ReadFile(path)
		if _, err := fmt.Sscan(string(stat), &pid, &name, &state, &parent); err == nil && parent == os.Getpid() && (name == "(etcd)" || name == "(kube-apiserver)") {
			seconds += b.cpu(pid)
		}
	}
	return seconds
}
