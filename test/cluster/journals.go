package cluster

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
)

// WithJournal gives an agent's pod the flag that makes history ask for its journal.
func WithJournal(p *corev1.Pod) {
	p.Spec.Containers[0].Args = append(slices.Clone(p.Spec.Containers[0].Args), "--journal=/var/log/nodesweep")
}

// Dumper runs `journal dump` for an agent's pod, with these flags.
type Dumper func(pod string, flags []string, stdout, stderr io.Writer) error

// DumpWith is a Dumper that runs a binary on the directory of each pod.
func DumpWith(t T, binary string, dirOf func(pod string) string) Dumper {
	return func(pod string, flags []string, stdout, stderr io.Writer) error {
		cmd := Command(t, binary, slices.Concat([]string{"journal", "dump"}, flags, []string{dirOf(pod)})...)
		cmd.Stdout, cmd.Stderr = stdout, stderr
		return cmd.Run()
	}
}

// StandInForKubelets answers pods/exec, once the server has allowed it. It passes every other request on.
func StandInForKubelets(dump Dumper) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/exec") {
			server.ServeHTTP(w, r)
			return
		}
		asked := r.Clone(r.Context())
		asked.Method = http.MethodPost
		asked.Header.Del("Upgrade")
		asked.Header.Del("Connection")
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, asked)
		if answer.Code == http.StatusForbidden {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(answer.Code)
			_, _ = w.Write(answer.Body.Bytes())
			return
		}
		serveExec(w, r, dump)
	}
}

func serveExec(w http.ResponseWriter, r *http.Request, dump Dumper) {
	const stdout, stderr, status = 1, 2, 3
	conn, err := (&websocket.Upgrader{Subprotocols: []string{"v5.channel.k8s.io"}}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	command := r.URL.Query()["command"]
	flags := command[len([]string{"/nodesweep", "journal", "dump"}) : len(command)-1]
	var complaint bytes.Buffer
	result := `{"status":"Success"}`
	if dump(path.Base(path.Dir(r.URL.Path)), flags, channel{conn, stdout}, &complaint) != nil {
		result = `{"status":"Failure","message":"the command failed"}`
		_, _ = channel{conn, stderr}.Write(complaint.Bytes())
	}
	_, _ = channel{conn, status}.Write([]byte(result))
	_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
	_, _, _ = conn.ReadMessage() // Closing sooner could reset the connection before the client has read it all.
}

type channel struct {
	conn   *websocket.Conn
	number byte
}

func (c channel) Write(text []byte) (int, error) {
	return len(text), c.conn.WriteMessage(websocket.BinaryMessage, append([]byte{c.number}, text...))
}
