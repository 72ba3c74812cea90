package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// documentedRights reads a command's rows of the table in the manual. They are by namespace, and under no name for the whole cluster.
func documentedRights(t *testing.T, command string) map[string][]rbacv1.PolicyRule {
	page, err := os.ReadFile(cluster.Root(t) + "/docs/commands.md")
	cluster.Check(t, err)
	_, section, _ := strings.Cut(string(page), "\n## Rights\n")
	section, _, _ = strings.Cut(section, "\n## ")
	quoted := func(cell string) (words []string) {
		for _, m := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cell, -1) {
			words = append(words, m[1])
		}
		return words
	}
	rules := map[string][]rbacv1.PolicyRule{}
	for line := range strings.Lines(section) {
		cells := strings.Split(line, "|")
		if len(cells) < 6 || !slices.Contains(quoted(cells[1]), command) {
			continue
		}
		namespace := strings.Join(quoted(cells[4]), "")
		for _, name := range quoted(cells[3]) {
			resource, group, _ := strings.Cut(name, ".")
			rules[namespace] = append(rules[namespace], rbacv1.PolicyRule{Verbs: quoted(cells[2]), APIGroups: []string{group}, Resources: []string{resource}})
		}
	}
	return rules
}

// accountWith returns the token of a new account that has only these rights.
func (s installed) accountWith(name string, rules map[string][]rbacv1.PolicyRule) (token string) {
	meta, rbac := metav1.ObjectMeta{Name: name}, s.c.Admin.RbacV1()
	s.c.Kubectl(s, "create", "serviceaccount", "-n", s.name, name)
	account := "--serviceaccount=" + s.name + ":" + name
	for namespace, own := range rules {
		if namespace == "" {
			_, err := rbac.ClusterRoles().Create(s.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: own}, metav1.CreateOptions{})
			cluster.Check(s, err)
			s.c.Kubectl(s, "create", "clusterrolebinding", name, "--clusterrole", name, account)
			continue
		}
		_, err := rbac.Roles(namespace).Create(s.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: own}, metav1.CreateOptions{})
		cluster.Check(s, err)
		s.c.Kubectl(s, "create", "rolebinding", "-n", namespace, name, "--role", name, account)
	}
	return strings.TrimSpace(s.c.Kubectl(s, "create", "token", "-n", s.name, name))
}

// runAs returns the requests that the server refused.
func (s installed) runAs(token string, args ...string) (r cluster.Result, refused []string) {
	const journal = `{"v":4,"ts":"NOW","msg":"node booted","node":"NODE","bootID":"b","previousBootID":"a","kind":"graceful","began":"NOW","backAt":"NOW"}
{"v":4,"ts":"NOW","msg":"pod ended","node":"NODE","bootID":"b","namespace":"NODE","uid":"u","seen":"node-back","phase":"Failed","outcome":"killed","workload":"Deployment/web","ownerKind":"ReplicaSet","ownerName":"web-1"}
{"v":4,"ts":"NOW","msg":"pod ended","node":"NODE","bootID":"b","namespace":"NODE","uid":"v","seen":"node-back","phase":"Failed","outcome":"clean","workload":"StatefulSet/db","ownerKind":"StatefulSet","ownerName":"db"}
{"msg":"dump ends"}
`
	kubelets := cluster.StandInForKubelets(func(_ string, _ []string, stdout, _ io.Writer) error {
		_, err := strings.NewReplacer("NODE", s.name, "NOW", time.Now().UTC().Format(time.RFC3339)).WriteString(stdout, journal)
		return err
	})
	var mu sync.Mutex
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		kubelets(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			server.ServeHTTP(&statusWatcher{w, func(status int) {
				mu.Lock()
				defer mu.Unlock()
				if status == http.StatusForbidden {
					refused = append(refused, r.Method+" "+r.URL.String())
				}
			}}, r)
		}))
	})
	kubeconfig, _ := s.proxy.Kubeconfig(s, token)
	r = cluster.Try(s, s.c.Command(s, binary, slices.Insert(args, 1, "--kubeconfig", kubeconfig)...))
	mu.Lock()
	defer mu.Unlock()
	return r, slices.Clone(refused)
}

