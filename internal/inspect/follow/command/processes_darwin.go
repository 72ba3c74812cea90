package command

import "golang.org/x/sys/unix"

// adoptOrphans cannot on macOS, so a process whose parent has ended runs on.
func adoptOrphans() {}

func childrenByParent() map[int][]int {
	under := map[int][]int{}
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, process := range all {
		parent := int(process.Eproc.Ppid)
		under[parent] = append(under[parent], int(process.Proc.P_pid))
	}
	return under
}
