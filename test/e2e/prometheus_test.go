//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/test/cluster"
)

const prometheusAddress = "127.0.0.1:9090" // on the lab's own network

type prometheus struct {
	*lab
	started time.Time
	client  *http.Client
	// late hides node-1's agent from discovery, so that its sweep comes before its first scrape.
	late atomic.Bool
}

// startPrometheus scrapes the agents with the shipped PodMonitor's relabelings, as the Operator would, but more often.
func (l *lab) startPrometheus() *prometheus {
	p := &prometheus{lab: l, started: time.Now(), client: &http.Client{Transport: &http.Transport{DialContext: l.dial}}}
	var monitor struct {
		Spec struct {
			PodMetricsEndpoints []struct{ Relabelings json.RawMessage }
		}
	}
	content, err := os.ReadFile(cluster.Root(l) + "/deploy/monitoring/podmonitor.yaml")
	cluster.Check(l, err)
	cluster.Check(l, yaml.Unmarshal(content, &monitor))
	relabelings := strings.NewReplacer("sourceLabels", "source_labels", "targetLabel", "target_label").
		Replace(string(monitor.Spec.PodMetricsEndpoints[0].Relabelings))
	config := cluster.WriteFile(l, "prometheus.yaml", fmt.Sprintf(`
scrape_configs:
  - job_name: nodesweep
    scrape_interval: 5s
    file_sd_configs: [{files: [%s]}]
    relabel_configs: %s`, l.discoverAgents(&p.late), relabelings))

	server := l.command("exec", "prometheus", "--config.file", config, "--storage.tsdb.path", l.TempDir(), "--web.listen-address", prometheusAddress)
	cluster.Check(l, server.Start())
	l.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	p.awaitScrapes()
	p.late.Store(true)
	return p
}

func (p *prometheus) awaitScrapes() {
	p.await("three agents to be scraped", func() bool { return p.query("count(nodesweep_build_info)", nil)[""] == 3 })
}

// discoverAgents keeps a file of targets with the labels of Kubernetes discovery, which Debian's Prometheus lacks.
func (l *lab) discoverAgents(late *atomic.Bool) (file string) {
	file = cluster.WriteFile(l, "targets.json", "[]")
	var running sync.WaitGroup
	l.Cleanup(running.Wait)
	running.Go(func() {
		for ; l.Context().Err() == nil; time.Sleep(2 * time.Second) {
			list, err := l.admin.CoreV1().Pods(cluster.Namespace).List(l.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"})
			if err != nil {
				continue
			}
			targets := []any{}
			for _, p := range list.Items {
				if p.Spec.NodeName == "node-1" && late.Load() {
					continue
				}
				targets = append(targets, map[string]any{"targets": []string{p.Status.PodIP + ":9808"}, "labels": map[string]string{
					"pod": p.Name, "__meta_kubernetes_pod_node_name": p.Spec.NodeName,
					"__meta_kubernetes_pod_container_id": p.Status.ContainerStatuses[0].ContainerID,
				}})
			}
			content, err := json.Marshal(targets)
			if err = errors.Join(err, os.WriteFile(file+".next", content, 0o600), os.Rename(file+".next", file)); err != nil {
				l.Error(err)
			}
		}
	})
	return file
}

// query maps each series' node and cause to its value, or over a range to the sum of its values.
func (p *prometheus) query(expr string, over url.Values) map[string]float64 {
	path, params := "query", url.Values{"query": {expr}}
	if over.Has("step") {
		path = "query_range"
	}
	maps.Copy(params, over)
	req, err := http.NewRequestWithContext(p.Context(), http.MethodGet, "http://"+prometheusAddress+"/api/v1/"+path+"?"+params.Encode(), nil)
	cluster.Check(p, err)
	resp, err := p.client.Do(req)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric struct{ Node, Cause, Reason, Workload, Outcome, Kind string }
				Value  [2]any
				Values [][2]any
			}
		}
	}
	if json.NewDecoder(resp.Body).Decode(&answer) == nil && answer.Error != "" {
		p.Fatalf("%s: %s", expr, answer.Error)
	}
	sums := map[string]float64{}
	for _, r := range answer.Data.Result {
		for _, sample := range append(r.Values, r.Value) {
			value, _ := strconv.ParseFloat(fmt.Sprint(sample[1]), 64)
			sums[strings.TrimSpace(r.Metric.Node+" "+r.Metric.Cause+r.Metric.Reason+r.Metric.Workload+r.Metric.Kind+" "+r.Metric.Outcome)] += value
		}
	}
	return sums
}