type statusWatcher struct {
	http.ResponseWriter
	saw func(status int)
}

func (w *statusWatcher) WriteHeader(status int) {
	w.saw(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWatcher) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func installWithWorkloads(t *testing.T) installed {
	t.Parallel()
	c := cluster.Start(t)
	c.Install(t, "")
	s := installed{scene: bareScene(t, c)}
	s.agent = s.addNode(s.name, cluster.WithJournal)
	c.Kubectl(t, "create", "deployment", "-n", s.name, "mail", "--image", "i")
	c.Create(t, s.pod("mail", cluster.OfDeployment("mail"), ready), s.pod("bare", ready), s.pod("db", cluster.OwnedBy("apps/v1", "StatefulSet", "db"), ready))
	return s
}

func TestEachCommandWorksWithExactlyItsDocumentedRights(t *testing.T) {
	s := installWithWorkloads(t)
	s.leftovers(1)
	s.addNode("the-peer", cluster.WithJournal)
	s.c.Kubectl(t, "label", "nodes", "--all", "node-role.kubernetes.io/control-plane=")
	for i, c := range []struct{ command, more, shows string }{
		{"plan", "--installed", "1 to delete"},
		{"status", "", "The install is DaemonSet"},
		{"doctor", "--node " + s.name, "No findings\\. The install"},
		{"doctor --reboot", "", "(?s)all-on-one-node.*no preferred addresses"}, // It may ask for the kubelet, and there is none.
		{"history", "", "StatefulSet|1 unclean"},
		{"history", "--summary --since 1d", "Last time: "},
		{"sweep", "--all-nodes --installed", "Swept 1 pod"},
		{"status --wait", "30s --node " + s.name, "swept"},
		{"follow", s.name + " --timeout 15s --ignore kube-system/Lease/apiserver -- false", "false failed"},
	} {
		token := s.accountWith(fmt.Sprint("operator-", i), documentedRights(t, c.command))
		r, refused := s.runAs(token, strings.Fields(c.command+" "+c.more)...)
		if len(refused) > 0 || !regexp.MustCompile(c.shows).MatchString(r.Stdout+r.Stderr) {
			t.Errorf("%s %s: refused %q, with %+v", c.command, c.more, refused, r)
		}
	}

	noExec := documentedRights(t, "history")
	delete(noExec, cluster.Namespace)
	r, _ := s.runAs(s.accountWith("developer", noExec), "history", "--summary")
	if !strings.HasPrefix(r.Stdout, s.name+" was not read: ") || r.Status != 1 {
		t.Errorf("a user who may read no journal gets %+v", r)
	}
}

func TestReportHasTheRightsThatItNeedsAndIsNotTakenForAnInstall(t *testing.T) {
	s := installWithWorkloads(t)
	s.c.Apply(t, cluster.Run(t, s.c.Command(t, cluster.Root(t)+"/scripts/manifest", "daemonset", "nodesweep:dev", "namespace,report")))
	job, err := s.c.Admin.BatchV1().CronJobs(cluster.Namespace).Get(t.Context(), "nodesweep-report", metav1.GetOptions{})
	cluster.Check(t, err)
	spec := job.Spec.JobTemplate.Spec.Template.Spec
	id := s.c.PodIdentity(t, s.name, spec)
	expect(t, "allowed", s.allowed(id, ""), "list-own-pods list-other-pods list-all-pods list-own-node list-other-node get-configmap")

	r, refused := s.runAs(id.Token, spec.Containers[0].Args...)
	// It does without the bindings, which only tell a look-alike from the install.
	if len(refused) != 1 || !strings.Contains(refused[0], "clusterrolebindings") || r.Status != 0 || !strings.Contains(r.Stdout, "Deployment/web") {
		t.Errorf("refused %q, with %+v", refused, r)
	}
	r, _ = s.runAs(id.Token, append(spec.Containers[0].Args, "--fail-on=unclean")...)
	expect(t, "exit status with --fail-on", r.Status, 1)

	s.c.Kubectl(t, "delete", "-n", cluster.Namespace, "daemonset/nodesweep")
	expectText(t, s.operate(nil, "history").Stderr, "not installed in this cluster\n")
}
