// Package kube reads the cluster. The clientset would link every API group into a binary that runs
// on every node, so this is a REST client over a private scheme.
package kube

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"
)

const dialTimeout = 5 * time.Second

// Options say which cluster to reach, and as whom.
type Options struct {
	Kubeconfig, Context string
	// ImpersonateNode names the node to act as, through constrained impersonation.
	ImpersonateNode string
	UserAgent       string
	// WallClock is the machine's clock; nil means time.Now.
	WallClock func() time.Time
}

// Reader reads from one API server, and has no way to write to it.
type Reader struct {
	config  *rest.Config
	rest    *rest.RESTClient
	formats runtime.ClientNegotiator
	params  runtime.ParameterCodec
	clock   *clock
}

// NewReader finds the cluster as kubectl does, or else from inside a pod. It sends no request.
func NewReader(o Options) (*Reader, error) {
	config, err := findCluster(o)
	if err != nil {
		return nil, err
	}
	scheme := newScheme()
	config.APIPath = "/api"
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = o.UserAgent
	config.QPS = -1                           // The bound is on deletes in flight; the default of 5 a second would take 200 s over 1,000 pods.
	config.WarningHandler = rest.NoWarnings{} // An admission warning would be logged once for every delete.
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	if o.ImpersonateNode != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + o.ImpersonateNode}
	}

	clock := &clock{wall: o.WallClock}
	if clock.wall == nil {
		clock.wall = time.Now
	}
	config.Wrap(readHeaders(clock))
	rereadTokenAfter401(config)

	client, err := clientWithShortPings(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return &Reader{
		config:  config,
		rest:    client,
		formats: runtime.NewClientNegotiator(config.NegotiatedSerializer, corev1.SchemeGroupVersion),
		params:  runtime.NewParameterCodec(scheme),
		clock:   clock,
	}, nil
}

func findCluster(o Options) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.Kubeconfig
	rules.MigrationRules = nil
	rules.WarnIfAllMissing = false
	overrides := &clientcmd.ConfigOverrides{CurrentContext: o.Context}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster found: give --kubeconfig or set KUBECONFIG to a file with a current context, or run in a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return config, nil
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion,
		&corev1.Pod{}, &corev1.PodList{},
		&corev1.Node{}, &corev1.NodeList{},
		&corev1.ConfigMap{}, &corev1.ConfigMapList{},
		&corev1.NamespaceList{},
		&corev1.Event{}, &corev1.EventList{},
	)
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	return scheme
}

// rereadTokenAfter401 replaces the default source of a token file, which holds a dead token for a minute.
func rereadTokenAfter401(config *rest.Config) {
	if config.BearerTokenFile == "" {
		return
	}
	source := transport.NewCachedFileTokenSource(config.BearerTokenFile)
	config.Wrap(transport.ResettableTokenSourceWrapTransport(source))
	config.BearerToken = ""
	config.BearerTokenFile = ""
}

// clientWithShortPings notices a silently dead connection after 12 s, not 45. client-go takes that only from the
// environment, which is put back at once so that no command of the caller's inherits it.
func clientWithShortPings(config *rest.Config) (*rest.RESTClient, error) {
	pings := map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "7", "HTTP2_PING_TIMEOUT_SECONDS": "5"}
	for name, seconds := range pings {
		if _, set := os.LookupEnv(name); set {
			continue
		}
		if err := os.Setenv(name, seconds); err != nil {
			return nil, fmt.Errorf("setting %s: %w", name, err)
		}
		defer os.Unsetenv(name)
	}
	return rest.RESTClientFor(config)
}

// Now is the cluster's time, which a wrong clock on this machine does not move.
func (c *Reader) Now() time.Time { return c.clock.now() }
