package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// brokenLogs each return a standard error that takes no more.
var brokenLogs = map[string]func(*testing.T) *os.File{
	"full disk": func(t *testing.T) *os.File {
		full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
		cluster.Check(t, err)
		return full
	},
	"closed pipe": func(t *testing.T) *os.File {
		r, w := fullPipe(t)
		cluster.Check(t, r.Close())
		return w
	},
}

func fullPipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	cluster.Check(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	cluster.Check(t, w.SetWriteDeadline(time.Now().Add(time.Second)))
	for err == nil {
		_, err = w.WriteString(strings.Repeat("\n", 4096))
	}
	return r, w
}

func (s *scene) awaitUnready(a *cluster.Agent, why string) {
	s.Helper()
	s.await("the agent to be unready because "+why, func() bool {
		ok, body := a.Get(s, "/readyz")
		return !ok && strings.Contains(string(body), why)
	})
}

func TestNoRecordNoDelete(t *testing.T) {
	t.Parallel()
	for name, log := range brokenLogs {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.leftovers(5)
			a := s.c.StartAgentLoggingTo(t, log(t), binary, s.id, s.proxy.Endpoint)
			a.AwaitMetric(t, "nodesweep_api_connected", 1)
			time.Sleep(2 * time.Second)
			expect(t, "the agent's deletes", s.deletes(), 0)
			s.awaitUnready(a, "the log cannot be written")
			expect(t, "exit status", a.Stop(syscall.SIGTERM), 0)
		})
		t.Run(name+", sweep", func(t *testing.T) {
			s := newScene(t)
			s.leftovers(5)
			var stdout strings.Builder
			sweep := s.c.Command(t, binary, "sweep", "--node", s.name)
			sweep.Stdout, sweep.Stderr = &stdout, log(t)
			_ = sweep.Run()
			expect(t, "exit status", sweep.ProcessState.ExitCode(), 1)
			expectText(t, stdout.String(), "the log cannot be written")
			expect(t, "leftovers", s.present(s.doomed...), 5)
		})
	}
}

// stopsInTime allows a loaded machine more than the promised 2 s. The benchmark holds it to those.
func stopsInTime(t *testing.T, process *os.Process, stop func() int, status int) {
	t.Helper()
	defer time.AfterFunc(10*time.Second, func() { _ = process.Kill() }).Stop()
	expect(t, "exit status", stop(), status)
}

func TestBlockedLog(t *testing.T) {
	s := newScene(t)
	s.leftovers(5)
	r, w := fullPipe(t)
	a := s.c.StartAgentLoggingTo(t, w, binary, s.id, s.proxy.Endpoint)
	s.awaitUnready(a, "the log is blocked")
	stopsInTime(t, a.Process, func() int { return a.Stop(syscall.SIGTERM) }, 0)

	kubeconfig, _ := s.proxy.Kubeconfig(t, "operator")
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { s.c.ProxyAsAdmin(t).ServeHTTP(w, r) })
	sweep, before := s.c.Command(t, binary, "sweep", "--node", s.name, "--kubeconfig", kubeconfig), len(s.proxy.Seen(""))
	sweep.Stderr = w
	cluster.Check(t, sweep.Start())
	s.await("its lists", func() bool { return len(s.proxy.Seen("")) >= before+2 })
	s.expectNoDeletes(time.Second)
	cluster.Check(t, sweep.Process.Signal(syscall.SIGTERM))
	stopsInTime(t, sweep.Process, func() int { _ = sweep.Wait(); return sweep.ProcessState.ExitCode() }, 1)
	expect(t, "deletes", s.deletes(), 0)

	s.proxy.Intercept(nil)
	a = s.c.StartAgentLoggingTo(t, w, binary, s.id, s.proxy.Endpoint)
	s.awaitUnready(a, "the log is blocked")
	go func() { _, _ = io.Copy(io.Discard, r) }()
	s.awaitGone(s.doomed...)
	a.AwaitReady(t, true)
}

func TestCallersCannotPileUpOnThePort(t *testing.T) {
	s := newScene(t)
	a := s.start()
	dial := func() net.Conn {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", a.Address)
		cluster.Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	for range 600 {
		fmt.Fprint(dial(), "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
	}
	s.await("all but a few to be closed", func() bool { return a.Metric(t, "go_goroutines") < 200 })
	a.AwaitReady(t, true)

	long := dial()
	fmt.Fprint(long, "GET /healthz HTTP/1.1\r\nLong: "+strings.Repeat("a", 14<<10))
	answer, _ := io.ReadAll(long)
	expectText(t, string(answer), "431 Request Header Fields Too Large")
}

func TestRecordIsWrittenAtEveryLogLevel(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"warn", "error"} {
		t.Run(level, func(t *testing.T) {
			s := newScene(t)
			s.leftovers(2)
			file, err := os.Create(t.TempDir() + "/log")
			cluster.Check(t, err)
			a := s.c.StartAgentLoggingTo(t, file, binary, s.id, s.proxy.Endpoint, "--config", s.config, "--log-level", level)
			s.awaitGone(s.doomed...)
			a.Stop(syscall.SIGTERM)
			text, err := os.ReadFile(file.Name())
			cluster.Check(t, err)
			log := cluster.Log(text)
			for msg, want := range map[string]int{"deleting pod": 2, "node is ready": 1, "starting": 0, "swept pods are not logged": 0} {
				expect(t, msg, len(log.Lines(t, msg)), want)
			}
			s.expectJournalled(file.Name(), s.doomed)
		})
	}
}
