package history

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// NotReady is a workload of a node's latest reboot that has fewer Ready pods than it wants.
type NotReady struct {
	Node      string `json:"node"`
	Namespace string `json:"namespace"`
	Workload  string `json:"workload"`
	Ready     int    `json:"ready"`
	Wants     int    `json:"wants"`
	Why       string `json:"why"`
}

// ReadReadiness finds those, among the reboots that are shown. A workload with no pod that is
// unready, and some that are Ready, is taken to have all that it wants.
func (h *History) ReadReadiness(ctx context.Context, r *kube.Reader) error {
	owners, nodes := map[workload.Key]record.Identity{}, map[workload.Key][]string{}
	for _, p := range h.Periods() {
		for _, l := range p.Pods {
			if key, kept := workload.KeyOf(l.Identity); kept && h.isLatest(p) && !slices.Contains(nodes[key], p.Node) {
				owners[key], nodes[key] = l.Identity, append(nodes[key], p.Node)
			}
		}
	}
	if len(owners) == 0 {
		return nil
	}
	pods := map[workload.Key][]*workload.Pod{}
	_, err := r.EachWholePod(ctx, kube.PodQuery{Namespace: h.Filter.Namespace}, func(in *corev1.Pod) {
		if p := workload.NewPod(in); p != nil {
			if key, _ := workload.KeyOf(p.Identity); nodes[key] != nil {
				pods[key] = append(pods[key], p)
			}
		}
	})
	if err != nil {
		return err
	}
	for _, key := range slices.SortedFunc(maps.Keys(owners), workload.Key.Compare) {
		unready := slices.DeleteFunc(slices.Clone(pods[key]), func(p *workload.Pod) bool { return p.Ready })
		ready := len(pods[key]) - len(unready)
		if ready > 0 && len(unready) == 0 {
			continue
		}
		wants, err := workload.Wants(ctx, r, owners[key])
		if err != nil && kube.AsError(err).Failure != kube.Forbidden {
			return err
		} else if wants == workload.Unknown {
			wants = len(pods[key])
		}
		for i := 0; ready < wants && i < len(nodes[key]); i++ {
			h.notReady = append(h.notReady, NotReady{nodes[key][i], key.Namespace, key.Workload, ready, wants, workload.Trouble(unready)})
		}
	}
	return nil
}

// HasNotReady is true if one is shown.
func (h *History) HasNotReady() bool { return len(h.notReady) > 0 }

func (h *History) isLatest(p *reboot.Period) bool {
	return p.When == reboot.Reboot && h.latest[p.Node] == p
}

func (h *History) notReadyLines(p *reboot.Period) (lines [][]string) {
	for _, n := range h.notReady {
		if n.Node == p.Node && h.isLatest(p) {
			lines = append(lines, []string{fmt.Sprintf("  Not ready now: %s/%s, %d of %d (%s).", n.Namespace, n.Workload, n.Ready, n.Wants, n.Why)})
		}
	}
	return lines
}
