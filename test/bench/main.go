// Command bench measures the built binary against a real API server. It needs Linux, for /proc.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/nodesweep/nodesweep/test/cluster"
)

const (
	background = 5000
	mib        = 1 << 20
)

// bench is one control plane, with running pods on other nodes.
type bench struct {
	cluster.T
	c      *cluster.Cluster
	binary string
	// baseline, if set, is another build for the flood to race.
	baseline string
	runs     int
	serial   int
}

func main() {
	only := flag.String("only", "flood,peers,large,memory,growth,abuse,blocked,journal,writes,history,talos,window,latency,idle,fleet,plan,doctor,budgets,status", "the parts to run")
	runs := flag.Int("runs", 9, "repeats of each timing; the slow ones stop at 2 or 3")
	baseline := flag.String("baseline", "", "the absolute `path` of another build, such as the last release, to time beside this one in the flood, large, writes, history, talos and plan")
	flag.Parse()
	os.Exit(cluster.Main(func(t cluster.T) {
		binary := filepath.Join(cluster.Root(t), "bin", "nodesweep")
		info, err := os.Stat(binary)
		cluster.Check(t, err)
		fmt.Printf("%s, %d cores. Figures are median (least to most).\n", runtime.Version(), runtime.NumCPU())
		target("binary, MB", float64(info.Size())/1e6, 25)

		for part := range strings.SplitSeq(*only, ",") {
			run := map[string]func(*bench){
				"flood": flood, "peers": peers, "memory": memory, "growth": growth, "abuse": abuse, "blocked": blocked, "journal": journal, "writes": writes, "window": window, "history": history, "talos": talos,
				"large": large, "latency": latency, "idle": idle, "fleet": fleet, "plan": plan, "doctor": doctor, "budgets": budgets, "status": status,
			}[part]
			if run == nil {
				t.Fatalf("there is no part named %q", part)
			}
			fmt.Printf("\n== %s\n", part)
			(&bench{T: t, binary: binary, baseline: *baseline, runs: *runs}).scoped(part, run)
		}
	}))
}

// scoped ends whatever run started, such as its control plane, before it returns.
func (b *bench) scoped(name string, run func(*bench)) {
	if status := cluster.Main(func(t cluster.T) { run(&bench{T: t, binary: b.binary, baseline: b.baseline, runs: b.runs}) }); status != 0 {
		b.Fatalf("%s failed", name)
	}
}

// start brings up the control plane and the running pods.
func (b *bench) start() {
	b.c = cluster.Start(b)
	b.c.Install(b, "")
	b.c.CreateNamespace(b, "running")
	pods := cluster.Numbered(background, "running", "web", "", realistic)
	for i, pod := range pods {
		if pod.Spec.NodeName = fmt.Sprint("other-", i/100); i%100 == 0 {
			b.c.SetNode(b, pod.Spec.NodeName, cluster.LongReady())
		}
	}
	b.c.Load(b, pods)
	fmt.Printf("Kubernetes %s, %d running pods on other nodes\n", b.c.Version, background)
}

// newNode makes a Ready node with a namespace of the same name, and the identity of its agent.
func (b *bench) newNode() (string, cluster.Identity) {
	b.serial++
	name := fmt.Sprintf("bench-%03d", b.serial)
	b.c.CreateNamespace(b, name)
	b.c.SetNode(b, name, cluster.LongReady())
	return name, b.c.AgentIdentity(b, name)
}

type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

// over divides sample by sample, which takes out the machine's drift from one round to the next.
func (s samples) over(base samples) (ratios samples) {
	for i := range s {
		ratios = append(ratios, s[i]/base[i])
	}
	return ratios
}

func (s samples) String() string {
	return fmt.Sprintf("%.2f (%.2f to %.2f)", s.median(), slices.Min(s), slices.Max(s))
}

func report(what string, value any) { fmt.Printf("%-62s %v\n", what, value) }

func target(what string, got, limit float64) {
	verdict := "met"
	if got > limit {
		verdict = "MISSED"
	}
	report(what, fmt.Sprintf("%.2f; target %g: %s", got, limit, verdict))
}
