package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// checkout is a copy of the installs and their scripts, on a cluster with no nodes. It builds no image.
type checkout struct {
	*testing.T
	c   *cluster.Cluster
	dir string
}

func newCheckout(t *testing.T) checkout {
	t.Parallel()
	dir := t.TempDir()
	root := cluster.Root(t)
	cluster.Run(t, cluster.Command(t, "cp", "-R", root+"/Makefile", root+"/deploy", root+"/scripts", dir))
	image := "#!/bin/sh\necho sha256:" + strings.Repeat("a", 64)
	cluster.Check(t, os.WriteFile(dir+"/scripts/image", []byte(image), 0o700))
	return checkout{t, cluster.Start(t), dir}
}

func (c checkout) make(args ...string) string {
	c.Helper()
	return cluster.Run(c, c.c.Command(c, "make", append([]string{"-C", c.dir, "IMAGE=example.test/nodesweep"}, args...)...))
}

func (c checkout) config() string {
	return strings.TrimSpace(c.c.Kubectl(c, "get", "-n", cluster.Namespace, "configmap/nodesweep", "-o", `jsonpath={.data.config\.yaml}`))
}

func (c checkout) editInCluster(config string) {
	c.c.Kubectl(c, "patch", "-n", cluster.Namespace, "configmap/nodesweep", "-p", fmt.Sprintf(`{"data": {"config.yaml": %q}}`, config))
}

func (c checkout) editInRepository(config string) {
	path := filepath.Join(c.dir, "deploy/base/config.yaml")
	text, err := os.ReadFile(path)
	cluster.Check(c, err)
	head, _, _ := strings.Cut(string(text), "config.yaml: |\n")
	cluster.Check(c, os.WriteFile(path, []byte(head+"config.yaml: |\n    "+config+"\n"), 0o600))
}

// namespace is its labels, and when its deletion began. With no controllers, a deleted one never goes.
func (c checkout) namespace() string {
	return c.c.Kubectl(c, "get", "namespace", cluster.Namespace, "-o", "jsonpath={.metadata.labels} deleted:{.metadata.deletionTimestamp}.")
}

func TestDeployKeepsAnEditThatWasMadeInTheCluster(t *testing.T) {
	c := newCheckout(t)
	c.make("deploy")
	expectText(t, c.namespace(), `enforce":"restricted`)
	c.editInCluster("namespaces: {exclude: [payments]}")
	c.make("deploy")
	expect(t, "beside the shipped config", c.config(), "namespaces: {exclude: [payments]}")

	c.editInRepository("settleTime: 1m")
	expectText(t, c.make("deploy"), "It replaces", "exclude: [payments]")
	expect(t, "after an edit in the repository", c.config(), "settleTime: 1m")

	c.editInCluster("settleTime: 2m")
	c.make("deploy")
	expect(t, "beside an edit that has been applied", c.config(), "settleTime: 2m")
}

func TestDeploySaysWhatItsListLeavesOut(t *testing.T) {
	c := newCheckout(t)
	c.make("deploy", "COMPONENTS=journal,quiet-reboot,report")
	said := c.make("deploy", "COMPONENTS=journal")
	expectText(t, said, "Turning off quiet-reboot", "COMPONENTS leaves out report. Its objects stay")
	expectNoText(t, said, "Turning off journal")
	expectText(t, c.make("deploy"), "Keeping what is installed: COMPONENTS=journal,report\n")
}

func TestDeployAndUndeployLeaveAnothersNamespaceAlone(t *testing.T) {
	c := newCheckout(t)
	c.c.CreateNamespace(t, cluster.Namespace)
	c.c.Kubectl(t, "create", "-n", cluster.Namespace, "configmap", "theirs")
	before := c.namespace()
	c.make("deploy", "COMPONENTS=journal")
	c.make("undeploy")
	expect(t, "the namespace", c.namespace(), before)
	left := c.c.Kubectl(t, "get", "-n", cluster.Namespace, "daemonsets,configmaps,serviceaccounts,resourcequotas,clusterroles,clusterrolebindings", "-o", "name")
	expectText(t, left, "configmap/theirs")
	expect(t, "something of ours is left", strings.Contains(left, "nodesweep"), false)
}

func TestUndeployRemovesItsOwnNamespaceOnlyIfThatHoldsNothingElse(t *testing.T) {
	c := newCheckout(t)
	c.make("deploy")
	c.c.Kubectl(t, "create", "-n", cluster.Namespace, "secret", "generic", "theirs")
	c.c.Apply(t, "---\n{apiVersion: v1, kind: Event, metadata: {namespace: default, name: swept}, source: {component: nodesweep}, involvedObject: {kind: Node, name: a}}")
	expectText(t, c.make("undeploy"), "also holds: secret/theirs", `event "swept" deleted`)
	expectText(t, c.namespace(), "deleted:.")

	c.c.Kubectl(t, "delete", "-n", cluster.Namespace, "secret", "theirs")
	expectText(t, c.make("undeploy", "TIMEOUT=1s"), "is still terminating")
	expectText(t, c.namespace(), "deleted:2")
}
