package follow

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/report"
	"github.com/nodesweep/nodesweep/internal/inspect/status"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
)

// play is a reboot of the node n, on which the only pod of StatefulSet/db runs. Its times are seconds from the command's start.
type play struct {
	*tracker
	node *corev1.Node
	pod  *corev1.Pod
}

func at(seconds int64) time.Time { return time.Unix(1_800_000_000+seconds, 0) }

func newPlay() *play {
	p := &play{pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", UID: types.UID("db-0"), CreationTimestamp: metav1.NewTime(at(-9000)), OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", Controller: new(true)},
		}},
		Spec: corev1.PodSpec{NodeName: "n"},
	}}
	p.setNode("old", corev1.ConditionTrue, "")
	p.start(-9000, nil)
	before := workload.NewCluster(workload.Facts{Now: at(0), Nodes: []*corev1.Node{p.node}, Pods: []*workload.Pod{workload.NewPod(p.pod)}})
	p.tracker = newTracker(before, Gate{Node: "n"}, true)
	return p
}

func (p *play) setNode(bootID string, ready corev1.ConditionStatus, message string) {
	p.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}, Status: corev1.NodeStatus{
		NodeInfo: corev1.NodeSystemInfo{BootID: bootID}, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, Message: message}},
	}}
}

// start leaves the Ready condition as it was, as a quick boot can.
func (p *play) start(seconds int64, last *corev1.ContainerStateTerminated) {
	p.pod.Status = corev1.PodStatus{
		Phase:      corev1.PodRunning,
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(at(-9000))}},
		ContainerStatuses: []corev1.ContainerStatus{{
			Name: "app", ContainerID: fmt.Sprint(seconds), LastTerminationState: corev1.ContainerState{Terminated: last},
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(at(seconds))}},
		}},
	}
}

func (p *play) look(seconds int64) {
	p.see(at(seconds), []*corev1.Node{p.node}, []*workload.Pod{workload.NewPod(p.pod)}, func(*workload.Pod) workload.Key { return p.workloads[0].Key })
}

func (p *play) expect(t *testing.T, seconds int64, want string) {
	t.Helper()
	w := p.result(at(seconds)).Workloads[0]
	if got := fmt.Sprintf("%vs uncertain=%t short=%t", *w.OutageSeconds, w.Uncertain, w.Short); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func ended(code int32, reason string, seconds int64) *corev1.ContainerStateTerminated {
	return &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: metav1.NewTime(at(-9000)), FinishedAt: metav1.NewTime(at(seconds))}
}

func TestPodWhoseEndIsNeverPostedIsDownFromThatEnd(t *testing.T) {
	p := newPlay()
	p.setNode("old", corev1.ConditionFalse, "node is shutting down")
	p.look(1)
	p.setNode("new", corev1.ConditionTrue, "")
	p.look(45)
	p.start(58, ended(137, "Error", 30))
	p.look(58)
	p.expect(t, 70, "28s uncertain=false short=false")
}

func TestStatusThatIsPostedLateChangesNoFigure(t *testing.T) {
	p := newPlay()
	p.setNode("old", corev1.ConditionFalse, "node is shutting down")
	p.look(1)
	end := ended(0, "Completed", 16)
	p.pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: end}
	p.look(24)
	p.setNode("new", corev1.ConditionTrue, "")
	p.look(40)
	p.start(47, end)
	p.look(50)
	p.expect(t, 70, "31s uncertain=false short=false")
	if got := report.WhyDown(p.result(at(70)).Workloads[0].outage); got != "waited 31s for its node; stayed Ready for 15s while stopping" {
		t.Error(got)
	}
}

