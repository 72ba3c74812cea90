package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/test/cluster"
)

type sweptPod struct {
	Pod, UID    string
	SweptAt     time.Time
	Unconfirmed bool
}

// swept are the pods with a sweptAt, by name, in what history makes of a file.
func (s *scene) swept(file string, args ...string) []sweptPod {
	var history struct{ Pods []sweptPod }
	text := cluster.Run(s, s.c.Command(s, binary, append([]string{"history", "--from-file", file, "-o", "json"}, args...)...))
	cluster.Check(s, json.Unmarshal([]byte(text), &history))
	pods := slices.DeleteFunc(history.Pods, func(p sweptPod) bool { return p.SweptAt.IsZero() })
	slices.SortFunc(pods, func(a, b sweptPod) int { return strings.Compare(a.Pod, b.Pod) })
	return pods
}

// fourFates gives each of four leftovers another: its delete is confirmed, its reply is lost, it is refused, or somebody else is quicker.
func (s *scene) fourFates() {
	s.keep(s.pod("refused", cluster.ShutDown))
	taken := s.pod("taken", cluster.ShutDown)
	s.c.Create(s, s.pod("confirmed", cluster.ShutDown), s.pod("lost", cluster.ShutDown), taken)
	admin := s.c.ProxyAsAdmin(s)
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		switch r.Method + " " + path.Base(r.URL.Path) {
		case "DELETE lost":
			admin.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		case "DELETE refused":
			refuse(w, http.StatusForbidden)
			return
		case "DELETE taken":
			s.c.Remove(s, taken)
		}
		admin.ServeHTTP(w, r)
	})
}

func (s *scene) expectTwoOfFour(pods []sweptPod) {
	s.Helper()
	if len(pods) != 2 || pods[0].Pod != "confirmed" || pods[0].Unconfirmed || pods[1].Pod != "lost" || !pods[1].Unconfirmed {
		s.Fatalf("%+v", pods)
	}
	for _, d := range s.deletions() {
		if d.Pod.Name == "confirmed" && pods[0].SweptAt.Before(d.Received.Truncate(time.Millisecond)) {
			s.Errorf("swept at %s, before its DELETE at %s", pods[0].SweptAt, d.Received)
		}
	}
}

func TestSweptIsTheSameFromAJournalAPartOfItAndALog(t *testing.T) {
	s := newScene(t)
	s.fourFates()
	dir := t.TempDir()
	a := s.start("--journal", dir)
	s.await("every answer", func() bool {
		log := a.Log()
		return len(log.Lines(t, "swept pod")) == 1 && strings.Count(string(log), `"pod not deleted"`) >= 4 && len(s.deletions()) == 2
	})
	a.Stop(syscall.SIGTERM)

	whole := s.swept(dir, "--swept")
	s.expectTwoOfFour(whole)
	part := cluster.Run(t, s.c.Command(t, binary, "journal", "dump", "--last-reboot", dir))
	for source, text := range map[string]string{"a part": part, "the log": string(a.Log())} {
		expect(t, source, fmt.Sprint(s.swept(cluster.WriteFile(t, "saved", text))), fmt.Sprint(whole))
	}
}

func TestSweptFromTheLogOfASweep(t *testing.T) {
	s := newScene(t)
	s.fourFates()
	kubeconfig, _ := s.proxy.Kubeconfig(t, "operator")
	r := cluster.Try(t, s.c.Command(t, binary, "sweep", "--node", s.name, "--kubeconfig", kubeconfig, "--config", s.config))
	s.expectTwoOfFour(s.swept(cluster.WriteFile(t, "swept.jsonl", r.Stderr), "--swept"))
}

// expectEveryDeleteIsListed allows an unconfirmed one too many as an agent can be killed between a record and its DELETE.
func (s *scene) expectEveryDeleteIsListed(file string) {
	s.Helper()
	listed := map[string]sweptPod{}
	for _, p := range s.swept(file, "--swept") {
		listed[p.UID] = p
	}
	for _, d := range s.deletions() {
		if _, isListed := listed[string(d.Pod.UID)]; !isListed {
			s.Errorf("%s was deleted, and is not listed", d.Pod.Name)
		}
		delete(listed, string(d.Pod.UID))
	}
	for _, p := range listed {
		if !p.Unconfirmed {
			s.Errorf("%s is listed, and nodesweep did not delete it", p.Pod)
		}
	}
}
