package workload

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/kube"
)

func podOf(apiVersion, owner string, labels ...string) *Pod {
	in := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: "p", Labels: map[string]string{}}, Spec: corev1.PodSpec{NodeName: "n"}}
	if kind, name, isOwned := strings.Cut(owner, "/"); isOwned {
		in.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, Controller: new(true)}}
	}
	for _, label := range labels {
		in.Labels[label] = "1"
	}
	return NewPod(in)
}

func TestWorkloadOfAPod(t *testing.T) {
	lineage := Lineage{
		{"x", "ReplicaSet/shop-1"}:     {APIVersion: "flagger.app/v1", Kind: "Canary", Name: "shop"},
		{"x", "ReplicaSet/released-1"}: nil,
	}
	for want, p := range map[string]*Pod{
		"v1 Pod/p":                         podOf("", ""),
		"longhorn.io/v1beta2 Node/n":       podOf("longhorn.io/v1beta2", "Node/n"),
		"apps/v1 StatefulSet/db":           podOf("apps/v1", "StatefulSet/db"),
		"kruise.io/v1 StatefulSet/db":      podOf("kruise.io/v1", "StatefulSet/db"),
		"apps/v1 Deployment/web":           podOf("apps/v1", "ReplicaSet/web-1", "pod-template-hash"),
		"argoproj.io/v1alpha1 Rollout/web": podOf("apps/v1", "ReplicaSet/web-1", "rollouts-pod-template-hash"),
		"apps/v1 ReplicaSet/web-1":         podOf("apps/v1", "ReplicaSet/web-1"),
		"flagger.app/v1 Canary/shop":       podOf("apps/v1", "ReplicaSet/shop-1"),
		"apps/v1 ReplicaSet/released-1":    podOf("apps/v1", "ReplicaSet/released-1", "pod-template-hash"),
	} {
		if got := Of(&p.State.Identity, lineage); got.APIVersion+" "+got.Workload != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestStaticPodIsAWorkloadOfItsOwn(t *testing.T) {
	pod := &podOf("v1", "Node/n").State.Identity
	want := Key{"x", "Pod/p"}
	if Of(pod, nil).Key != want || Of(pod, Lineage{ControllerOf(pod).Key: nil}).Key != want || KeyOf(pod) != want {
		t.Error(Of(pod, nil), KeyOf(pod))
	}
}

// Only paths and replies matter here. The integration tests ask a real server.
func serve(t *testing.T) (_ *Owners, requests *atomic.Int32) {
	const apps, things = "/apis/apps/v1/namespaces/x/", "/apis/example.test/v1/namespaces/x/things/"
	refusal := func(code int, message string) string {
		return fmt.Sprintf(`%d {"kind":"Status","apiVersion":"v1","status":"Failure","code":%[1]d,"message":%q}`, code, message)
	}
	replies := map[string]string{
		"/apis/apps/v1": `200 {"resources":[{"name":"deployments","kind":"Deployment","namespaced":true},{"name":"replicasets","kind":"ReplicaSet","namespaced":true},
			{"name":"daemonsets","kind":"DaemonSet","namespaced":true}]}`,
		"/apis/example.test/v1": `200 {"resources":[{"name":"things/scale","kind":"Scale"},{"name":"things","kind":"Thing","namespaced":true},{"name":"wides","kind":"Wide"}]}`,
		apps + "deployments":    `200 {"items":[{"kind":"Deployment","metadata":{"namespace":"x","name":"web"},"spec":{"replicas":3}}]}`,
		apps + "deployments/web": `200 {"kind":"Deployment","spec":{"replicas":3,"minReadySeconds":7},"metadata":{"ownerReferences":[{"apiVersion":"example.test/v1"}]},
			"status":{"conditions":[{"type":"ReplicaFailure","status":"True","message":"quota"}]}}`,
		apps + "deployments/going":      `200 {"kind":"Deployment","metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z"},"spec":{"replicas":3}}`,
		apps + "deployments/secret":     refusal(403, `User "u" cannot get it`),
		apps + "daemonsets/logs":        `200 {"kind":"DaemonSet","status":{"desiredNumberScheduled":5}}`,
		apps + "replicasets/web-1":      `200 {"kind":"ReplicaSet","spec":{"replicas":1}}`,
		apps + "replicasets/web-2":      `200 {"kind":"ReplicaSet","spec":{"replicas":2}}`,
		apps + "replicasets/orphan-1":   `200 {"kind":"ReplicaSet","spec":{"replicas":2}}`,
		apps + "replicasets/of-a-thing": `200 {"kind":"ReplicaSet","metadata":{"ownerReferences":[{"apiVersion":"example.test/v1","kind":"Thing","name":"scaled","controller":true}]}}`,
		apps + "replicasets/broken":     refusal(500, "etcd"),
		things + "scaled":               `200 {"kind":"Thing"}`,
		things + "scaled/scale":         `200 {"spec":{"replicas":4}}`,
		things + "countless":            `200 {"kind":"Thing"}`,
		things + "countless/scale":      refusal(500, "the spec replicas field does not exist"),
		"/apis/example.test/v1/wides/w": `200 {"kind":"Wide","spec":{"replicas":6}}`,
	}
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		code, body, _ := strings.Cut(cmp.Or(replies[r.URL.Path], refusal(404, "not found")), " ")
		status, _ := strconv.Atoi(code)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "` + server.URL + `"}}]}`
	if err := os.WriteFile(kubeconfig, []byte("---\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := kube.NewReader(kube.Options{Kubeconfig: kubeconfig})
	if err != nil {
		t.Fatal(err)
	}
	return NewOwners(client), requests
}

func ofDeployment(name string) *Pod {
	return podOf("apps/v1", "ReplicaSet/"+name+"-1", "pod-template-hash")
}

func TestWhatAPodsWorkloadWants(t *testing.T) {
	owners, _ := serve(t)
	for p, want := range map[*Pod]string{
		ofDeployment("web"):                         "Deployment/web 3",
		ofDeployment("orphan"):                      "Deployment/orphan 2",
		ofDeployment("going"):                       "Deployment/going 0 gone",
		ofDeployment("secret"):                      "Deployment/secret -1 unread",
		podOf("apps/v1", "DaemonSet/logs"):          "DaemonSet/logs 5",
		podOf("apps/v1", "ReplicaSet/of-a-thing"):   "Thing/scaled 4",
		podOf("apps/v1", "ReplicaSet/web-2"):        "ReplicaSet/web-2 2",
		podOf("apps/v1", "ReplicaSet/deleted"):      "ReplicaSet/deleted 0 gone",
		podOf("apps/v1", "ReplicaSet/broken"):       "ReplicaSet/broken -1 unread",
		podOf("example.test/v1", "Thing/countless"): "Thing/countless -1",
		podOf("example.test/v1", "Wide/w"):          "Wide/w 6",
		podOf("unserved.test/v1", "Thing/t"):        "Thing/t -1",
	} {
		c := owners.Controller(t.Context(), &p.State.Identity)
		got := fmt.Sprint(owners.KeyOf(t.Context(), p).Workload, " ", c.Wants)
		if c.Gone {
			got += " gone"
		}
		if c.Unread != nil {
			got += " unread"
		}
		if got != want {
			t.Errorf("got %s (%v), want %s", got, c.Unread, want)
		}
	}
}

func TestOnlyTheNodesWorkloadsAreAskedAndEachOfTheirSets(t *testing.T) {
	owners, _ := serve(t)
	second, elsewhere := ofDeployment("web"), ofDeployment("secret")
	second.State.OwnerName = "web-2"
	elsewhere.Node = "other"
	got := owners.ReadFor(t.Context(), []*Pod{ofDeployment("web"), second, elsewhere, podOf("v1", "Node/n")}, "n").ByKey
	web := got[Key{"x", "Deployment/web"}]
	if len(got) != 3 || got[Key{"x", "ReplicaSet/web-2"}].Wants != 2 || web.MinReady != 7*time.Second || web.Failure != "quota" || !hasCustomOwner(web.Owners) {
		t.Errorf("%+v", got)
	}
}

func TestListedKindsAreAskedOnce(t *testing.T) {
	owners, requests := serve(t)
	owners.ListTheCommonKinds("x")
	for range 3 {
		web := owners.Controller(t.Context(), &ofDeployment("web").State.Identity)
		orphan := owners.Controller(t.Context(), &ofDeployment("orphan").State.Identity)
		if web.Wants != 3 || orphan.Wants != 2 {
			t.Errorf("%+v, %+v", web, orphan)
		}
	}
	if n := requests.Load(); n != 3 { // the list, the API's kinds, and the ReplicaSet
		t.Errorf("%d requests", n)
	}
}
