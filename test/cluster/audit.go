package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Audit is the path of a server's audit log, written under test/lab/audit.yaml.
type Audit string

// Request is one entry of the audit log.
type Request struct {
	Verb, UserAgent, Stage, RequestURI string
	User                               struct{ Extra map[string][]string }
	ObjectRef                          struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus                     struct{ Code int }
	RequestObject, ResponseObject      json.RawMessage
	Received                           time.Time `json:"requestReceivedTimestamp"`
	Answered                           time.Time `json:"stageTimestamp"`
}

// Requests returns the entries whose text contains the filter, once each.
func (a Audit) Requests(t T, filter string) (requests []Request) {
	t.Helper()
	content, err := os.ReadFile(string(a))
	Check(t, err)
	for line := range bytes.Lines(content) {
		var r Request
		// A server that is killed, or still writing, leaves part of a line.
		if !bytes.Contains(line, []byte(filter)) || json.Unmarshal(line, &r) != nil {
			continue
		}
		if opened := r.Verb == "watch" && r.ResponseStatus.Code == http.StatusOK; !opened || r.Stage == "ResponseStarted" {
			requests = append(requests, r)
		}
	}
	return requests
}

// Deletion is a pod that nodesweep deleted, as the server had it at that moment.
type Deletion struct {
	Request
	Pod corev1.Pod
}

// Deletions returns nodesweep's successful deletes, among the entries that contain the filter.
func (a Audit) Deletions(t T, filter string) (deletions []Deletion) {
	t.Helper()
	for _, r := range a.Requests(t, filter) {
		if strings.HasPrefix(r.Verb, "delete") && strings.HasPrefix(r.UserAgent, "nodesweep/") && r.ResponseStatus.Code < 300 {
			d := Deletion{Request: r}
			Check(t, json.Unmarshal(r.ResponseObject, &d.Pod))
			deletions = append(deletions, d)
		}
	}
	return deletions
}

// Wrong says why an agent with the default owners must not have made this deletion. It shares no code with the rule.
func (d Deletion) Wrong() error {
	pod, owner := &d.Pod, OwnerKind(&d.Pod)
	_, kept := pod.Annotations["nodesweep/keep"]
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	agentNode := d.User.Extra["authentication.kubernetes.io/node-name"]
	if d.Verb != "delete" || !Terminated(pod) || kept || mirror || !slices.Equal(agentNode, []string{pod.Spec.NodeName}) ||
		!slices.Contains([]string{"ReplicaSet", "StatefulSet", "DaemonSet"}, owner) {
		return fmt.Errorf("wrongly deleted %s/%s: phase %s, owner %s, annotations %v, on %s, by the agent of %v",
			pod.Namespace, pod.Name, pod.Status.Phase, owner, pod.Annotations, pod.Spec.NodeName, agentNode)
	}
	return nil
}

// Judge fails if any deletion was wrong, or is not in the log with its evidence.
func Judge(t T, deletions []Deletion, log Log) {
	t.Helper()
	evidence := map[string]Line{}
	for _, line := range log.Lines(t, "") {
		if line["cause"] != nil && line["containers"] != nil {
			evidence[line.Text("uid")] = line
		}
	}
	for _, d := range deletions {
		Check(t, d.Wrong())
		if line := evidence[string(d.Pod.UID)]; line["pod"] != d.Pod.Name || line["ownerKind"] != OwnerKind(&d.Pod) {
			t.Fatalf("%s was deleted, and the log has no evidence of it", d.Pod.Name)
		}
	}
}
