package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// stream is one watch: its events, and how long it then stays open. A negative time is its whole lifetime.
type stream struct {
	events string
	lasts  time.Duration
}

// script plays a server's streams in turn, and writes down what the loop does, with the second of each.
type script struct {
	mu      sync.Mutex
	streams []stream
	steps   []string
	at      []time.Duration
	start   time.Time
}

func (s *script) step(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps, s.at = append(s.steps, fmt.Sprintf(format, args...)), append(s.at, time.Since(s.start))
}

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	query := req.URL.Query()
	if query.Get("watch") == "" {
		s.step("list")
		resp.Body = io.NopCloser(strings.NewReader(`{"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "1"}}`))
		return resp, nil
	}
	s.step("watch@%s", query.Get("resourceVersion"))
	next := stream{lasts: time.Hour}
	if len(s.streams) > 0 {
		next, s.streams = s.streams[0], s.streams[1:]
	}
	if next.lasts < 0 {
		next.lasts, _ = time.ParseDuration(query.Get("timeoutSeconds") + "s")
	}
	r, w := io.Pipe()
	go func() {
		_, _ = io.WriteString(w, next.events)
		Sleep(req.Context(), next.lasts)
		w.CloseWithError(req.Context().Err())
	}()
	resp.Body = r
	return resp, nil
}

func (s *script) report(_ string, err error) {
	if err != nil {
		s.step("%s(%v)", AsError(err).Failure, err)
	}
}

type view[T any] struct{ *script }

func (view[T]) Replace([]T)     {}
func (v view[T]) Put(T)         { v.step("put") }
func (v view[T]) Remove(T)      { v.step("remove") }
func (view[T]) SetCurrent(bool) {}

func event(kind, of, version string) string {
	return fmt.Sprintf(`{"type": %q, "object": {"apiVersion": "v1", "kind": %q, "metadata": {"resourceVersion": %q}}}`, kind, of, version)
}

func inStream(status string) stream {
	return stream{events: `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": "no", ` + status + `}}`}
}

func TestWatchLoop(t *testing.T) {
	kubeconfig := t.TempDir() + "/kubeconfig"
	check(t, os.WriteFile(kubeconfig, []byte(`{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`), 0o600))
	for name, c := range map[string]struct {
		node    bool
		streams []stream
		want    string
		gap     time.Duration // the least before the last step that is wanted
	}{
		"renewed from the last version": {true, []stream{{event("MODIFIED", "Node", "2") + event("BOOKMARK", "Node", "5"), -1}}, "list watch@1 put watch@5", 0},
		"a node is listed after a cut":  {true, []stream{{"", time.Minute}}, "list watch@1 list watch@1", 0},
		"pods resume after a cut":       {false, []stream{{event("DELETED", "Pod", "3"), time.Minute}}, "list watch@1 remove watch@3", 0},
		"a watch that has gone deaf":    {true, []stream{{"", time.Hour}}, "list watch@1 unreachable(watching nodes: the API server did not answer in time) list", 0},
		"an old version is no fault":    {false, []stream{inStream(`"code": 410, "reason": "Expired"`)}, "list watch@1 list watch@1", 0},
		"a 500":                         {false, []stream{inStream(`"code": 500`)}, "list watch@1 server_error(watching pods: no) list", 0},
		"a 429":                         {false, []stream{inStream(`"code": 429, "details": {"retryAfterSeconds": 60}`)}, "list watch@1 throttled(watching pods: no) list", time.Minute},
		"no streaming":                  {false, []stream{{}, {}, {}}, "list watch@1 list watch@1 list watch@1 unreachable(" + errBrief.Error() + ") list", 0},
	} {
		client, err := NewReader(Options{Kubeconfig: kubeconfig})
		check(t, err)
		synctest.Test(t, func(t *testing.T) {
			s := &script{streams: c.streams, start: time.Now()}
			client.rest.Client = &http.Client{Transport: readHeaders(client.clock)(s)}
			ctx, cancel := context.WithTimeout(t.Context(), 11*time.Minute)
			defer cancel()
			if c.node {
				Watch[*corev1.Node, *corev1.Node]{Query: NodeQuery("n"), Shrink: Whole[*corev1.Node], Store: view[*corev1.Node]{s}, Report: s.report}.Run(ctx, client)
			} else {
				Watch[*corev1.Pod, *corev1.Pod]{Query: PodQuery{}.Query(), Shrink: Whole[*corev1.Pod], Store: view[*corev1.Pod]{s}, Report: s.report, MayLag: true}.Run(ctx, client)
			}
			if got := strings.Join(s.steps, " "); !strings.HasPrefix(got, c.want) || c.gap > 0 && s.at[3] < c.gap {
				t.Errorf("%s: got %s at %v, want %s", name, got, s.at, c.want)
			}
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
