package policy

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"
)

// TestMain seeds the properties. -rapid.seed and -rapid.checks still override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "5000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func pick[V any](t *rapid.T, label string, values ...V) V {
	return rapid.SampledFrom(values).Draw(t, label)
}

func anyAge(t *rapid.T, label string) time.Duration {
	return pick(t, label, 0, time.Second, time.Minute, time.Hour, 100*time.Hour)
}

func anyTime(t *rapid.T, label string) metav1.Time {
	return pick(t, label, ago(anyAge(t, label)), ago(-anyAge(t, label)), metav1.Time{}, metav1.Unix(0, 0))
}

var allOwners = []metav1.OwnerReference{
	owner("apps/v1", "ReplicaSet"), owner("extensions/v1beta1", "ReplicaSet"), owner("apps/v1", "StatefulSet"),
	owner("batch/v1", "Job"), owner("v1", "Node"), owner("example.test/v1", "Job"), owner("", ""),
}

func anyPod(t *rapid.T) *corev1.Pod {
	pod := leftover()
	pod.Namespace, pod.CreationTimestamp = pick(t, "namespace", "shop", "kube-system"), anyTime(t, "created")
	pod.Labels["app"] = pick(t, "app", "web", "db")
	pod.Annotations[pick(t, "annotation", "a", "b", KeepAnnotation, corev1.MirrorPodAnnotationKey)] = pick(t, "value", "", "false")
	if rapid.Bool().Draw(t, "asks for an age") {
		pod.Annotations[MinAgeAnnotation] = anyAgeText(t)
	}
	pod.OwnerReferences = rapid.SliceOfN(rapid.SampledFrom(allOwners), 0, 2).Draw(t, "owners")
	for i := range pod.OwnerReferences {
		pod.OwnerReferences[i].Controller = pick(t, "controller", new(true), new(true), new(false), nil)
	}
	pod.Status = corev1.PodStatus{
		Phase:             pick[corev1.PodPhase](t, "phase", "Failed", "Succeeded", "Running", "Pending", "Unknown", "Completed", ""),
		Reason:            pick(t, "reason", "", "Terminated", "Evicted", "OutOfcpu", rapid.String().Draw(t, "text")),
		Message:           pick(t, "message", "", "Pod was rejected", "node shutdown"),
		ContainerStatuses: exited(anyTime(t, "finished")),
		Conditions: []corev1.PodCondition{condition(pick(t, "type", corev1.PodReady, corev1.DisruptionTarget),
			pick(t, "status", corev1.ConditionTrue, corev1.ConditionFalse), anyTime(t, "transition"), pick(t, "why", "", "node shutdown"))},
	}
	return pod
}

func anyAgeText(t *rapid.T) string {
	return pick(t, "age text", "0", "1s", "1h", "9d", "-1h", "never", "soon")
}

func anyNode(t *rapid.T) *Node {
	return pick(t, "node", nil, readySince(anyAge(t, "ready")), &Node{}, &Node{Ready: true, Paused: true})
}

func anyOverride(t *rapid.T) Override {
	o := Override{
		Namespaces: Namespaces{Include: pick(t, "namespaces", nil, []string{"sh*"})}, Phase: pick(t, "phase", "", "Failed", "Running"),
		Owners: pick(t, "owners", nil, Default().Owners, []Owner{Job()}), MinAge: Ages{},
		Selector: pick(t, "selector", nil, labels.SelectorFromSet(labels.Set{"app": "web"})),
	}
	for _, cause := range rapid.SliceOf(rapid.SampledFrom(Causes())).Draw(t, "causes") {
		o.MinAge[cause] = pick(t, "age", anyAge(t, "age"), 0, Never)
	}
	return o
}

// anyPolicy may name every owner, even those that the config file refuses.
func anyPolicy(t *rapid.T) Policy {
	p := Default()
	p.Owners = append(p.Owners, Job(), Owner{Kind: "Node"}, Owner{"example.test", "Job"}, Owner{})
	p.SettleTime = anyAge(t, "settleTime")
	for _, cause := range Causes() {
		p.MinAge[cause] = pick(t, "minAge", anyAge(t, "minAge"), 0, 0, Never)
	}
	p.Overrides = rapid.SliceOfN(rapid.Custom(anyOverride), 0, 2).Draw(t, "overrides")
	return p
}

