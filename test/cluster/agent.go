package cluster

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Line is one line of an agent's log.
type Line map[string]any

// Text is a field as a string.
func (l Line) Text(key string) string {
	text, _ := l[key].(string)
	return text
}

// Log is an agent's output.
type Log string

// Lines returns those with the message, or all for "". Every whole line must be JSON.
func (log Log) Lines(t T, msg string) (lines []Line) {
	t.Helper()
	for text := range strings.Lines(string(log)) {
		if !strings.HasSuffix(text, "\n") || !strings.Contains(text, msg) {
			continue
		}
		var line Line
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatalf("a log line is not JSON: %q", text)
		}
		if msg == "" || line["msg"] == msg {
			lines = append(lines, line)
		}
	}
	return lines
}

// Agent is a running `nodesweep run`.
type Agent struct {
	Process   *os.Process
	TokenFile string
	Address   string // of its probes and metrics

	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

// StartAgent runs the binary as the identity's pod would, and returns once it listens.
func (c *Cluster) StartAgent(t T, binary string, id Identity, server Endpoint, args ...string) *Agent {
	t.Helper()
	log, err := os.CreateTemp(t.TempDir(), "log")
	Check(t, err)
	defer log.Close()
	a := c.launch(t, binary, id, server, log, append([]string{"--listen", "127.0.0.1:0"}, args...))
	a.logFile = log.Name()
	a.Address = a.AwaitLine(t, "listening").Text("address")
	return a
}

// StartAgentLoggingTo is StartAgent for a log that cannot be read back.
func (c *Cluster) StartAgentLoggingTo(t T, log *os.File, binary string, id Identity, server Endpoint, args ...string) *Agent {
	t.Helper()
	free := listenLow(t)
	address := free.Addr().String()
	Check(t, free.Close())
	a := c.launch(t, binary, id, server, log, append([]string{"--listen", address}, args...))
	a.Address = address
	Await(t, time.Minute, "the agent to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return a
}

func (c *Cluster) launch(t T, binary string, id Identity, server Endpoint, log *os.File, args []string) *Agent {
	kubeconfig, tokenFile := server.Kubeconfig(t, id.Token)
	args = append([]string{"run", "--kubeconfig", kubeconfig, "--impersonate-node=" + strconv.FormatBool(id.Impersonate)}, args...)
	if !slices.Contains(args, "--config") { // Every install gives one.
		args = append(args, "--config", WriteFile(t, "config.yaml", "{}"))
	}
	a := &Agent{TokenFile: tokenFile, cmd: c.Command(t, binary, args...), exited: make(chan struct{})}
	a.cmd.Env, a.cmd.Stderr = append(a.cmd.Env, id.Env...), log
	if strings.Contains(os.Getenv("AGENT_BUILD_FLAGS"), "-race") {
		a.cmd.Env = append(a.cmd.Env, "GOMAXPROCS=4") // Left to itself the agent takes one.
	}
	Check(t, a.cmd.Start())
	a.Process = a.cmd.Process
	go func() {
		_ = a.cmd.Wait()
		close(a.exited)
	}()
	t.Cleanup(func() { a.Stop(os.Kill) })
	return a
}

// Stop sends a signal, and returns the exit status.
func (a *Agent) Stop(signal os.Signal) int {
	_ = a.Process.Signal(signal)
	<-a.exited
	return a.cmd.ProcessState.ExitCode()
}

// Log is all that the agent has logged.
func (a *Agent) Log() Log {
	content, _ := os.ReadFile(a.logFile)
	return Log(content)
}

// AwaitLine returns the first line with the message.
func (a *Agent) AwaitLine(t T, msg string) Line {
	t.Helper()
	Await(t, time.Minute, "the log line "+strconv.Quote(msg), func() bool { return len(a.Log().Lines(t, msg)) > 0 })
	return a.Log().Lines(t, msg)[0]
}

// Get fetches a probe or the metrics.
func (a *Agent) Get(t T, path string) (ok bool, body []byte) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+a.Address+path, nil)
	Check(t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatalf("the agent does not answer: %v\n%s", err, a.Log())
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	Check(t, err)
	return resp.StatusCode == http.StatusOK, body
}

// Ready asks /readyz.
func (a *Agent) Ready(t T) bool {
	t.Helper()
	ok, _ := a.Get(t, "/readyz")
	return ok
}

// AwaitReady waits for /readyz to give the answer.
func (a *Agent) AwaitReady(t T, want bool) {
	t.Helper()
	Await(t, time.Minute, "readiness to be "+strconv.FormatBool(want), func() bool { return a.Ready(t) == want })
}

// Metric sums the series that start with the prefix.
func (a *Agent) Metric(t T, prefix string) (sum float64) {
	t.Helper()
	_, page := a.Get(t, "/metrics")
	for line := range bytes.Lines(page) {
		if bytes.HasPrefix(line, []byte(prefix)) {
			value, err := strconv.ParseFloat(string(bytes.TrimSpace(line[bytes.LastIndexByte(line, ' '):])), 64)
			Check(t, err)
			sum += value
		}
	}
	return sum
}

// AwaitMetric waits for Metric to reach a value.
func (a *Agent) AwaitMetric(t T, prefix string, want int) {
	t.Helper()
	Await(t, time.Minute, prefix+" to be "+strconv.Itoa(want), func() bool { return a.Metric(t, prefix) == float64(want) })
}
