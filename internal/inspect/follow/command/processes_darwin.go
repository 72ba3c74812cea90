package command

import "golang.org/x/sys/unix"

// adoptOrphans cannot on macOS, so a process whose parent has ended runs on.
func adoptOrphans() {}

func allProcesses() (all []process) {
	listed, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, p := range listed {
		all = append(all, process{pid: int(p.Proc.P_pid), parent: int(p.Eproc.Ppid)})
	}
	return all
}