func TestNoInputDeletesAProtectedPod(t *testing.T) {
	deleted := 0
	rapid.Check(t, func(t *rapid.T) {
		pod, node := anyPod(t), anyNode(t)
		if Decide(NewPod(pod), node, anyPolicy(t), now).Action != Delete {
			return
		}
		deleted++
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		protectedOwner := slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool {
			return o.Kind == "Node" || o.APIVersion == "batch/v1" && o.Controller != nil && *o.Controller
		})
		if pod.Status.Phase != "Failed" && pod.Status.Phase != "Succeeded" || metav1.GetControllerOf(pod) == nil ||
			protectedOwner || mirror || node != nil && (!node.Ready || node.Paused) || pod.Annotations[MinAgeAnnotation] == "soon" {
			t.Fatalf("deleted %+v", pod)
		}
	})
	if deleted == 0 {
		t.Error("no input was deleted, so the property was not tested")
	}
}

func TestStricterPolicyNeverDeletesMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pod, node, loose := NewPod(anyPod(t)), anyNode(t), anyPolicy(t)
		strict := loose
		strict.MinAge = maps.Clone(loose.MinAge)
		switch cause := pick(t, "cause", Causes()...); rapid.IntRange(0, 8).Draw(t, "change") {
		case 0:
			strict.MinAge[cause] = max(strict.MinAge[cause], anyAge(t, "more"))
		case 1:
			strict.MinAge[cause] = Never
		case 2:
			strict.SettleTime += anyAge(t, "more")
		case 3:
			strict.Owners = loose.Owners[1:]
		case 4:
			strict.Namespaces.Include = []string{"shop"}
		case 5:
			strict.Namespaces.Exclude = []string{"kube-*"}
		case 6:
			strict.Selector = labels.SelectorFromSet(labels.Set{"app": "web"})
		case 7:
			strict = loose.WithMinAgeAtLeast(anyAge(t, "least"))
		case 8:
			strict.Overrides = slices.Clone(loose.Overrides)
			for i, o := range strict.Overrides {
				if age, set := o.MinAge[cause]; set {
					strict.Overrides[i].MinAge = maps.Clone(o.MinAge)
					strict.Overrides[i].MinAge[cause] = max(age, anyAge(t, "more"))
				}
			}
		}
		if before, after := Decide(pod, node, loose, now), Decide(pod, node, strict, now); after.Action > before.Action {
			t.Fatalf("%+v became %+v", before, after)
		}
	})
}

func TestNoOverrideOrFlagLiftsAKeep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pod, node, p := NewPod(anyPod(t)), anyNode(t), anyPolicy(t)
		plain := p
		plain.Overrides = nil
		for _, changed := range []Policy{p, p.WithMinAge(0), p.WithMinAgeAtLeast(0)} {
			if before, after := Decide(pod, node, plain, now), Decide(pod, node, changed, now); before.Action == Keep && after.Action != Keep {
				t.Fatalf("%+v became %+v", before, after)
			}
		}
	})
}

func TestNoAnnotationMakesAPodGoSooner(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pod, node, p := anyPod(t), anyNode(t), anyPolicy(t)
		key := pick(t, "key", KeepAnnotation, MinAgeAnnotation)
		delete(pod.Annotations, key)
		before := Decide(NewPod(pod), node, p, now)
		pod.Annotations[key] = pick(t, "value", "false", anyAgeText(t), rapid.String().Draw(t, "text"))
		after := Decide(NewPod(pod), node, p, now)
		if after.Action > before.Action || !after.DueAt.IsZero() && after.DueAt.Before(before.DueAt) {
			t.Fatalf("%+v became %+v", before, after)
		}
	})
}

func TestQuestionsAgreeWithTheRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pod, p := NewPod(anyPod(t)), anyPolicy(t)
		v := Decide(pod, anyNode(t), p, now)
		if v.Action != Keep && !p.Sweeps(pod) || v.Cause != "" && !p.Candidate(pod) || v.Action == Keep && p.Sweeps(pod) && v.Cause != Other && v.Cause != Unmarked {
			t.Fatalf("%+v, and Sweeps is %t", v, p.Sweeps(pod))
		}
	})
}

func TestHavingSeenAPodRunNeverMakesItGoSooner(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unmarked := leftover() // Only such a pod's cause depends on when it ended.
		unmarked.Status.Reason, unmarked.Status.ContainerStatuses = "", exited(anyTime(t, "finished"))
		pod, node, p := NewPod(pick(t, "pod", unmarked, anyPod(t))), anyNode(t), anyPolicy(t)
		unseen := Decide(pod, node, p, now)
		minutes := func(label string) time.Duration {
			return time.Duration(rapid.IntRange(0, 200).Draw(t, label)) * time.Minute
		}
		pod.Seen = Seen{Running: now.Add(-minutes("running")), Ended: now.Add(-minutes("ended")), Lead: minutes("lead")}
		if seen := Decide(pod, node, p, now); !unseen.FinishedAt.IsZero() && (seen.Action == Delete && unseen.Action != Delete || unseen.Action == Keep && seen.Action != Keep) {
			t.Fatalf("%+v, and unseen %+v", seen, unseen)
		}
	})
}
