package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nodesweep/nodesweep/internal/record"
)

func TestWhatARebootWouldCutShortOrLose(t *testing.T) {
	s := &RebootState{kubelets: map[string]*kubelet{"down": {err: errors.New("no answer")}}}
	for name, settings := range map[string]string{
		"talos": `{"shutdownGracePeriod": "30s", "shutdownGracePeriodCriticalPods": "10s"}`, "k3s": `{"shutdownGracePeriod": "0s"}`,
		"groups": `{"shutdownGracePeriodByPodPriority": [{"priority": 1000, "shutdownGracePeriodSeconds": 90}, {"priority": 10, "shutdownGracePeriodSeconds": 40}]}`,
	} {
		s.kubelets[name] = &kubelet{address: "10.0.0.4"}
		if err := json.Unmarshal([]byte(settings), s.kubelets[name]); err != nil {
			t.Fatal(err)
		}
	}
	add := func(workload, node string, grace, priority int64, ready bool) {
		kind, name, _ := strings.Cut(workload, "/")
		s.pods = append(s.pods, runningPod{record.Identity{Namespace: "a", Pod: "p", Workload: workload, OwnerKind: kind, OwnerUID: name}, node, grace, priority, ready, kind == "Job"})
	}
	add("StatefulSet/db", "talos", 120, 0, true)
	add("StatefulSet/db", "k3s", 120, 0, true)
	add("Deployment/mail", "talos", 60, 0, true)
	add("Deployment/web", "talos", 30, 0, true)
	add("Deployment/web", "down", 30, 0, false)
	add("DaemonSet/csi", "talos", 45, record.CriticalPriority, true)
	add("DaemonSet/pg", "talos", 1800, 0, true)
	add("DaemonSet/high", "groups", 90, 5000, true)
	add("DaemonSet/low", "groups", 90, 0, true)
	add("Job/last", "talos", 30, 0, true)
	add("Job/again", "talos", 30, 0, true)
	add("", "talos", 30, 0, true)
	if err := json.Unmarshal([]byte(`[{"metadata": {"uid": "last"}, "spec": {"backoffLimit": 2}, "status": {"failed": 2}},
		{"metadata": {"uid": "again"}, "spec": {"backoffLimit": 2}, "status": {"failed": 1}}]`), &s.jobs); err != nil {
		t.Fatal(err)
	}

	r, got := ExamineReboot(s, Options{}), ""
	for _, f := range r.Findings {
		_, patch, _ := strings.Cut(f.Command, "extraConfig")
		got += fmt.Sprintln(f.Check, f.Kind+"/"+f.Name, f.Node, strings.FieldsFunc(patch, func(r rune) bool { return r < '0' || r > '9' }))
	}
	const want = `no-graceful-shutdown Node/k3s k3s [30 10]
grace-cut-short DaemonSet/low groups []
grace-cut-short DaemonSet/csi talos [165 45]
grace-cut-short StatefulSet/db talos [165 45]
grace-cut-short Deployment/mail talos [165 45]
grace-cut-short DaemonSet/pg talos []
all-on-one-node Deployment/web talos []
not-replaced Job/last talos []
not-replaced Pod/p talos []
`
	if got != want || len(r.NotRun) != 2 || fmt.Sprint(r.SingleReplicas) != "[a/Deployment/mail]" {
		t.Errorf("%s%+v %v", got, r.NotRun, r.SingleReplicas)
	}
}
