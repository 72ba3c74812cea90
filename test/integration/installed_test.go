package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// agentStartedAt gives the agent's pod a running container.
func (s installed) agentStartedAt(at time.Time) {
	s.c.End(s, s.agent, func(p *corev1.Pod) {
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "nodesweep", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(at)}}}}
	})
}

// setSpec changes the DaemonSet and, unless its rollout is still to come, its pod.
func (s *installed) setSpec(spec corev1.PodSpec, rolledOut bool) {
	daemonSets := s.c.Admin.AppsV1().DaemonSets(cluster.Namespace)
	ds, err := daemonSets.Get(s.Context(), cluster.Name, metav1.GetOptions{})
	cluster.Check(s, err)
	ds.Spec.Template.Spec = spec
	_, err = daemonSets.Update(s.Context(), ds, metav1.UpdateOptions{})
	cluster.Check(s, err)
	if rolledOut {
		s.c.Remove(s, s.agent)
		s.agent = s.c.AgentPod(s, s.name)
		s.c.Create(s, s.agent)
	}
}

func TestInstalledPolicyIsTheAgentsOwnOrUnknown(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t)
	c.Install(t, "")
	s := installed{scene: bareScene(t, c)}
	s.agent = s.addNode(s.name)
	shipped := c.AgentPod(t, "").Spec
	c.Kubectl(t, "create", "-n", cluster.Namespace, "configmap", "second", "--from-literal=mine=minAge: never")

	arg := func(arg string, env ...corev1.EnvVar) func(*corev1.PodSpec) {
		return func(p *corev1.PodSpec) {
			p.Containers[0].Args, p.Containers[0].Env = append(p.Containers[0].Args, arg), append(p.Containers[0].Env, env...)
		}
	}
	mount := func(source corev1.VolumeSource) func(*corev1.PodSpec) {
		return func(p *corev1.PodSpec) {
			p.Volumes = append(p.Volumes, corev1.Volume{Name: "second", VolumeSource: source})
			p.Containers[0].VolumeMounts = append(p.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "second", MountPath: "/etc/nodesweep/config.yaml", SubPath: "mine"})
		}
	}
	second := corev1.LocalObjectReference{Name: "second"}
	fromSecond := mount(corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: second}})
	for _, c := range []struct {
		name    string
		change  func(*corev1.PodSpec)
		config  string
		started time.Duration // the agent, from now
		pending bool          // the change is in the running agent alone
		unknown string
	}{
		{name: "a dry run by a variable", change: arg("--dry-run=$(DRY)", corev1.EnvVar{Name: "DRY", Value: "true"})},
		{name: "an age by two variables", change: arg("--min-age-at-least=$(AGE)", corev1.EnvVar{Name: "N", Value: "2"}, corev1.EnvVar{Name: "AGE", Value: "$(N)h"})},
		{name: "a variable from elsewhere", unknown: "$(DRY)", change: arg("--dry-run=$(DRY)",
			corev1.EnvVar{Name: "DRY", ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: second, Key: "dry"}}})},
		{name: "a whole argument from elsewhere", change: arg("$(MORE)"), unknown: "$(MORE)"},
		{name: "a later release's flag", change: arg("--keep-more"), unknown: "--keep-more"},
		{name: "a wrapper", change: func(p *corev1.PodSpec) { p.Containers[0].Command = []string{"/wrapper", "careful"} }, unknown: "careful"},
		{name: "a second ConfigMap", change: fromSecond, started: time.Minute},
		{name: "one edited since the agent read it", change: fromSecond, started: -time.Hour, unknown: "subPath"},
		{name: "a Secret", change: mount(corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "a"}}), unknown: "no ConfigMap is known to be mounted"},
		{name: "a rollout under way", change: arg("--dry-run"), pending: true, unknown: "rollout"},
		{name: "an emptied ConfigMap", change: func(*corev1.PodSpec) {}, config: "# nothing", unknown: "is empty"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s.T = t
			spec := *shipped.DeepCopy()
			c.change(&spec)
			s.setSpec(spec, true)
			if c.pending {
				s.setSpec(shipped, false)
			}
			s.agentStartedAt(time.Now().Add(c.started))
			if c.config != "" {
				s.setInstalledConfig(c.config)
			}
			left := s.leftovers(1)[0]
			defer s.c.Remove(t, left)
			want := map[bool]int{true: 0, false: 2}[c.unknown == ""]
			for _, command := range [][]string{{"plan", "--installed"}, {"sweep", "--installed", "--all-nodes"}, {"sweep", "--all-nodes"}} {
				r := s.operate(nil, command...)
				expect(t, fmt.Sprint(command, r.Stderr), r.Status, want)
				expectText(t, r.Stderr, c.unknown)
			}
			expect(t, "the pod that the install keeps", s.present(left), 1)
			for _, command := range []string{"status", "doctor"} {
				r := s.operate(nil, command)
				expect(t, fmt.Sprint(command, " succeeds: ", r), r.Status == 0, c.unknown == "")
				expectText(t, r.Stdout+r.Stderr, c.unknown)
				if c.unknown == "--keep-more" {
					expect(t, command+"'s mentions of --config", strings.Count(r.Stdout+r.Stderr, "--config"), 1)
				}
			}
			if c.unknown == "--keep-more" {
				r := s.tryFollow(nil)
				expectText(t, r.Stderr, c.unknown)
				expectNoText(t, r.Stderr, "--config") // It has no such flag.
			}
		})
	}
}

// An agent that lived through a return to Ready knows that it was no boot, and one that saw a pod running
// knows that it had not ended. Either keeps the pod, which is then not overdue.
func statusAgreesWithTheAgent(s installed) {
	defer s.c.End(s, s.agent, func(*corev1.Pod) {})
	crashed := s.pod("crashed", cluster.Exited(1))
	s.c.Create(s, crashed)
	defer s.c.Remove(s, crashed)
	s.setInstalledConfig("settleTime: 0s")
	defer s.setInstalledConfig("{}")
	s.c.SetNode(s, s.name, cluster.NodeState{Ready: true, Since: time.Now(), BootID: "boot-1"})
	defer s.c.SetNode(s, s.name, cluster.LongReady())

	s.agentStartedAt(time.Now().Add(time.Minute))
	rows, _ := s.status()
	expect(s.T, "after a boot", rows, "[{N ready true 1 0 5}]")
	s.agentStartedAt(time.Now().Add(-time.Hour))
	rows, status := s.status()
	expect(s.T, "after a blip", fmt.Sprint(rows, status), "[{N ready true 0 1 5}]0")
	expect(s.T, "--wait", s.operate(nil, "status", "--node", s.name, "--wait", "10s").Status, 0)
}

func TestSweepThatCannotLookForAnInstallDeletesNothing(t *testing.T) {
	s := newScene(t)
	s.leftovers(1)
	onlyPodsAndNodes := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/apis/") {
			refuse(w, http.StatusForbidden)
		} else {
			server.ServeHTTP(w, r)
		}
	}
	sweep := s.operate(onlyPodsAndNodes, "sweep", "--node", s.name)
	expect(t, "exit status and deletes", fmt.Sprint(sweep.Status, s.deletes()), "2 0")
	expectText(t, sweep.Stderr, "--config")

	plan := s.operate(onlyPodsAndNodes, "plan", "--node", s.name)
	expect(t, "plan's exit status", plan.Status, 0)
	expectText(t, plan.Stdout+plan.Stderr, "1 to delete", "may not be the install's policy")
	expectText(t, s.operate(onlyPodsAndNodes, "sweep", "--node", s.name, "--config", s.config).Stdout, "Swept 1 pod")
}
