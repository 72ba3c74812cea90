package integration

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func TestCtrlCStopsTheRollWhateverTheCommandMakesOfIt(t *testing.T) {
	s := twoNodes(t)
	s.c.Remove(t, s.stay[0])
	for _, node := range []string{s.name, "other"} {
		s.c.Kubectl(t, "patch", "node", node, "--subresource=status", "--type=merge", "-p", `{"status":{"addresses":[{"type":"InternalIP","address":"`+node+`"}]}}`)
	}
	// Like the real one, it exits 0 on Ctrl-C, and the node reboots all the same.
	talosctl := cluster.WriteFile(t, "talosctl", "#!/bin/sh\ntrap 'exit 0' INT; echo \"talosctl $*\"; while :; do sleep 0.1; done\n")
	cluster.Check(t, os.Chmod(talosctl, 0o700))
	person, program := newTerminal(t)
	roll := s.c.Command(t, cluster.Root(t)+"/examples/rolling-reboot.sh", s.name, "other")
	path := strings.Join([]string{filepath.Dir(talosctl), filepath.Dir(binary), cluster.Binaries(t), os.Getenv("PATH")}, ":")
	roll.Env = append(roll.Env, "PATH="+path, "TIMEOUT=30s")
	roll.Stdin, roll.Stdout, roll.Stderr = program, program, program
	roll.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	cluster.Check(t, roll.Start())
	cluster.Check(t, program.Close())

	shown := ""
	for screen := bufio.NewScanner(person); screen.Scan(); {
		shown += screen.Text() + "\n"
		if strings.Contains(screen.Text(), "talosctl reboot --nodes "+s.name) {
			_, _ = io.WriteString(person, "\x03")
			s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"})
		}
	}
	_ = roll.Wait()
	expect(t, "exit status", roll.ProcessState.ExitCode(), 1)
	expectText(t, shown, "talosctl reboot --nodes "+s.name, "interrupt signal received")
	expectNoText(t, shown, "--nodes other")
}

func TestHangupUnderNohupStopsNothing(t *testing.T) {
	s := twoNodes(t)
	started := t.TempDir() + "/started"
	var out strings.Builder
	cmd := s.c.Command(t, "nohup", binary, "follow", s.name, "--", "sh", "-c", `touch "$0"; sleep 2; echo finished; exit 3`, started)
	cmd.Stdout, cmd.Stderr = &out, &out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cluster.Check(t, cmd.Start())
	s.await("the command", func() bool { _, err := os.Stat(started); return err == nil })
	cluster.Check(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGHUP))
	_ = cmd.Wait()
	expectText(t, out.String(), "finished", "exit status 3")
}

func TestCommandEndsAtTheTimeoutThoughTheReaderHasGone(t *testing.T) {
	s := twoNodes(t)
	pidFile := t.TempDir() + "/pid"
	r, w, err := os.Pipe()
	cluster.Check(t, err)
	cluster.Check(t, r.Close())
	defer w.Close()
	cmd := s.c.Command(t, binary, "follow", s.name, "--timeout", "6s", "--", "sh", "-c", `echo $$ >"$0"; exec sleep 100`, pidFile)
	cmd.Stdout, cmd.Stderr = w, w
	_ = cmd.Run()
	expect(t, "exit status", cmd.ProcessState.ExitCode(), 1)
	_, err = os.Stat(pidFile)
	cluster.Check(t, err)
	expect(t, "the command runs on", isRunning(pidFile), false)
}

func TestTimeoutCoversTheReadOfTheHistory(t *testing.T) {
	s := newInstall(t)
	s.c.Remove(t, s.stay[0])
	started := time.Now()
	f := s.follow(`touch "$0"`, "--timeout", "20s")
	admin, hung := s.c.ProxyAsAdmin(t), make(chan struct{}, 1)
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/log") {
			admin.ServeHTTP(w, r)
			return
		}
		hung <- struct{}{}
		<-r.Context().Done()
	})
	s.c.SetNode(t, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-2"})
	s.c.End(t, s.agent, readyAgain)
	r := <-f.done
	expect(t, "reads that hung", len(hung), 1)
	expectText(t, r.Stderr, "could not be read whole")
	if took := time.Since(started); took > 30*time.Second { // By itself, the read gives up after another 30 s.
		t.Errorf("it took %s", took)
	}
}

func TestFollowThatFailsSparesTheCallersTee(t *testing.T) {
	s := twoNodes(t)
	log := t.TempDir() + "/log"
	// The pipe to cat ends only when tee has.
	cluster.Run(t, s.c.Command(t, "bash", "-c", `{ "$0" follow "$1" -- false > >(tee "$2") 2>&1; } | cat`, binary, s.name, log))
	text, err := os.ReadFile(log)
	cluster.Check(t, err)
	expectText(t, string(text), "false failed: exit status 1")
}

func TestCommandCanWaitForAnOrphan(t *testing.T) {
	s := twoNodes(t)
	const script = `orphan=$(sh -c 'sleep 1 >/dev/null & echo $!'); while kill -0 $orphan 2>/dev/null; do sleep 0.1; done; exit 3`
	expectText(t, s.operate(nil, "follow", s.name, "--timeout", "30s", "--", "sh", "-c", script).Stderr, "sh failed: exit status 3")
}

func TestManualsCheckWaitsForAJob(t *testing.T) {
	s := twoNodes(t)
	page, err := os.ReadFile(cluster.Root(t) + "/docs/how-to.md")
	cluster.Check(t, err)
	check := regexp.MustCompile(`CHECK='(.*job-name.*)' examples/`).FindSubmatch(page)[1]
	passes := func(node string, env ...string) bool {
		cmd := s.c.Command(t, "bash", "-c", string(check))
		cmd.Env = append(append(cmd.Env, "NODE="+node), env...)
		return cluster.Try(t, cmd).Status == 0
	}
	backup := s.pod("backup", cluster.OwnedBy("batch/v1", "Job", "backup"), func(p *corev1.Pod) { p.Labels[batchv1.JobNameLabel] = "backup" })
	s.c.Create(t, backup)
	expect(t, "on its node", passes(s.name), false)
	expect(t, "on another", passes("other"), true)
	s.c.End(t, backup, cluster.Exited(0))
	expect(t, "once it has finished", passes(s.name), true)
	expect(t, "when kubectl fails", passes(s.name, "KUBECONFIG="+cluster.WriteFile(t, "broken", "{")), false)
}
