package command

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// adoptOrphans keeps a process under this one after its own parent has ended.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// childrenByParent leaves out the processes that have ended.
func childrenByParent() map[int][]int {
	under := map[int][]int{}
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.State != "Z" {
			under[stat.PPID] = append(under[stat.PPID], stat.PID)
		}
	}
	return under
}
