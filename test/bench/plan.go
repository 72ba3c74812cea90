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
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// What somebody would write in place of plan.
const (
	inPython = `import json, sys
for p in json.load(open(sys.argv[1]))["items"]:
    owners = [o["kind"] for o in p["metadata"].get("ownerReferences", []) if o.get("controller")]
    if p["status"]["phase"] in ("Succeeded", "Failed") and owners and owners[0] != "Job":
        print(p["metadata"]["namespace"], p["metadata"]["name"])`
	inJQ = `.items[] | select(.status.phase == "Succeeded" or .status.phase == "Failed")
| select(any(.metadata.ownerReferences[]?; .controller and .kind != "Job")) | "\(.metadata.namespace) \(.metadata.name)"`
)

// plan reads copies of a real leftover. Every pod is terminated, which is the costly case.
func plan(b *bench) {
	pod := b.realLeftover()
	inJSON := func(n int) (what, path string) {
		return fmt.Sprintf("%d pods, %d MiB of JSON", n, n*len(pod)/mib), b.copies(pod, n, `{"items": [`, ",", "]}")
	}

	what, path := inJSON(15)
	b.besideBaseline(what, b.runs, "plan", "-f", path)

	what, path = inJSON(15_000)
	own, old := b.besideBaseline(what, b.runs, "plan", "-f", path)
	// What is on the PATH may be a wrapper, with a start of its own.
	interpreter := strings.TrimSpace(cluster.Run(b, cluster.Command(b, "python3", "-c", "import sys; print(sys.executable)")))
	python := b.repeatWith(interpreter, "  a few lines of Python", b.runs, "-c", inPython, path)
	b.repeatWith("jq", "  jq", b.runs, "-r", inJQ, path)
	target("  times Python's CPU", own.cpu().median()/python.cpu().median(), 0.5)
	if old != nil {
		target("  times the baseline's memory", own.peak()/old.peak(), 1)
	}

	what, path = inJSON(150_000)
	table := b.repeat(what, min(b.runs, 3), "plan", "-f", path)
	asJSON := b.repeat("  with -o json", 1, "plan", "-f", path, "-o", "json")
	target("  highest peak, MiB", max(table.peak(), asJSON.peak()), 200)

	item, err := yaml.JSONToYAML(fmt.Appendf(nil, "[%s]", pod))
	cluster.Check(b, err)
	path = b.copies(item, 50*mib/len(item), "apiVersion: v1\nitems:\n", "", "kind: List\n")
	b.besideBaseline("50 MiB of YAML", min(b.runs, 3), "plan", "-f", path)
}

const leftoverName, leftoverOwner = "5bvtj", "6d69b69b54"

func (b *bench) realLeftover() []byte {
	content, err := os.ReadFile(filepath.Join(cluster.Root(b), "internal/policy/testdata/after-rolling-reboot.json"))
	cluster.Check(b, err)
	var list struct{ Items []json.RawMessage }
	cluster.Check(b, json.Unmarshal(content, &list))
	return list.Items[slices.IndexFunc(list.Items, func(item json.RawMessage) bool { return bytes.Contains(item, []byte(leftoverName)) })]
}

// copies gives each five a ReplicaSet of their own.
func (b *bench) copies(pod []byte, n int, before, between, after string) (path string) {
	file, err := os.Create(filepath.Join(b.TempDir(), "pods"))
	cluster.Check(b, err)
	out := bufio.NewWriter(file)
	for i := range n {
		renamed := bytes.ReplaceAll(pod, []byte(leftoverName), fmt.Append(nil, i))
		fmt.Fprintf(out, "%s%s", before, bytes.ReplaceAll(renamed, []byte(leftoverOwner), fmt.Appendf(nil, "h%09d", i/5)))
		before = between
	}
	fmt.Fprint(out, after)
	cluster.Check(b, cmp.Or(out.Flush(), file.Close()))
	return file.Name()
}
