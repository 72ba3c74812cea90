//go:build linux

// Package e2e tests the shipped installs on real kubelets, through real reboots. It needs root: see ../lab.
package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodesweep/nodesweep/test/cluster"
)

const (
	registry   = "10.201.0.1:5000"
	repository = registry + "/nodesweep"
	image      = repository + ":e2e"
	patience   = 3 * time.Minute
)

// labs counts those started, since each needs a name of its own.
var labs atomic.Int32

// lab is one running cluster.
type lab struct {
	*testing.T
	dir   string
	env   []string
	admin kubernetes.Interface
	audit cluster.Audit
}

// The Kubernetes that a lab runs, as LAB_KUBERNETES names it.
const (
	compiled = "" // from the module of these tests
	older    = "1.34.3"
)

// newLab starts a cluster with the workloads running.
func newLab(t *testing.T, nodes int, release string) *lab {
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("nodesweep-e2e-%d-%d", os.Getpid(), labs.Add(1)))
	l := &lab{T: t, dir: dir, audit: cluster.Audit(dir + "/audit.log")}
	l.env = append(slices.Concat(os.Environ(), noLogin), "LAB="+dir, "LAB_KUBERNETES="+release, "KUBECONFIG="+dir+"/admin.kubeconfig")
	down := exec.CommandContext(context.WithoutCancel(t.Context()), l.script(), "down")
	down.Env = l.env
	cluster.AlwaysCleanup(t, func() { _ = down.Run() })
	l.do("up", fmt.Sprint(nodes))

	config, err := clientcmd.BuildConfigFromFlags("", dir+"/admin.kubeconfig")
	cluster.Check(t, err)
	config.Dial, config.Proxy = l.dial, func(*http.Request) (*url.URL, error) { return nil, nil }
	l.admin = cluster.NewClient(t, config)
	version, err := l.admin.Discovery().ServerVersion()
	cluster.Check(t, err)
	kubelets := l.node("node-1").Status.NodeInfo.KubeletVersion
	t.Logf("server %s, kubelets %s", version.GitVersion, kubelets)
	want := "v" + cmp.Or(release, "1.37.")
	if !strings.HasPrefix(version.GitVersion, want) || !strings.HasPrefix(kubelets, want) {
		t.Fatalf("the lab does not run %s", want)
	}
	l.kubectl("create", "namespace", "apps", "--save-config")
	l.await("the default account", func() bool { return l.try("kubectl", "get", "-n", "apps", "serviceaccount/default").Status == 0 })
	l.kubectl("apply", "-f", filepath.Join(cluster.Root(t), "test/lab/workloads.yaml"))
	l.kubectl("wait", "-n", "apps", "job/backup", "--for=condition=Complete", "--timeout=2m")
	l.awaitWorkloads()
	return l
}

// run is t.Run on the same cluster. The steps build on each other, so the first to fail ends them.
func (l *lab) run(name string, step func(*lab)) {
	if !l.Run(name, func(t *testing.T) { step(l.with(t)) }) {
		l.FailNow()
	}
}

// with is the same cluster for a subtest, which shows its state if it fails.
func (l *lab) with(t *testing.T) *lab {
	sub := *l
	sub.T = t
	t.Cleanup(func() {
		if t.Failed() { // t.Log would put this after the failure, and push that out of a log's last lines.
			fmt.Println("The cluster after", t.Name())
			fmt.Println(l.try("kubectl", "get", "pods,nodes", "-A", "-o", "wide").Stdout)
			fmt.Println(l.try("kubectl", "events", "-n", cluster.Namespace).Stdout)
			fmt.Println(l.try("kubectl", "logs", "-n", cluster.Namespace, "-l", "app.kubernetes.io/name=nodesweep", "--tail=10").Stdout)
		}
	})
	return &sub
}

func (l *lab) script() string { return filepath.Join(cluster.Root(l), "test/lab/lab") }

func (l *lab) command(args ...string) *exec.Cmd {
	cmd := cluster.Command(l, l.script(), args...)
	cmd.Env, cmd.Dir = l.env, cluster.Root(l)
	return cmd
}

func (l *lab) do(args ...string) string {
	l.Helper()
	return cluster.Run(l, l.command(args...))
}

func (l *lab) try(args ...string) cluster.Result { return cluster.Try(l, l.command(args...)) }

func (l *lab) kubectl(args ...string) string {
	l.Helper()
	return l.do(append([]string{"kubectl"}, args...)...)
}

func (l *lab) await(what string, done func() bool) {
	l.Helper()
	cluster.Await(l, patience, what, func() bool {
		time.Sleep(200 * time.Millisecond) // Two cores are running a whole cluster.
		return done()
	})
}

// dial connects from inside the lab's network, which has no way in or out.
func (l *lab) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		var namespace *os.File
		if namespace, err = os.Open("/run/netns/" + filepath.Base(l.dir)); err != nil {
			return
		}
		defer namespace.Close()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, address)
		}
	}()
	<-done
	return conn, err
}

func (l *lab) node(name string) *corev1.Node {
	l.Helper()
	node, err := l.admin.CoreV1().Nodes().Get(l.Context(), name, metav1.GetOptions{})
	cluster.Check(l, err)
	return node
}

func (l *lab) pods(namespace string, keep func(*corev1.Pod) bool) []corev1.Pod {
	l.Helper()
	list, err := l.admin.CoreV1().Pods(namespace).List(l.Context(), metav1.ListOptions{})
	cluster.Check(l, err)
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return !keep(&p) })
}

func (l *lab) awaitWorkloads() {
	l.Helper()
	l.kubectl("rollout", "status", "-n", "apps", "deployment", "--timeout=3m")
}

// boot starts a node, and returns when it became Ready under its new boot ID.
func (l *lab) boot(name string) (readySince time.Time) {
	l.Helper()
	old := l.node(name).Status.NodeInfo.BootID
	l.do("boot", name)
	return l.awaitBoot(name, old)
}

func (l *lab) awaitBoot(name, oldBootID string) (readySince time.Time) {
	l.Helper()
	l.await(name+" to be Ready", func() bool {
		node := l.node(name)
		for _, c := range node.Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && node.Status.NodeInfo.BootID != oldBootID {
				readySince = c.LastTransitionTime.Time
			}
		}
		return !readySince.IsZero()
	})
	return readySince
}

// reboot returns the leftovers that a graceful shutdown left on the node.
func (l *lab) reboot(name string) (left []corev1.Pod, readySince time.Time) {
	l.Helper()
	l.do("shutdown", name)
	left = l.leftovers(name)
	if len(left) == 0 {
		l.Fatalf("the shutdown of %s left nothing to sweep", name)
	}
	return left, l.boot(name)
}

// leftovers are a node's terminated ReplicaSet pods, which nothing but nodesweep removes.
func (l *lab) leftovers(node string) []corev1.Pod {
	return l.pods("apps", func(p *corev1.Pod) bool {
		return p.Spec.NodeName == node && cluster.Terminated(p) && cluster.OwnerKind(p) == "ReplicaSet"
	})
}
