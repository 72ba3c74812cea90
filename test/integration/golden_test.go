package integration

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

var update = flag.Bool("update", false, "write the golden file anew")

func TestTablesOfALiveClusterAreAsTheirGoldenFileShows(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t)
	c.Install(t, "")
	s := installed{scene: bareScene(t, c)}
	s.addNode(s.name)
	s.addNode("without-image", func(p *corev1.Pod) {
		waiting := &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "no such tag"}
		p.Spec.Containers[0].Image = "nodesweep:next"
		p.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{Name: "nodesweep", State: corev1.ContainerState{Waiting: waiting}}}}
	})
	c.Kubectl(t, "cordon", "without-image")
	s.leftovers(2)
	s.keep(s.pod("debug", cluster.Ownerless), s.pod("single", cluster.OfDeployment("mail")), s.pod("second"), s.pod("evicted", cluster.Exited(1)))
	clinic{s.scene}.budget("stale", "{matchLabels: {app: gone}}", 0)
	clinic{s.scene}.job("migrate", "", "", true)

	got := ""
	for _, command := range []string{"status", "status -o json", "status -o yaml", "doctor", "doctor -o json", "doctor -o yaml", "doctor --node " + s.name, "doctor --reboot"} {
		r := cluster.Try(t, c.Command(t, binary, strings.Fields(command)...))
		got += fmt.Sprintf("$ nodesweep %s\n%s%s(exit %d)\n\n", command, r.Stdout, r.Stderr, r.Status)
	}
	got = strings.NewReplacer(s.name, "scene-000", c.Version.String(), "VERSION").Replace(got)
	const golden = "testdata/tables.txt"
	if *update {
		cluster.Check(t, os.WriteFile(golden, []byte(got), 0o600))
	}
	want, err := os.ReadFile(golden)
	cluster.Check(t, err)
	if got != string(want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
