//go:build linux

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/test/cluster"
)

// The shop's containers write down what they themselves do, on their node's disk. That is what the history is compared with.
const prelude = `PATH=/tmp; /bin/busybox mkdir -p /tmp; /bin/busybox --install -s /tmp
note() { echo "$1 $(date +%s) $2" >>/truth/$UID; }
say() { echo "$1"; note said "$1"; }
leave() { note exited $1; exit $1; }
work() { for i in $(seq $(($1 * 2))); do note alive; sleep 0.5; done; }
`

// workload is one pod of some kind, and what it does on SIGTERM.
type workload struct {
	kind, name string
	grace      int
	onTerm     string
	// More of the pod's spec, of its container, and of its script.
	spec, container, start string
}

const hang = `say "checkpoint of $RUN starting"; work 999`

func (w workload) manifest(node string) string {
	script := fmt.Sprintf(`%sRUN=$(cat /proc/sys/kernel/random/uuid); stop() { %s; }; trap 'note told; stop' TERM; note started; say "run $RUN"; %s
sleep inf & wait`, prelude, cmp.Or(w.onTerm, "leave 0"), w.start)
	quoted, _ := json.Marshal(strings.ReplaceAll(script, "$", "$$"))
	// A node that has been silent for a second loses these pods, where the default is five minutes.
	spec := fmt.Sprintf(`{nodeSelector: {kubernetes.io/hostname: %s}, terminationGracePeriodSeconds: %d, %s
    tolerations: [{key: node.kubernetes.io/unreachable, effect: NoExecute, operator: Exists, tolerationSeconds: 1}],
    volumes: [{name: truth, hostPath: {path: /var/log/truth, type: DirectoryOrCreate}}],
    containers: [{name: app, image: "example.test/busybox:1", command: [/bin/busybox, sh, -c, %s], %s
      env: [{name: UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}], volumeMounts: [{name: truth, mountPath: /truth}]}]}`,
		node, cmp.Or(w.grace, 30), w.spec, quoted, w.container)
	meta, template := fmt.Sprintf("namespace: shop, name: %s, labels: {app: %[1]s}", w.name), fmt.Sprintf("template: {metadata: {labels: {app: %s}}, spec: %s}", w.name, spec)
	switch w.kind {
	case "Job":
		return fmt.Sprintf("---\n{apiVersion: batch/v1, kind: Job, metadata: {%s}, spec: {backoffLimit: 0, %s}}\n", meta, template)
	case "Cluster":
		meta += ", ownerReferences: [{apiVersion: postgres.example.test/v1, kind: Cluster, name: " + w.name + ", uid: c0, controller: true}]"
		fallthrough
	case "Pod":
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {%s}, spec: %s}\n", meta, spec)
	}
	return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: %s, metadata: {%s}, spec: {selector: {matchLabels: {app: %s}}, %s}}\n", w.kind, meta, w.name, template)
}

// open returns the workloads' pods, once each has one that has started. It replaces those that nothing else does.
func (l *lab) open(node string, workloads ...workload) (pods []corev1.Pod) {
	manifest := "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: shop, name: default}}\n"
	for _, w := range workloads {
		ended := l.pods("shop", func(p *corev1.Pod) bool { return p.Labels["app"] == w.name && cluster.Terminated(p) })
		if manifest += w.manifest(node); w.kind == "Job" && len(l.pods("shop", func(p *corev1.Pod) bool { return p.Labels["app"] == w.name && isReady(p) })) == 0 ||
			len(ended) > 0 && (w.kind == "Pod" || w.kind == "Cluster") {
			l.kubectl("delete", "-n", "shop", "jobs,pods", "-l", "app="+w.name)
		}
	}
	file := cluster.WriteFile(l, "shop.yaml", manifest)
	l.await("the shop to be applied", func() bool { return l.try("kubectl", "apply", "-f", file).Status == 0 })
	l.await("the shop's pods on "+node, func() bool {
		pods = l.pods("shop", func(p *corev1.Pod) bool { return p.Spec.NodeName == node && !cluster.Terminated(p) })
		return len(pods) == len(workloads) && !slices.ContainsFunc(pods, func(p corev1.Pod) bool {
			last := l.runs(&p)
			return p.DeletionTimestamp != nil || len(last) == 0 || p.Labels["app"] != "looping" && (!isReady(&p) || last[len(last)-1].told != 0)
		})
	})
	return pods
}

// run is what one run of a container did, with times in Unix seconds.
type run struct {
	started, told, last int64
	exit                *int
	said                string
}

func (l *lab) runs(pod *corev1.Pod) (runs []run) {
	text, _ := os.ReadFile(fmt.Sprintf("%s/nodes/%s/var/log/truth/%s", l.dir, pod.Spec.NodeName, pod.UID))
	for line := range strings.Lines(string(text)) {
		words := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		at, err := strconv.ParseInt(words[1], 10, 64)
		if err != nil { // Its date was killed under it.
			continue
		}
		if words[0] == "started" {
			runs = append(runs, run{started: at})
		}
		r := &runs[len(runs)-1]
		switch r.last = at; words[0] {
		case "told":
			r.told = cmp.Or(r.told, at)
		case "said":
			r.said = words[2]
		case "exited":
			code, _ := strconv.Atoi(words[2])
			r.exit = &code
		}
	}
	return runs
}

// runBefore is the last that started by the given time.
func (l *lab) runBefore(pod *corev1.Pod, t time.Time) run {
	runs := slices.DeleteFunc(l.runs(pod), func(r run) bool { return r.started > t.Unix() })
	return runs[len(runs)-1]
}

func (r run) outcome() record.Outcome {
	switch {
	case r.exit == nil && r.told == 0:
		return record.Lost
	case r.exit == nil:
		return record.Killed
	case *r.exit == 0:
		return record.Clean
	}
	return record.Failed
}