func TestDashIsOnlyForAnOutageWithNoFigure(t *testing.T) {
	const outageColumn = 3
	dipped := downtime.Outage{Steps: []downtime.Step{{At: at(0), Ready: 1, Possibly: 1}, {At: at(9), Ready: 3, Possibly: 3}}}
	for want, w := range map[string]Workload{"0s": {outage: dipped}, "-": {}} {
		if got := w.cells()[outageColumn]; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSoleControlPlaneThatCrashesShowsItsOldStateAtFirst(t *testing.T) {
	p := newPlay()
	p.cutOff(at(2))
	p.look(72)
	p.start(81, ended(255, "Unknown", 73))
	p.look(81)
	p.setNode("new", corev1.ConditionTrue, "")
	p.look(83)
	p.expect(t, 100, "79s uncertain=true short=false")
}

func TestCrashIsCountedFromTheCommand(t *testing.T) {
	p := newPlay()
	p.setNode("new", corev1.ConditionTrue, "")
	p.look(14)
	p.start(19, ended(255, "Unknown", 13))
	p.look(19)
	p.expect(t, 30, "19s uncertain=true short=false")
}

func TestSoleControlPlaneIsDownWhileItsServerIs(t *testing.T) {
	p := newPlay()
	p.cutOff(at(2))
	p.setNode("new", corev1.ConditionTrue, "")
	p.look(146)
	p.start(148, nil)
	p.look(148)
	p.expect(t, 160, "146s uncertain=true short=false")
}

func TestPodIsBackOnlyOnceItHasStayedReady(t *testing.T) {
	p := newPlay()
	p.setNode("new", corev1.ConditionTrue, "")
	p.swept = &status.Node{}
	for second := int64(20); second < 60; second += 4 { // It dies 3 s after each start.
		p.start(second, nil)
		p.look(second)
		if p.awaited(at(second+3)) == "" {
			t.Fatalf("it counts as back at %d s", second+3)
		}
	}
	p.expect(t, 60, "20s uncertain=true short=true") // Waiting for it to stay Ready is no part of its outage.
	if awaited := p.awaited(at(66)); awaited != "" {
		t.Error(awaited)
	}
}

func TestOutageIsTheTimeThatAPodWasWantedAndNoneWasReady(t *testing.T) {
	// The workload loses its only pod. A minute passes before each answer, and after the last.
	for name, c := range map[string]struct {
		answers []int
		want    string
	}{
		"it still wants one":          {[]int{1, 1}, "180s uncertain=false short=true"},
		"it does not say":             {[]int{workload.Unknown, workload.Unknown}, "180s uncertain=false short=true"},
		"it says none only once":      {[]int{0, 1}, "180s uncertain=false short=true"},
		"it is scaled to zero":        {[]int{1, 0, 0}, "180s uncertain=false short=false"},
		"it is scaled to zero and up": {[]int{0, 0, 0, 1}, "300s uncertain=false short=true"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlay()
			p.pod.Status.Phase = corev1.PodFailed
			p.look(0)
			for i, pods := range c.answers {
				p.workloads[0].noteController(workload.Controller{Wants: pods}, at(int64(60*(i+1))))
			}
			p.expect(t, int64(60*(len(c.answers)+1)), c.want)
		})
	}
}

func TestIgnoreTakesNamesAsTheMessageAndKubectlGiveThem(t *testing.T) {
	db, node := workload.Key{Namespace: "shop", Workload: "StatefulSet/db"}, workload.Key{Workload: "Node/db"}
	for text, want := range map[string][2]bool{
		"shop/StatefulSet/db": {true, false}, "shop/sts/db": {true, false}, "node/db": {false, true},
		"other/sts/db": {}, "shop/deploy/db": {}, "shop/sts/db2": {}, "shop/node/db": {},
	} {
		var ignored Ignored
		if err := ignored.Set(text); err != nil || [2]bool{ignored.Has(db), ignored.Has(node)} != want {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, text := range []string{"db", "shop/db", "shop//db", "a/b/c/d"} {
		if new(Ignored).Set(text) == nil {
			t.Errorf("%s was taken", text)
		}
	}
}

func TestPodsNewStartMayBeReportedBeforeItsNodesBoot(t *testing.T) {
	p := newPlay()
	p.start(20, ended(255, "Unknown", 15))
	p.look(20)
	p.setNode("new", corev1.ConditionTrue, "")
	p.look(21)
	if awaited := p.awaited(at(40)); awaited != "" {
		t.Error(awaited)
	}
}

func TestStatusFromBeforeTheBootIsNotBack(t *testing.T) {
	p := newPlay()
	p.start(5, nil)
	p.look(5)
	p.setNode("new", corev1.ConditionTrue, "")
	p.look(21)
	if awaited := p.awaited(at(400)); !strings.Contains(awaited, "it has yet to start again") {
		t.Errorf("it waits for %q", awaited)
	}
}

func TestOutageCannotBeJudgedOnceTheServerWasAway(t *testing.T) {
	p := newPlay()
	if err := p.result(at(1)).WhyOutagesAreNotKnown(); err != nil {
		t.Error(err)
	}
	p.cutOff(at(2))
	p.look(72)
	var failOn report.FailOn
	if err := failOn.Set("outage=1h"); err != nil {
		t.Fatal(err)
	}
	if err := failOn.Check(&report.History{}, p.result(at(80))); err == nil || !strings.Contains(err.Error(), "an outage may be missing") {
		t.Error(err)
	}
}

func TestRolloutDuringARebootAddsNothingToItsOutage(t *testing.T) {
	p := newPlay()
	p.setNode("old", corev1.ConditionFalse, "node is shutting down")
	p.look(1)
	p.pod.Status.Phase = corev1.PodFailed
	p.pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: ended(0, "Completed", 2)}
	p.look(2)
	p.setNode("new", corev1.ConditionTrue, "")
	// Its replacement serves for 7 s, until the rollout's pod takes over.
	for _, second := range []int64{35, 42} {
		p.pod = p.pod.DeepCopy()
		p.pod.UID = types.UID(fmt.Sprint("db-", second))
		p.pod.CreationTimestamp = metav1.NewTime(at(second - 1))
		p.start(second, nil)
		p.look(second)
	}
	p.look(60)
	p.expect(t, 60, "33s uncertain=false short=false")
}
