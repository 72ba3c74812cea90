package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// slowLog takes 400 KB a second, which holds an agent up and is not so slow that it gives up. It counts the lines on an overflow.
func slowLog(t *testing.T) (log *os.File, overflows *atomic.Int64) {
	r, w, err := os.Pipe()
	cluster.Check(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	overflows = &atomic.Int64{}
	go func() {
		lines := bufio.NewScanner(r)
		for lines.Scan() {
			if strings.Contains(lines.Text(), "the sweep fell behind the watch") {
				overflows.Add(1)
			}
			time.Sleep(time.Duration(len(lines.Bytes())) * time.Second / 400_000)
		}
	}()
	return w, overflows
}

// playPodWatch answers the watch on the pods with the test's own events, which can come faster than a server makes them.
func (s *scene) playPodWatch() (send func(kind string, pod *corev1.Pod)) {
	events := make(chan []byte)
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !cluster.IsWatch(r) || !strings.HasSuffix(r.URL.Path, "/pods") {
			server.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		for {
			_ = http.NewResponseController(w).Flush()
			select {
			case event := <-events:
				_, _ = w.Write(event)
			case <-r.Context().Done():
				return
			}
		}
	})
	return func(kind string, pod *corev1.Pod) {
		pod.APIVersion, pod.Kind = "v1", "Pod"
		event, err := json.Marshal(map[string]any{"type": kind, "object": pod})
		cluster.Check(s, err)
		events <- event
	}
}

// wordy gives a dead pod a record of 16 KB.
func wordy(p *corev1.Pod) {
	for i := range 16 {
		c := *p.Status.ContainerStatuses[0].DeepCopy()
		c.Name, c.State.Terminated.Message = fmt.Sprint("c", i), strings.Repeat("x", 1000)
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, c)
	}
}

// The watch is never cut here, so only the news of the overflow can bring the dropped leftovers to the sweep.
func TestEveryLeftoverGoesThoughTheFeedOverflows(t *testing.T) {
	s := newScene(t)
	send := s.playPodWatch()
	log, overflows := slowLog(t)
	s.c.StartAgentLoggingTo(t, log, binary, s.id, s.proxy.Endpoint, "--config", s.config).AwaitReady(t, true)

	made := 0
	comesAndGoes := func(shapes ...cluster.Shape) {
		made++
		pod := s.pod(fmt.Sprint("passing-", made), shapes...)
		pod.UID, pod.ResourceVersion = types.UID(pod.Name), "1"
		send("ADDED", pod)
		send("DELETED", pod)
	}
	cluster.Await(t, 5*time.Minute, "the feed to overflow", func() bool {
		leftovers := s.leftovers(20)
		for range 200 { // The sweep logs each as removed by another, and so waits for the log.
			comesAndGoes(cluster.Exited(1), evicted, wordy)
		}
		for range 500 {
			comesAndGoes()
		}
		for _, pod := range leftovers {
			send("ADDED", pod)
		}
		for range 1500 {
			comesAndGoes()
		}
		s.awaitGone(leftovers...)
		return overflows.Load() > 0
	})
	expect(t, "pods that must stay", s.present(s.stay...), len(s.stay))
	expect(t, "deletes", s.deletes(), len(s.doomed))
}
