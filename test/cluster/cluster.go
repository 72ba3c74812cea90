package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Cluster is a running control plane.
type Cluster struct {
	Admin      kubernetes.Interface
	Config     *rest.Config
	Kubeconfig string // the admin's
	Version    *version.Version
	Audit      Audit

	binaries, home string
	env            *envtest.Environment
}

// Start runs a control plane that authorizes and admits as Talos' does, with any more server flags as name=value.
func Start(t T, flags ...string) *Cluster { return StartFrom(t, Binaries(t), flags...) }

// StartFrom is Start with the binaries in a directory.
func StartFrom(t T, binaries string, flags ...string) *Cluster {
	log.SetLogger(logr.Discard())
	c := &Cluster{binaries: binaries, home: t.TempDir()}
	c.Audit = Audit(filepath.Join(c.home, "audit.log"))
	// UseExistingCluster is set so that no variable can point this at the caller's own cluster.
	c.env = &envtest.Environment{
		UseExistingCluster: new(false),
		ControlPlane: envtest.ControlPlane{
			Etcd:        &envtest.Etcd{Path: filepath.Join(c.binaries, "etcd")},
			APIServer:   &envtest.APIServer{Path: filepath.Join(c.binaries, "kube-apiserver")},
			KubectlPath: filepath.Join(c.binaries, "kubectl"),
		},
		ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: 5 * time.Second,
	}
	server := c.env.ControlPlane.GetAPIServer()
	server.CertDir = t.TempDir() // A directory of ours outlives a restart.
	for _, flag := range append([]string{
		"authorization-mode=Node,RBAC", "enable-admission-plugins=NodeRestriction",
		"advertise-address=127.0.0.1", "endpoint-reconciler-type=none",
		"audit-policy-file=" + filepath.Join(Root(t), "test", "lab", "audit.yaml"),
		"audit-log-path=" + string(c.Audit), "audit-log-maxsize=100000",
	}, flags...) {
		name, value, _ := strings.Cut(flag, "=")
		server.Configure().Set(name, value)
	}
	AlwaysCleanup(t, func() {
		// Environment.Stop gives up on etcd if the server is slow to go.
		_ = server.Stop()
		_ = c.env.ControlPlane.Etcd.Stop()
	})
	config, err := c.env.Start()
	Check(t, err)

	c.Config, c.Admin = config, NewClient(t, config)
	c.Kubeconfig = WriteFile(t, "admin.kubeconfig", string(c.env.KubeConfig))
	info, err := c.Admin.Discovery().ServerVersion()
	Check(t, err)
	c.Version, err = version.ParseGeneric(info.GitVersion)
	Check(t, err)
	return c
}

// NewClient returns a client with no rate limit.
func NewClient(t T, config *rest.Config) kubernetes.Interface {
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType, config.WarningHandler = -1, runtime.ContentTypeProtobuf, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	Check(t, err)
	return client
}

// StopServer ends the API server, and leaves etcd.
func (c *Cluster) StopServer() { _ = c.env.ControlPlane.APIServer.Stop() }

// StartServer brings the API server back at the same address.
func (c *Cluster) StartServer(t T) { Check(t, c.env.ControlPlane.APIServer.Start()) }

// Command runs a program with the admin's kubeconfig, the cluster's kubectl, and nothing of the caller's own.
func (c *Cluster) Command(t T, name string, args ...string) *exec.Cmd {
	cmd := Command(t, name, args...)
	cmd.Env = []string{
		"KUBECONFIG=" + c.Kubeconfig, "HOME=" + c.home, "GORACE=halt_on_error=1 atexit_sleep_ms=0",
		"PATH=" + c.binaries + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
	return cmd
}

// Kubectl runs kubectl as the admin.
func (c *Cluster) Kubectl(t T, args ...string) string {
	t.Helper()
	return Run(t, c.Command(t, filepath.Join(c.binaries, "kubectl"), args...))
}

// Apply applies YAML as the admin.
func (c *Cluster) Apply(t T, manifest string) {
	t.Helper()
	c.Kubectl(t, "apply", "-f", WriteFile(t, "manifest.yaml", manifest))
}

// HasNodeIdentity is true where the server has constrained impersonation.
func (c *Cluster) HasNodeIdentity() bool { return c.Version.AtLeast(version.MajorMinor(1, 36)) }

// Install applies one of the shipped installs; "" is the DaemonSet that the server's version allows.
func (c *Cluster) Install(t T, name string) {
	t.Helper()
	if name == "" && c.HasNodeIdentity() {
		name = "daemonset"
	} else if name == "" {
		name = "compat"
	}
	manifest := Run(t, c.Command(t, filepath.Join(Root(t), "scripts", "manifest"), name, "nodesweep:dev"))
	c.Kubectl(t, "apply", "--warnings-as-errors", "-f", WriteFile(t, "install.yaml", manifest))
}
