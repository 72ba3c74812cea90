package command

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// adoptOrphans keeps a process under this one after its own parent has ended.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func allProcesses() (all []process) {
	listed, _ := procfs.AllProcs()
	for _, p := range listed {
		if stat, err := p.Stat(); err == nil {
			all = append(all, process{pid: stat.PID, parent: stat.PPID, ended: stat.State == "Z"})
		}
	}
	return all
}
