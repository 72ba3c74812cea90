package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// cost is that of one run.
type cost struct{ seconds, cpuSeconds, peakMiB float64 }

type costs []cost

func (all costs) each(of func(cost) float64) (s samples) {
	for _, c := range all {
		s = append(s, of(c))
	}
	return s
}

func (all costs) seconds() samples { return all.each(func(c cost) float64 { return c.seconds }) }
func (all costs) cpu() samples     { return all.each(func(c cost) float64 { return c.cpuSeconds }) }
func (all costs) peak() float64 {
	return slices.Max(all.each(func(c cost) float64 { return c.peakMiB }))
}

func (all costs) String() string {
	return fmt.Sprintf("%v s, CPU %.2f s, peak %.0f MiB", all.seconds(), all.cpu().median(), all.peak())
}

// timed runs a program with its output discarded.
func (b *bench) timed(program string, args ...string) (c cost) {
	cmd, started := cluster.Command(b, program, args...), time.Now()
	cmd.Env = []string{"KUBECONFIG=" + os.DevNull}
	log, err := os.Create(filepath.Join(b.TempDir(), "stderr"))
	cluster.Check(b, err)
	defer log.Close()
	cmd.Stderr = log
	cluster.Check(b, cmd.Start())
	// The rusage of a child counts the memory that its parent had when it forked.
	for now := 1.0; now > 0; cluster.Sleep(b, 5*time.Millisecond) {
		now = b.memory(cmd.Process.Pid, "VmHWM")
		c.peakMiB = max(c.peakMiB, now)
	}
	if err := cmd.Wait(); err != nil && (args[0] != "doctor" || cmd.ProcessState.ExitCode() != 1) {
		said, _ := os.ReadFile(log.Name())
		b.Fatalf("%s: %v\n%s", cmd, err, said[max(0, len(said)-2000):])
	}
	c.seconds = time.Since(started).Seconds()
	c.cpuSeconds = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	return c
}

func (b *bench) repeatWith(program, what string, runs int, args ...string) (all costs) {
	for range runs {
		all = append(all, b.timed(program, args...))
	}
	report(what, all)
	return all
}

func (b *bench) repeat(what string, runs int, args ...string) costs {
	return b.repeatWith(b.binary, what, runs, args...)
}

// besideBaseline is repeat, and then the same with the baseline if there is one.
func (b *bench) besideBaseline(what string, runs int, args ...string) (own, old costs) {
	own = b.repeat(what, runs, args...)
	if b.baseline != "" {
		old = b.repeatWith(b.baseline, "  with the baseline", runs, args...)
	}
	return own, old
}

func doctor(b *bench) {
	b.start()
	b.repeat("doctor", b.runs, "doctor", "--kubeconfig", b.c.Kubeconfig)
	b.repeat("doctor --reboot", b.runs, "doctor", "--reboot", "--kubeconfig", b.c.Kubeconfig)
	b.besideBaseline("plan, live", b.runs, "plan", "--kubeconfig", b.c.Kubeconfig)
	b.repeatWith(filepath.Join(cluster.Binaries(b), "kubectl"), "  kubectl get pods -A -o json", min(b.runs, 3),
		"--kubeconfig", b.c.Kubeconfig, "--cache-dir", b.TempDir(), "get", "pods", "-A", "-o", "json")
}
