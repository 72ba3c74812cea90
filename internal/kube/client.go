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
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = o.Kubeconfig, nil, false
	overrides := &clientcmd.ConfigOverrides{CurrentContext: o.Context}
	cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster found: give --kubeconfig or set KUBECONFIG to a file with a current context, or run in a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}

	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Node{}, &corev1.Event{})
	scheme.AddKnownTypeWithName(corev1.SchemeGroupVersion.WithKind("Pod"), &leanPod{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	c := &Reader{params: runtime.NewParameterCodec(scheme), clock: &clock{wall: o.WallClock}}
	if c.clock.wall == nil {
		c.clock.wall = time.Now
	}

	cfg.APIPath, cfg.GroupVersion = "/api", &corev1.SchemeGroupVersion
	cfg.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	c.formats = runtime.NewClientNegotiator(cfg.NegotiatedSerializer, corev1.SchemeGroupVersion)
	cfg.ContentType = runtime.ContentTypeProtobuf
	cfg.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	cfg.UserAgent = o.UserAgent
	cfg.QPS = -1                           // The bound is on deletes in flight; the default of 5 a second would take 200 s over 1,000 pods.
	cfg.WarningHandler = rest.NoWarnings{} // An admission warning would be logged once for every delete.
	cfg.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	cfg.Wrap(observe(c.clock))
	if o.ImpersonateNode != "" {
		cfg.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + o.ImpersonateNode}
	}
	if cfg.BearerTokenFile != "" {
		// This source rereads the file after a 401. The default one holds a dead token for a minute.
		cfg.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(cfg.BearerTokenFile)))
		cfg.BearerToken, cfg.BearerTokenFile = "", ""
	}
	if err := shortenPings(); err != nil {
		return nil, err
	}
	c.config = cfg
	if c.rest, err = rest.RESTClientFor(cfg); err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return c, nil
}

// shortenPings makes a silently dead connection show after 12 s, not 45. client-go has no other knob for it.
func shortenPings() error {
	for name, seconds := range map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "7", "HTTP2_PING_TIMEOUT_SECONDS": "5"} {
		if os.Getenv(name) == "" {
			if err := os.Setenv(name, seconds); err != nil {
				return fmt.Errorf("setting %s: %w", name, err)
			}
		}
	}
	return nil
}

// Now is the cluster's time, which a wrong clock on this machine does not move.
func (c *Reader) Now() time.Time { return c.clock.now() }
