// Package command runs the reboot for follow, and ends it if follow gives up.
//
// The command stays in follow's own process group. So a terminal or a shell treats the two, and any script around
// them, as one job: the command can prompt, and Ctrl-C, Ctrl-Z and nohup reach all of them alike.
package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// DrainVariable is true in the environment of a command that is to drain the node, and is otherwise not there.
	DrainVariable = "NODESWEEP_DRAIN"
	// endTime is how long a process has to end once it has been told to. A command may have a node to uncordon.
	endTime = 5 * time.Second
)

// UntilStopped returns a context that ends at Ctrl-C, SIGTERM or a hangup, unless the caller has ruled that one out, as nohup does.
func UntilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	// A write to a reader that has gone now only fails, so the command is not left to itself. Ignoring the signal would pass that on to the command.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stops := slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGHUP}, signal.Ignored)
	return signal.NotifyContext(ctx, append(stops, syscall.SIGTERM)...)
}

// Command is a program and its arguments.
type Command struct {
	Words          []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run returns when the command itself has ended. When ctx does, it and its children are interrupted.
func (c *Command) Run(ctx context.Context, drain bool) error {
	adoptOrphans()
	process := exec.CommandContext(ctx, c.Words[0], c.Words[1:]...)
	process.Stdin = c.Stdin
	process.Stdout = c.Stdout
	process.Stderr = c.Stderr
	process.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, DrainVariable+"=") })
	if drain {
		process.Env = append(process.Env, DrainVariable+"=true")
	}
	process.Cancel = func() error {
		signalChildren(syscall.SIGINT)
		return nil
	}
	process.WaitDelay = endTime
	if err := process.Run(); err != nil {
		return fmt.Errorf("%s failed: %w", c.Words[0], err)
	}
	return nil
}

// EndChildren is for after Run. One that is left might reboot the node later, with nobody watching.
// A shell starts its background jobs deaf to SIGINT, so these get SIGTERM.
func EndChildren() {
	signalChildren(syscall.SIGTERM)
	deadline := time.Now().Add(endTime)
	for len(children()) > 0 && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
	}
	signalChildren(syscall.SIGKILL)
}

func signalChildren(sig syscall.Signal) {
	for _, pid := range children() {
		_ = syscall.Kill(pid, sig) // It may have ended meanwhile.
	}
}

// children are the processes under this one, at any depth. A daemon such as ssh's shared connection has left the session, and is spared.
func children() (pids []int) {
	session, _ := unix.Getsid(0)
	under := childrenByParent()
	for next := under[os.Getpid()]; len(next) > 0; {
		pid := next[0]
		next = append(next[1:], under[pid]...)
		if its, _ := unix.Getsid(pid); its == session {
			pids = append(pids, pid)
		}
	}
	return pids
}
