package integration

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/test/cluster"
)

// allowed tries what a holder of the token might, with every write a dry run, and returns what the server lets through.
func (s *scene) allowed(id cluster.Identity, actAs string) string {
	ctx, core := s.Context(), cluster.NewClient(s, s.c.ConfigFor(id, actAs)).CoreV1()
	dryRun := []string{metav1.DryRunAll}
	by := func(selector string) metav1.ListOptions { return metav1.ListOptions{FieldSelector: selector} }
	only := func(_ any, err error) error { return err }
	del := func(name string) error {
		return core.Pods(s.name).Delete(ctx, name, metav1.DeleteOptions{DryRun: dryRun})
	}
	event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "x"}, InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: s.name}}

	var allowed []string
	for _, try := range []struct {
		name string
		err  error
	}{
		{"list-own-pods", only(core.Pods("").List(ctx, by("spec.nodeName="+s.name)))},
		{"list-other-pods", only(core.Pods("").List(ctx, by("spec.nodeName="+s.name+"-other")))},
		{"list-all-pods", only(core.Pods("").List(ctx, by("")))},
		{"list-own-node", only(core.Nodes().List(ctx, by("metadata.name="+s.name)))},
		{"list-other-node", only(core.Nodes().List(ctx, by("metadata.name="+s.name+"-other")))},
		{"list-secrets", only(core.Secrets(s.name).List(ctx, by("")))},
		{"get-configmap", only(core.ConfigMaps(cluster.Namespace).Get(ctx, cluster.Name, metav1.GetOptions{}))},
		{"patch-pod", only(core.Pods(s.name).Patch(ctx, "job", types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: dryRun}))},
		{"patch-node", only(core.Nodes().Patch(ctx, s.name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: dryRun}))},
		{"create-event", only(core.Events("default").Create(ctx, event, metav1.CreateOptions{DryRun: dryRun}))},
		{"delete-collection", core.Pods(s.name).DeleteCollection(ctx, metav1.DeleteOptions{DryRun: dryRun}, by(""))},
		{"delete-leftover", del("opted-out")},
		{"delete-operators", del("operator")},
		{"delete-running", del("running")},
		{"delete-jobs", del("job")},
		{"delete-ownerless", del("ownerless")},
		{"delete-elsewhere", del("elsewhere")},
	} {
		if try.err == nil {
			allowed = append(allowed, try.name)
		} else if !apierrors.IsForbidden(try.err) {
			s.Fatalf("%s: %v", try.name, try.err)
		}
	}
	return strings.Join(allowed, " ")
}

func TestDefaultRoleEndsAtItsOwnNode(t *testing.T) {
	c := cluster.Start(t)
	c.Install(t, "daemonset")
	s := sceneOn(t, c)
	s.leftovers(2)
	a := s.start()
	if !c.HasNodeIdentity() {
		expectText(t, a.AwaitLine(t, "cannot read the cluster").Text("remedy"), "deploy/compat")
		s.expectNoDeletes(2 * time.Second)
		expect(t, "ready", a.Ready(t), false)
		expect(t, "allowed", s.allowed(s.id, s.name), "")
		return
	}
	s.await("the Event", func() bool { return len(s.events()) == 1 })
	expect(t, "as its node", s.allowed(s.id, s.name),
		"list-own-pods list-own-node create-event delete-leftover delete-operators delete-running delete-jobs delete-ownerless")
	expect(t, "as itself", s.allowed(s.id, ""), "")
	expect(t, "as another node", s.allowed(s.id, s.name+"-other"), "")
	expect(t, "with a token bound to no pod", s.allowed(s.unboundIdentity(), s.name), "")
	s.verify()
}

func TestCompatRoleDeletesOnlyItsOwnNodesLeftovers(t *testing.T) {
	c := cluster.Start(t)
	c.Install(t, "compat")
	s := sceneOn(t, c)
	const reads = "list-own-pods list-other-pods list-all-pods list-own-node list-other-node create-event"
	s.await("the policy to hold", func() bool { return !strings.Contains(s.allowed(s.id, ""), "delete-running") })
	expect(t, "as itself", s.allowed(s.id, ""), reads+" delete-leftover delete-operators")
	expect(t, "as its node", s.allowed(s.id, s.name), "")
	expect(t, "with a token bound to no pod", s.allowed(s.unboundIdentity(), ""), reads)
	s.leftovers(2)
	s.start()
	s.await("the Event", func() bool { return len(s.events()) == 1 })
	c.Remove(t, s.stay[0]) // The policy binds nobody else.
	s.stay = s.stay[1:]

	c.Kubectl(t, "delete", "validatingadmissionpolicybinding", cluster.Name)
	s.leftovers(1) // The agent works without it.
	s.verify()
}

func TestCronJobRoleIsEnoughAndNoMore(t *testing.T) {
	c := cluster.Start(t)
	c.Install(t, "cronjob")
	s := bareScene(t, c)
	s.keep(s.pod("elsewhere", func(p *corev1.Pod) { p.Spec.NodeName += "-other" }))
	job, err := c.Admin.BatchV1().CronJobs(cluster.Namespace).Get(t.Context(), cluster.Name, metav1.GetOptions{})
	cluster.Check(t, err)
	spec := job.Spec.JobTemplate.Spec.Template.Spec
	id := c.PodIdentity(t, s.name, spec)
	expect(t, "allowed", s.allowed(id, ""), "list-own-pods list-other-pods list-all-pods list-own-node list-other-node "+
		"delete-leftover delete-operators delete-running delete-jobs delete-ownerless delete-elsewhere")

	// The shipped arguments, with the shipped config. The server sets a pod's age, so the second run drops the hour.
	s.leftovers(3)
	kubeconfig, _ := c.Endpoint().Kubeconfig(t, id.Token)
	config := cluster.WriteFile(t, "config.yaml", c.Kubectl(t, "get", "cm", "-n", cluster.Namespace, cluster.Name, "-o", `jsonpath={.data.config\.yaml}`))
	run := func(more ...string) string {
		return cluster.Run(t, c.Command(t, binary, slices.Concat(spec.Containers[0].Args, []string{"--kubeconfig", kubeconfig, "--config", config}, more)...))
	}
	expectText(t, run(), "Swept 0 pods", "3 waiting")
	expectText(t, run("--min-age-at-least", "0"), "Swept 3 pods")
	expect(t, "pods that must stay", s.present(s.stay...), len(s.stay))
}

func (s *scene) unboundIdentity() cluster.Identity {
	return cluster.Identity{Token: strings.TrimSpace(s.c.Kubectl(s, "create", "token", "-n", cluster.Namespace, cluster.Name))}
}
