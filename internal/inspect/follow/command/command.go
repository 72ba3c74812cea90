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
	// inherited are the children that this process had from its start, such as the tee of > >(tee log). They are the caller's.
	inherited map[int]bool
}

// New notes the processes that are not the command's.
func New(words []string, stdin io.Reader, stdout, stderr io.Writer) *Command {
	c := &Command{Words: words, Stdin: stdin, Stdout: stdout, Stderr: stderr}
	inherited := map[int]bool{}
	for _, p := range c.descendants() {
		inherited[p.pid] = true
	}
	c.inherited = inherited
	return c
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
		c.signalChildren(syscall.SIGINT)
		return nil
	}
	process.WaitDelay = endTime
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	err := process.Start()
	if err == nil {
		go reapOrphans(ctx, ended, process.Process.Pid)
		err = process.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s failed: %w", c.Words[0], err)
	}
	return nil
}

// EndChildren is for after Run. A child that is left might reboot the node later, with nobody watching.
// A shell starts its background jobs deaf to SIGINT, so these get SIGTERM.
func (c *Command) EndChildren() {
	c.signalChildren(syscall.SIGTERM)
	deadline := time.Now().Add(endTime)
	for len(c.children()) > 0 && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
	}
	c.signalChildren(syscall.SIGKILL)
}

func (c *Command) signalChildren(sig syscall.Signal) {
	for _, pid := range c.children() {
		_ = syscall.Kill(pid, sig) // It may have ended meanwhile.
	}
}
