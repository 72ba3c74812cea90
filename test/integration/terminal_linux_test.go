package integration

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// newTerminal returns the side that a person has, and the side that a program has.
func newTerminal(t *testing.T) (person, program *os.File) {
	person, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	cluster.Check(t, err)
	t.Cleanup(func() { _ = person.Close() })
	cluster.Check(t, unix.IoctlSetPointerInt(int(person.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(person.Fd()), unix.TIOCGPTN)
	cluster.Check(t, err)
	program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	cluster.Check(t, err)
	return person, program
}

func TestFollowedCommandCanPromptAndCtrlCStillWorksAfterIt(t *testing.T) {
	t.Parallel()
	s := bareScene(t, cluster.Start(t))
	person, program := newTerminal(t)
	cmd := s.c.Command(t, binary, "follow", s.name, "--timeout", "1m", "--", "sh", "-c", `echo "Sure?"; read -r answer </dev/tty; echo "you said $answer"`)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program, program, program
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	cluster.Check(t, cmd.Start())
	cluster.Check(t, program.Close())

	screen, answered, shown := bufio.NewScanner(person), false, ""
	interrupted := false // The report says "waiting for" too, and a second Ctrl-C would kill follow before it exits.
	for screen.Scan() {
		shown += screen.Text() + "\n"
		switch {
		case strings.Contains(screen.Text(), "Sure?"):
			_, _ = io.WriteString(person, "yes\n")
		case strings.Contains(screen.Text(), "you said yes"):
			answered = true
		case answered && !interrupted && strings.Contains(screen.Text(), "waiting for"):
			interrupted = true
			_, _ = io.WriteString(person, "\x03")
		}
	}
	_ = cmd.Wait()
	expect(t, "exit status", cmd.ProcessState.ExitCode(), 1)
	expectText(t, shown, "you said yes", "interrupt signal received, still waiting for "+s.name+" to reboot")
}