// expectTrueCounts compares every panel with the audit log and the cluster, after a rolling reboot.
func (p *prometheus) expectTrueCounts() {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	content, err := os.ReadFile(cluster.Root(p) + "/deploy/helm/files/nodesweep.json")
	cluster.Check(p, err)
	cluster.Check(p, json.Unmarshal(content, &dashboard))
	panels := map[string]string{}
	for _, panel := range dashboard.Panels {
		panels[panel.Title] = panel.Targets[0].Expr
	}
	check := func(title, timeRange string, over url.Values, want map[string]float64) {
		p.Helper()
		expr := strings.NewReplacer("$__range", timeRange, "$__interval", "1m", "$node", ".*").Replace(panels[title])
		if got := p.query(expr, over); !maps.Equal(got, want) {
			p.Errorf("%s over %s: got %v, want %v", title, timeRange, got, want)
		}
	}
	at := func(t time.Time) string { return fmt.Sprint(t.Unix()) }

	// A pod that crashed waits an hour, and a second, later sweep gives a counter that the range cuts through.
	p.late.Store(false)
	p.awaitScrapes()
	time.Sleep(12 * time.Second)
	before, cut := p.sweptByNodeAndCause(), time.Now()
	p.addPod("crashed", "node-2", cluster.Exited(1))
	p.addPod("late", "node-2", cluster.ShutDown)
	p.await("the late pod to go", func() bool { return len(p.leftovers("node-2")) == 1 })
	time.Sleep(12 * time.Second)
	swept, total := p.sweptByNodeAndCause(), 0.0
	for _, n := range swept {
		total += n
	}

	whole := time.Since(p.started).Round(time.Second).String()
	check("Pods swept", whole, nil, map[string]float64{"": total})
	check("Swept by node and cause", whole, nil, swept)
	// The range begins in the quiet before the cut, since the late pod's sweep and a scrape can both follow it within a second.
	check("Swept by node and cause", (time.Since(cut) + 3*time.Second).Round(time.Second).String(), nil, map[string]float64{"node-2 shutdown": 1})
	check("Swept by node and cause", whole, url.Values{"time": {at(cut)}}, before)
	check("Swept over time", "", url.Values{"start": {at(p.started)}, "end": {at(time.Now().Add(time.Minute))}, "step": {"60"}}, swept)
	check("Waiting pods", "", nil, map[string]float64{"node-1": 0, "node-2": 1, "node-3": 0})
	check("Agents connected", "", nil, map[string]float64{"": 3})
	check("Agents cut off", "", nil, map[string]float64{"": 0})
	check("Agents rejecting the config", "", nil, map[string]float64{"": 0})
	check("Failed deletes", whole, nil, map[string]float64{})
	check("Agents down", "", nil, map[string]float64{"": 0})
	check("Last reboot", "", nil, map[string]float64{"node-1 graceful": 1, "node-2 graceful": 1, "node-3 graceful": 1})
	// A pod whose kill the kubelet had no time to post restarts in place, and counts all the same.
	killed := float64(len(p.pods("apps", func(pod *corev1.Pod) bool {
		return pod.Labels["app"] == "stubborn" && slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
			return s.LastTerminationState.Terminated != nil && s.LastTerminationState.Terminated.ExitCode == 137
		})
	})))
	for _, d := range p.audit.Deletions(p, "nodesweep/") {
		if d.Pod.Labels["app"] == "stubborn" && d.Pod.Status.Reason == "Terminated" {
			killed++
		}
	}
	check("Unclean exits by workload", "7d", nil, map[string]float64{"Deployment/stubborn killed": killed})
	last := p.query(strings.NewReplacer("$__range", "7d", "$node", ".*").Replace(panels["Last sweep"]), nil)
	if len(last) != 3 || last["node-1"] > float64(cut.UnixMilli()) || last["node-2"] < float64(cut.UnixMilli()) {
		p.Errorf("last sweeps: %v, and only node-2 had one after %d", last, cut.UnixMilli())
	}
	agent := strings.TrimSpace(p.do("on", "node-3", "pgrep", "-f", "^/nodesweep run")) // in that node's own PID namespace
	p.do("on", "node-3", "kill", "-STOP", agent)
	p.await("an agent to be down", func() bool { return p.query(strings.ReplaceAll(panels["Agents down"], "$node", ".*"), nil)[""] == 1 })
	check("Agents connected", "", nil, map[string]float64{"": 2})
	p.do("on", "node-3", "kill", "-CONT", agent)
	p.agentLog("node-3")
	if len(panels) != 12 {
		p.Errorf("the dashboard has %d panels, and this test knows 12", len(panels))
	}
	p.Logf("swept %v; increase() gives %.1f of %v", swept, p.query("sum(increase(nodesweep_pods_swept_total["+whole+"]))", nil)[""], total)
	p.kubectl("delete", "-n", "apps", "pod/crashed")
}

func (p *prometheus) sweptByNodeAndCause() map[string]float64 {
	causes, swept := map[string]string{}, map[string]float64{}
	for _, node := range []string{"node-1", "node-2", "node-3"} {
		for _, line := range p.agentLog(node).Lines(p, "swept pod") {
			causes[line.Text("uid")] = line.Text("cause")
		}
	}
	for _, d := range p.audit.Deletions(p, "nodesweep/") {
		swept[d.Pod.Spec.NodeName+" "+causes[string(d.Pod.UID)]]++
	}
	return swept
}

// addPod gives a ReplicaSet a pod that ended before it was bound, so that no kubelet starts it.
func (p *prometheus) addPod(name, node string, how cluster.Shape) {
	owner := p.pods("apps", func(p *corev1.Pod) bool { return cluster.OwnerKind(p) == "ReplicaSet" })[0].OwnerReferences
	pod := cluster.Pod("apps", name, "", how, cluster.Ownerless, func(p *corev1.Pod) { p.Labels, p.Spec.SchedulerName = nil, "none" })
	cluster.Check(p, (&cluster.Cluster{Admin: p.admin}).CreatePod(p.Context(), pod))
	pods := p.admin.CoreV1().Pods("apps")
	pod.OwnerReferences = owner // Only now: a ReplicaSet would release a live pod that it does not select.
	_, err := pods.Update(p.Context(), pod, metav1.UpdateOptions{})
	cluster.Check(p, err)
	cluster.Check(p, pods.Bind(p.Context(), &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{}))
}
