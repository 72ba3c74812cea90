package install

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestFlagsThatTheCommandRefusesAreNoPolicy(t *testing.T) {
	for args, refused := range map[string]bool{
		"sweep --all-nodes -n $(EMPTY)": true, "sweep --all-nodes --selector=$(EMPTY)": true, "sweep --all-nodes -n team-*": true,
		"run --config=$(EMPTY)": true, "run --min-age-at-least=$(EMPTY)": true,
		"run --listen=$(EMPTY) --dry-run --min-age=0s": false, "sweep --all-nodes -n shop": false,
		"sweep --all-nodes --installed": false, "sweep --all-nodes --installed --config=c": true, "run --all-nodes": true, "plan": true,
		"sweep": true, "sweep --node a": true,
	} {
		spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "nodesweep", Args: strings.Fields(args), Env: []corev1.EnvVar{{Name: "EMPTY"}}}}}
		if _, err := FlagsOf(&spec); (err != nil) != refused {
			t.Errorf("%s: %v", args, err)
		}
	}
}
