package cluster

import (
	"path/filepath"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Namespace and Name are those of every install.
const (
	Namespace = "nodesweep"
	Name      = "nodesweep"
)

// Identity is what the kubelet would give the installed DaemonSet's pod on one node.
type Identity struct {
	Pod         *corev1.Pod
	Token       string
	Impersonate bool
	Env         []string
}

// AgentIdentity creates the DaemonSet's pod on a node, and a token that is bound to it.
// That the pod is admitted shows that it passes the namespace's Pod Security level.
func (c *Cluster) AgentIdentity(t T, node string) Identity {
	t.Helper()
	ds, err := c.Admin.AppsV1().DaemonSets(Namespace).Get(t.Context(), Name, metav1.GetOptions{})
	Check(t, err)
	return c.PodIdentity(t, node, ds.Spec.Template.Spec)
}

// AgentPod is the ready pod that the DaemonSet controller and a kubelet would make on a node. It is not created.
func (c *Cluster) AgentPod(t T, node string) *corev1.Pod {
	t.Helper()
	ds, err := c.Admin.AppsV1().DaemonSets(Namespace).Get(t.Context(), Name, metav1.GetOptions{})
	Check(t, err)
	pod := Pod(Namespace, "agent-"+node, node, OwnedBy("apps/v1", "DaemonSet", Name))
	pod.Labels, pod.Spec = ds.Spec.Template.Labels, ds.Spec.Template.Spec
	pod.Spec.NodeName = node
	return pod
}

// PodIdentity is AgentIdentity for any pod in the install's namespace.
func (c *Cluster) PodIdentity(t T, node string, spec corev1.PodSpec) Identity {
	t.Helper()
	spec.NodeName = node
	pod, err := c.Admin.CoreV1().Pods(Namespace).Create(t.Context(),
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "agent-"}, Spec: spec}, metav1.CreateOptions{})
	Check(t, err)
	request, err := c.Admin.CoreV1().ServiceAccounts(Namespace).CreateToken(t.Context(), spec.ServiceAccountName,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			ExpirationSeconds: new(int64(24 * 3600)),
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		}}, metav1.CreateOptions{})
	Check(t, err)
	id := Identity{Pod: pod, Token: request.Status.Token, Impersonate: slices.Contains(spec.Containers[0].Args, "--impersonate-node")}
	for _, env := range spec.Containers[0].Env {
		if env.ValueFrom != nil {
			env.Value = node
		}
		id.Env = append(id.Env, env.Name+"="+env.Value)
	}
	return id
}

// ConfigFor is a client's configuration with the identity's token, acting as the given node if there is one.
func (c *Cluster) ConfigFor(id Identity, actAs string) *rest.Config {
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = id.Token
	if actAs != "" {
		config.Impersonate.UserName = "system:node:" + actAs
	}
	return config
}

// Endpoint is a server and its certificate authority.
type Endpoint struct {
	URL string
	CA  []byte
}

// Endpoint is the API server itself.
func (c *Cluster) Endpoint() Endpoint { return Endpoint{c.Config.Host, c.Config.CAData} }

// Kubeconfig writes a kubeconfig that reads its token from a file, as a pod does.
func (e Endpoint) Kubeconfig(t T, token string) (kubeconfig, tokenFile string) {
	tokenFile = WriteFile(t, "token", token)
	kubeconfig = filepath.Join(filepath.Dir(tokenFile), "kubeconfig")
	Check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: e.URL, CertificateAuthorityData: e.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {TokenFile: tokenFile}},
	}, kubeconfig))
	return kubeconfig, tokenFile
}
