package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// timed runs the binary with its output discarded.
func (b *bench) timed(binary string, args ...string) (seconds, peakMiB float64) {
	cmd, started := cluster.Command(b, binary, args...), time.Now()
	cmd.Env = []string{"KUBECONFIG=" + os.DevNull}
	log, err := os.Create(filepath.Join(b.TempDir(), "stderr"))
	cluster.Check(b, err)
	defer log.Close()
	cmd.Stderr = log
	cluster.Check(b, cmd.Start())
	// The rusage of a child counts the memory that its parent had when it forked.
	for now := 1.0; now > 0; cluster.Sleep(b, 10*time.Millisecond) {
		now = b.memory(cmd.Process.Pid, "VmHWM")
		peakMiB = max(peakMiB, now)
	}
	if err := cmd.Wait(); err != nil && (args[0] != "doctor" || cmd.ProcessState.ExitCode() != 1) {
		said, _ := os.ReadFile(log.Name())
		b.Fatalf("%s: %v\n%s", cmd, err, said[max(0, len(said)-2000):])
	}
	return time.Since(started).Seconds(), peakMiB
}

func (b *bench) repeat(what string, runs int, args ...string) (seconds, peak samples) {
	for range runs {
		s, p := b.timed(b.binary, args...)
		seconds, peak = append(seconds, s), append(peak, p)
	}
	report(what, fmt.Sprintf("%v s, peak %.0f MiB", seconds, slices.Max(peak)))
	return seconds, peak
}

// besideBaseline is repeat, and then the same with the baseline if there is one.
func (b *bench) besideBaseline(what string, runs int, args ...string) (seconds, peak samples) {
	seconds, peak = b.repeat(what, runs, args...)
	if b.baseline != "" {
		old := *b
		old.binary = b.baseline
		oldSeconds, oldPeak := old.repeat("  with the baseline", runs, args...)
		target("  times as long as that", seconds.median()/oldSeconds.median(), 2)
		target("  times its memory", slices.Max(peak)/slices.Max(oldPeak), 2)
	}
	return seconds, peak
}

// plan reads copies of a real leftover. Every pod is terminated, which is the costly case.
func plan(b *bench) {
	content, err := os.ReadFile(filepath.Join(cluster.Root(b), "internal/policy/testdata/after-rolling-reboot.json"))
	cluster.Check(b, err)
	var list struct{ Items []json.RawMessage }
	cluster.Check(b, json.Unmarshal(content, &list))
	const name, owner = "5bvtj", "6d69b69b54"
	pod := list.Items[slices.IndexFunc(list.Items, func(item json.RawMessage) bool { return bytes.Contains(item, []byte(name)) })]

	perPod := map[int]float64{}
	for _, n := range []int{15_000, 150_000} {
		file, err := os.Create(filepath.Join(b.TempDir(), "pods.json"))
		cluster.Check(b, err)
		out, before := bufio.NewWriter(file), `{"items": [`
		for i := range n {
			renamed := bytes.ReplaceAll(pod, []byte(name), fmt.Append(nil, i))
			fmt.Fprintf(out, "%s%s", before, bytes.ReplaceAll(renamed, []byte(owner), fmt.Appendf(nil, "%010d", i/5)))
			before = ","
		}
		fmt.Fprint(out, "]}")
		cluster.Check(b, cmp.Or(out.Flush(), file.Close()))

		what := fmt.Sprintf("%d pods, %d MiB of JSON, as ", n, n*len(pod)/mib)
		seconds, peak := b.besideBaseline(what+"a table", min(b.runs, 2), "plan", "--from-file", file.Name())
		_, jsonPeak := b.repeat(what+"JSON", 1, "plan", "--from-file", file.Name(), "-o", "json")
		perPod[n] = seconds.median() / float64(n)
		if n == 150_000 {
			target("highest peak, MiB", slices.Max(slices.Concat(peak, jsonPeak)), 200)
		}
	}
	report("time a pod at 150,000, against that at 15,000", fmt.Sprintf("%.2f", perPod[150_000]/perPod[15_000]))
}

func doctor(b *bench) {
	b.start()
	b.repeat("doctor", b.runs, "doctor", "--kubeconfig", b.c.Kubeconfig)
	b.besideBaseline("plan, live", b.runs, "plan", "--kubeconfig", b.c.Kubeconfig)
}
