package kube

import (
	"errors"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Failure sorts errors by their consequence. It is the reason label of the failure metric.
type Failure string

// The failures.
const (
	Gone         Failure = "gone"         // 404
	Conflict     Failure = "conflict"     // 409: the object is no longer the one that was judged
	Throttled    Failure = "throttled"    // 429
	Unauthorized Failure = "unauthorized" // 401
	Forbidden    Failure = "forbidden"    // 403 from authorization
	Refused      Failure = "refused"      // by admission, or any other 4xx
	ServerError  Failure = "server_error" // 5xx
	Unreachable  Failure = "unreachable"  // no answer, so the request may have taken effect
)

// ErrNoSuchNode is a node of which the cluster has no trace.
var ErrNoSuchNode = errors.New("no such node; kubectl get nodes lists them")

// Error is a request that did not succeed.
type Error struct {
	Failure    Failure
	RetryAfter time.Duration // how long the server asked us to stay away
	Err        error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// AsError finds the failed request in err. Any other error counts as no answer.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Failure: Unreachable, Err: err}
}

// Is is true if err holds a request that failed in that way.
func Is(err error, failure Failure) bool { return err != nil && AsError(err).Failure == failure }

// maxRetryAfter keeps one wild reply from silencing an agent for days.
const maxRetryAfter = 10 * time.Minute

// classify takes the reply's Retry-After header. An error inside a watch has none, only its Status.
func classify(err error, retryAfter time.Duration) *Error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return &Error{Failure: Unreachable, Err: err}
	}
	// A webhook chooses its own code and delay, and speaks only for the pods that it covers.
	if fromWebhook(err.Error()) {
		return &Error{Failure: Refused, Err: err}
	}
	if details := status.Status().Details; details != nil {
		retryAfter = max(retryAfter, time.Duration(details.RetryAfterSeconds)*time.Second)
	}
	return &Error{Failure: failureOf(status), RetryAfter: min(retryAfter, maxRetryAfter), Err: err}
}

func failureOf(err *apierrors.StatusError) Failure {
	code := err.Status().Code
	switch {
	// A 404 that is not the server's own comes from something in front of it, and says nothing of the pod.
	case code == http.StatusNotFound && apierrors.IsUnexpectedServerError(err):
		return ServerError
	case code == http.StatusNotFound:
		return Gone
	case code == http.StatusConflict:
		return Conflict
	case code == http.StatusTooManyRequests:
		return Throttled
	case code == http.StatusUnauthorized:
		return Unauthorized
	case code == http.StatusForbidden && fromAuthorization(err.Error()):
		return Forbidden
	case strings.Contains(err.Error(), "not yet ready to handle request"): // admission, while the server starts
		return ServerError
	case code >= http.StatusInternalServerError:
		return ServerError
	}
	return Refused
}

func fromWebhook(message string) bool {
	return strings.Contains(message, "failed calling webhook") || strings.HasPrefix(message, "admission webhook ")
}

// fromAuthorization goes by the wording, since admission answers 403 too.
func fromAuthorization(message string) bool {
	return strings.Contains(message, `User "`) && strings.Contains(message, `" cannot `)
}

// MayHaveTakenEffect is true if a write that failed in this way may have been carried out all the same.
func (e *Error) MayHaveTakenEffect() bool {
	return e.Failure == Unreachable || e.Failure == ServerError
}

// IsDenied is true if the server, or a proxy before it, will not allow the request.
func (e *Error) IsDenied() bool { return e.Failure == Forbidden || e.Failure == Refused }

// IsStale is true if the object has changed or gone since it was read, which is no fault.
func (e *Error) IsStale() bool { return e.Failure == Gone || e.Failure == Conflict }

// Remedy tells an operator what to do.
func (e *Error) Remedy() string {
	text := e.Error()
	switch {
	case strings.Contains(text, "cannot impersonate"):
		return "acting as the node needs the role in deploy/daemonset and the feature gate ConstrainedImpersonation, " +
			"which is on from Kubernetes 1.36 unless the server emulates an older one; without it install deploy/compat (in the chart, scope: policy)"
	case strings.Contains(text, "x509:"):
		return "check this machine's clock, and that the kubeconfig trusts the server's certificate"
	case e.Failure == Unauthorized:
		return "the server rejects the credentials; renew them, or re-create the pod if its ServiceAccount was replaced"
	case e.Failure == Forbidden && isOfAnInstall(text):
		return "grant the permission that the error names; for an install, apply its ClusterRole and binding again"
	case e.Failure == Forbidden:
		return "ask an administrator for the permission that the error names, or to run this for you"
	case e.Failure == Refused:
		return "see the error for what refused the request; to leave a pod alone, annotate it with nodesweep/keep"
	case e.Failure == Throttled:
		return "the API server is shedding load; if that lasts, check its priority and fairness settings"
	case e.Failure == Unreachable:
		return "check that the API server is up and that the network lets this machine reach it"
	}
	return "check the health of the API server and etcd"
}

// isOfAnInstall goes by the user that a refusal names.
func isOfAnInstall(message string) bool {
	return strings.Contains(message, `User "system:serviceaccount:`) || strings.Contains(message, `User "system:node:`)
}
