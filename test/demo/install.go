package main

import (
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// install creates the objects of deploy/daemonset, which has no patches, so that the demo need not compile kubectl.
func install(t cluster.T, c *cluster.Cluster) {
	if !c.HasNodeIdentity() { // Such a server came from KUBEBUILDER_ASSETS, and kubectl with it.
		c.Install(t, "compat")
		return
	}
	for _, file := range []string{"namespace/namespace", "base/account", "base/config", "daemonset/role", "daemonset/daemonset"} {
		content, err := os.ReadFile(filepath.Join(cluster.Root(t), "deploy", file+".yaml"))
		cluster.Check(t, err)
		for doc := range strings.SplitSeq(string(content), "\n---\n") {
			var o metav1.PartialObjectMetadata
			cluster.Check(t, yaml.Unmarshal([]byte(doc), &o))
			prefix := "/apis"
			if o.APIVersion == "v1" {
				prefix = "/api"
			}
			cluster.Check(t, c.Admin.Discovery().RESTClient().Post().AbsPath(prefix, o.APIVersion).NamespaceIfScoped(o.Namespace, o.Namespace != "").
				Resource(strings.ToLower(o.Kind)+"s").SetHeader("Content-Type", "application/yaml").Body([]byte(doc)).Do(t.Context()).Error())
		}
	}
}
