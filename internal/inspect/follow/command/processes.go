package command

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ownWaitTime lets this program's own code collect a child that it started, such as the kubeconfig's credential plugin.
const ownWaitTime = 200 * time.Millisecond

type process struct {
	pid, parent int
	// ended is true of a process that only waits for its parent to collect it.
	ended bool
}

// descendants are the processes under this one, at any depth, but for those that it inherited and theirs.
func (c *Command) descendants() (found []process) {
	under := map[int][]process{}
	for _, p := range allProcesses() {
		under[p.parent] = append(under[p.parent], p)
	}
	for next := under[os.Getpid()]; len(next) > 0; next = next[1:] {
		if p := next[0]; !c.inherited[p.pid] {
			found = append(found, p)
			next = append(next, under[p.pid]...)
		}
	}
	return found
}

// children are the command's processes that still run. A daemon such as ssh's shared connection has left the session, and is spared.
func (c *Command) children() (pids []int) {
	session, _ := unix.Getsid(0)
	for _, p := range c.descendants() {
		if its, _ := unix.Getsid(p.pid); its == session && !p.ended {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

// reapOrphans collects each adopted process that has ended. Until then, it seems alive to whoever waits for it.
func reapOrphans(ctx context.Context, ended <-chan os.Signal, command int) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-ended:
		}
		all := allProcesses()
		time.Sleep(ownWaitTime)
		for _, p := range all {
			if p.ended && p.parent == os.Getpid() && p.pid != command {
				_, _ = unix.Wait4(p.pid, nil, unix.WNOHANG, nil)
			}
		}
	}
}
