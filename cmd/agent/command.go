package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// interruptTime is how long the command and its children have to end once they have been interrupted.
const interruptTime = 5 * time.Second

// command is the one that follow runs. It gets a process group of its own, so that its children can be ended with it.
type command struct {
	words          []string
	stdin          io.Reader
	stdout, stderr io.Writer

	group int // 0 while it has no process
}

// run returns when the command itself has ended, which it is told to when ctx does.
func (c *command) run(ctx context.Context) error {
	process := exec.CommandContext(ctx, c.words[0], c.words[1:]...)
	process.Stdin = c.stdin
	process.Stdout = c.stdout
	process.Stderr = c.stderr
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process.Cancel = func() error { return syscall.Kill(-process.Process.Pid, syscall.SIGINT) }
	process.WaitDelay = interruptTime
	if terminal := ownTerminal(); terminal != nil {
		defer lend(terminal, process.SysProcAttr)()
	}

	err := process.Run()
	if process.Process != nil && groupExists(process.Process.Pid) {
		c.group = process.Process.Pid
	}
	if err != nil {
		return fmt.Errorf("%s failed: %w", c.words[0], err)
	}
	return nil
}

// endChildren is for after run. A shell starts its background jobs deaf to SIGINT, so these get SIGTERM.
func (c *command) endChildren() {
	if c.group == 0 {
		return
	}
	_ = syscall.Kill(-c.group, syscall.SIGTERM)
	deadline := time.Now().Add(interruptTime)
	for groupExists(c.group) {
		if time.Now().After(deadline) {
			_ = syscall.Kill(-c.group, syscall.SIGKILL)
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func groupExists(id int) bool { return syscall.Kill(-id, 0) == nil }

// ownTerminal is nil unless this process is in the foreground of one.
func ownTerminal() *os.File {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	if err != nil || foreground != syscall.Getpgrp() {
		_ = terminal.Close()
		return nil
	}
	return terminal
}

// lend puts a process that is about to start in the terminal's foreground, so that it can prompt and gets Ctrl-C.
func lend(terminal *os.File, to *syscall.SysProcAttr) (takeBack func()) {
	to.Foreground = true
	to.Ctty = int(terminal.Fd())
	// The process inherits this. Ctrl-Z would stop it with the terminal in its hands, where no shell could get it back.
	signal.Ignore(syscall.SIGTSTP)
	return func() {
		signal.Ignore(syscall.SIGTTOU) // Asking from the background would otherwise stop this process.
		_ = unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCSPGRP, syscall.Getpgrp())
		_ = terminal.Close()
	}
}
