package report

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
	"github.com/nodesweep/nodesweep/internal/inspect/group"
	"github.com/nodesweep/nodesweep/internal/inspect/workload"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, f Filter, lines ...string) *History {
	t.Helper()
	files := Files{Into: NewSources(f)}
	check(t, files.Read("file", strings.NewReader(strings.Join(lines, "\n"))))
	return files.Into.Join()
}

func readPaths(t *testing.T, paths ...string) *History {
	t.Helper()
	files := Files{Into: NewSources(Filter{})}
	for _, path := range paths {
		check(t, files.ReadPath(path))
	}
	return files.Into.Join()
}

func text(t *testing.T, h *History) string {
	t.Helper()
	var out strings.Builder
	check(t, h.WriteTable(&out))
	return out.String()
}

func table(t *testing.T, f Filter, lines ...string) string {
	t.Helper()
	return text(t, read(t, f, lines...))
}

const noJournal = "; pods may be missing or wrongly listed, as the node had no journal"

func ready(at, since, boot string) string {
	return fmt.Sprintf(`{"v":1,"ts":"2026-01-01T%s:00Z","msg":"node is ready","node":"n","bootID":%q,"since":"2026-01-01T%s:00Z"}`, at, boot, since)
}

func ended(at, boot string, seen record.Seen, uid, more string) string {
	return fmt.Sprintf(`{"v":1,"ts":"2026-01-01T%s:00Z","msg":"pod ended","node":"n","namespace":"a","pod":%q,"uid":%[2]q,"bootID":%q,"seen":%q,`+
		`"workload":"Deployment/web","phase":"Failed","cause":"shutdown","outcome":"clean"%s}`, at, uid, boot, seen, more)
}

const killed = `,"outcome":"killed","containers":[{"name":"fine","exitCode":0},{"name":"app","exitCode":137,"lastLines":["x\u001b[2J\u009b\u202e"," "]}]`

func TestFiltersAndLateNewsOfAPod(t *testing.T) {
	lines := []string{
		ready("01:00", "01:00", "a"), ended("01:01", "a", record.NodeBack, "old", ""),
		ended("02:00", "a", record.NodeDown, "1", `,"outcome":"unknown"`), ended("02:00", "a", record.NodeDown, "1", killed),
		ready("02:10", "02:10", "b"), ended("02:11", "b", record.NodeBack, "1", `,"outcome":"unknown"`), ended("02:11", "b", record.NodeBack, "2", ""),
	}
	const second, rows = "n, rebooted, back at 2026-01-01 02:10 UTC: ", "WHEN NODE PODS OUTCOME TOOK WHY "
	for filter, want := range map[Filter]string{
		{}: "n, rebooted, back at 2026-01-01 01:00 UTC: 1 pod ended, none unclean" + noJournal + " " + second + "2 pods ended, 1 unclean",
		{Since: time.Date(2026, 1, 1, 2, 5, 0, 0, time.UTC)}: second + "2 pods ended, 1 unclean",
		{Last: true}:     second + "2 pods ended, 1 unclean",
		{Unclean: true}:  second + "1 unclean pod",
		{Namespace: "b"}: "No pod is on record.",
		{Node: "other"}:  "No reboot or pod is on record.",
		{Name: "1"}:      rows + "2026-01-01 02:10 UTC n 1 killed - app: exit 137 (SIGKILL): \"x",
		{Name: "web"}:    rows + "2026-01-01 01:00 UTC n 1 clean - 2026-01-01 02:10 UTC n 1 killed",
		{Qualifier: "deploy", Name: "web", Unclean: true}: rows + "2026-01-01 02:10 UTC n 1 killed",
		{Qualifier: "sts", Name: "web"}:                   "No pod or workload named sts/web is on record.",
	} {
		got := table(t, filter, lines...)
		if !strings.HasPrefix(strings.Join(strings.Fields(got), " "), want) || strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%+v: %q", filter, got)
		}
	}
}

func TestLastWordsCarryTheError(t *testing.T) {
	for name, want := range map[string]string{
		"go-panic": "panic: assignment to entry in nil map",
		"go-json":  "could not flush 42 orders: connection refused",
		"python":   "RuntimeError: could not flush 42 orders",
		"node":     "Error: could not flush 42 orders",
		"java":     "Caused by: java.io.IOException: could not flush 42 orders",
	} {
		text, err := os.ReadFile("testdata/last-words/" + name + ".txt")
		check(t, err)
		for _, c := range []record.Container{{Message: string(text)}, {LastLines: strings.Split(string(text), "\n")}} {
			if got := lastWords(c); got != want {
				t.Errorf("%s: got %q", name, got)
			}
		}
	}
}

func TestEachEndingGetsItsOwnReasonAndAdvice(t *testing.T) {
	const killed = `,"outcome":"killed","container":"app","containers":[{"name":"app","exitCode":137%s}]`
	for more, want := range map[string][2]string{
		`,"graceSeconds":5,"stopSeconds":5,"limit":"pod"` + fmt.Sprintf(killed, ""):                   {"used up its grace period of 5s", "Raise its terminationGracePeriodSeconds"},
		`,"graceSeconds":120,"stopSeconds":20,"limit":"node"` + fmt.Sprintf(killed, ""):               {"asks for 120s; the node gave 20s", "raise the kubelet's shutdownGracePeriod. nodesweep doctor --reboot"},
		`,"graceSeconds":60,"stopSeconds":22,"limit":"node"` + fmt.Sprintf(killed, `,"preStop":true`): {"with a preStop hook", "a shorter hook"},
		`,"statusReason":"Evicted"` + fmt.Sprintf(killed, ""):                                         {"evicted by the kubelet", "resources.requests"},
		fmt.Sprintf(killed, ""): {"exit 137", "not known which time ran out"},
		`,"outcome":"failed","container":"b","containers":[{"name":"a"},{"name":"b","exitCode":2}]`:               {"b: exit 2", "cleanExits"},
		`,"outcome":"failed","container":"a","containers":[{"name":"a","exitCode":139}]`:                          {"exit 139 (SIGSEGV)", "died of a signal"},
		`,"outcome":"already-failing","container":"a","containers":[{"name":"a","exitCode":7,"message":"no db"}]`: {`exit 7: "no db"`, "none unclean, 1 already failing"},
		`,"graceSeconds":120,"stopSeconds":60,"limit":"drain","drainSeconds":60` + fmt.Sprintf(killed, ""):        {"asks for 120s; the drain gave 60s", "kubectl drain"},
		`,"graceSeconds":5,"stopSeconds":60,"limit":"drain","drainSeconds":60` + fmt.Sprintf(killed, ""):          {"asks for 5s; the drain gave 60s", "ignores SIGTERM"},
		`,"graceSeconds":30,"stopSeconds":20,"limit":"node"` + fmt.Sprintf(killed, ""):                            {"asks for 30s; the node gave 20s", "web most likely ignores SIGTERM"},
		`,"graceSeconds":60,"critical":true` + fmt.Sprintf(killed, ""):                                            {"exit 137", "raise the kubelet's shutdownGracePeriodCriticalPods."},
		`,"outcome":"killed","graceSeconds":600,"limit":"node","container":"a","containers":[{"name":"a"}]`:       {"asks for 600s; it was still stopping", "doctor --reboot"},
		`,"outcome":"unknown","container":"a","containers":[{"name":"a","lastLines":["started"]}]`:                {`its end was not seen; it last wrote "started"`, ""},
		`,"ownerKind":"Job","outcome":"failed","container":"a","containers":[{"name":"a","exitCode":3}]`:          {"exit 3", "was interrupted"},

		`,"ownerKind":"Job","ownerAPIVersion":"batch.volcano.sh/v1alpha1","outcome":"failed","container":"a","containers":[{"name":"a","exitCode":3}]`: {"exit 3", "cleanExits"},

		`,"outcome":"never-started"`: {"1 never started", "never started belong to a/Deployment/web."},
		`,"stopSeconds":17`:          {"The slowest was a/Deployment/web, at 17s.", ""},
	} {
		if got := table(t, Filter{}, ended("02:11", "b", record.NodeBack, "1", more)); !strings.Contains(got, want[0]) || !strings.Contains(got, want[1]) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestAdviceEndsOnceAWorkloadStopsCleanly(t *testing.T) {
	lines := []string{ready("01:00", "01:00", "a"), ended("01:01", "a", record.NodeBack, "1", killed), ready("02:00", "02:00", "b")}
	for outcome, want := range map[string]bool{"": false, `,"outcome":"unknown"`: true} {
		if got := table(t, Filter{}, append(lines, ended("02:01", "b", record.NodeBack, "2", outcome))...); strings.Contains(got, "web was killed") != want {
			t.Error(got)
		}
	}
}

func TestCodeThatIsListedNowGetsNoAdvice(t *testing.T) {
	h := read(t, Filter{}, example(t)...)
	for code, want := range map[int32]bool{1: false, 2: true} {
		h.harmless = map[workload.Key][]int32{{Namespace: "shop", Workload: "Deployment/orders"}: {code}}
		if got := text(t, h); strings.Contains(got, "cleanExits") != want {
			t.Errorf("with %d listed:\n%s", code, got)
		}
	}
}

func TestSinceDoesNotCutOffAPodsFirstRecord(t *testing.T) {
	lines := []string{
		ready("01:00", "01:00", "a"), ended("01:30", "a", record.NodeUp, "kept", killed),
		ready("02:00", "02:00", "b"), ready("03:00", "03:00", "c"), ready("04:00", "04:00", "d"), ready("05:00", "05:00", "e"),
		ended("05:01", "e", record.NodeBack, "kept", killed), ended("05:01", "e", record.NodeBack, "2", ""),
	}
	if got := table(t, Filter{Since: time.Date(2026, 1, 1, 4, 30, 0, 0, time.UTC)}, lines...); !strings.Contains(got, "1 pod ended, none unclean") {
		t.Error(got)
	}
}

func TestLateNewsOfAnOldBootDoesNotChangeTheRebootsSince(t *testing.T) {
	line := func(at, msg, boot, more string) string {
		return fmt.Sprintf(`{"v":4,"ts":"2026-01-01T%s:00Z","msg":%q,"node":"n","bootID":%q%s}`, at, msg, boot, more)
	}
	booted := func(at, boot, previous, more string) string {
		return line(at, "node booted", boot, fmt.Sprintf(`,"previousBootID":%q,"kind":"graceful","backAt":"2026-01-01T%s:00Z"%s`, previous, at, more))
	}
	const revised = `,"revised":true`
	old := []string{booted("01:00", "a", "", ""), booted("02:00", "b", "a", ""), booted("03:00", "c", "b", ""), booted("04:00", "d", "c", "")}
	wanted := []string{
		line("04:50", "node is not ready", "d", `,"shuttingDown":true`),
		ended("04:51", "d", record.NodeDown, "1", killed),
		booted("05:00", "e", "d", `,"ended":1`),
	}
	since := Filter{Since: time.Date(2026, 1, 1, 4, 30, 0, 0, time.UTC)}
	want := table(t, since, slices.Concat(old, wanted)...)
	if !strings.Contains(want, "1 pod ended, 1 unclean") {
		t.Fatal(want)
	}
	for name, late := range map[string][]string{
		"a pod, in the window": {ended("04:40", "a", record.NodeBack, "2", revised)},
		"a reboot, before it":  {line("04:20", "node booted", "a", revised)},
		"two pods, before it":  {ended("04:20", "a", record.NodeBack, "2", revised), ended("04:20", "b", record.NodeBack, "3", revised)},
	} {
		if got := table(t, since, slices.Concat(old, late, wanted)...); got != want {
			t.Errorf("after late news of %s:\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestJournalThatHasWrappedSaysWhereItsRecordBegins(t *testing.T) {
	whole := example(t)
	wrapped := slices.DeleteFunc(slices.Clone(whole), func(line string) bool {
		return strings.Contains(line, `"firstBoot"`) && strings.Contains(line, "node-2")
	})
	const note = "The record begins: node-2 at 2026-01-03 09:01 UTC"
	if notes := fmt.Sprint(read(t, Filter{}, wrapped...).Notes); !strings.Contains(notes, note) || strings.Contains(fmt.Sprint(read(t, Filter{}, whole...).Notes), "begins") {
		t.Error(notes)
	}
}

func TestBoundsAreApartWhereAJournalDoesNotCoverAnOutage(t *testing.T) {
	for without, want := range map[string]string{
		"nothing": "3m41s ", `"node is alive","node":"node-1"`: "3m41s ", `"node":"node-3"`: "up to ", `"pods were not watched","node":"node-3"`: "3m41s ",
	} {
		lines := slices.DeleteFunc(example(t), func(line string) bool { return strings.Contains(line, without) })
		if got := table(t, Filter{Node: "node-2"}, lines...); !strings.Contains(got, want) {
			t.Errorf("without %s:\n%s", without, got)
		}
	}
}

func TestWithNoSpansThereIsNoFigure(t *testing.T) {
	var out strings.Builder
	h := readPaths(t, "testdata/format-2")
	check(t, errors.Join(Summary{h}.WriteTable(&out), h.WriteJSON(&out)))
	if got := text(t, h); !strings.Contains(got, "For 1 reboot the journal does not say when pods were Ready") {
		t.Error(got)
	}
	if got := out.String(); strings.Contains(got, "never down") || strings.Contains(got, "outageSeconds") || !strings.Contains(got, "1 whose downtime was not measured") {
		t.Error(got)
	}
}

func TestFilterDoesNotHideThatPodsMayBeMissing(t *testing.T) {
	lines := []string{ready("01:00", "01:00", "a"), ended("01:01", "a", record.NodeBack, "1", "")}
	for _, filter := range []Filter{{Unclean: true}, {Namespace: "b"}, {Name: "web"}} {
		if got := table(t, filter, lines...); !strings.Contains(got, "Pods may be missing from 1 reboot.") {
			t.Errorf("%+v: %s", filter, got)
		}
	}
}

func TestSavedRebootKeepsAPodThatAnotherSourceCouldNotPlace(t *testing.T) {
	drained := ended("02:00", "a", record.NodeUp, "1", killed+`,"drained":true`)
	var saved strings.Builder
	check(t, read(t, Filter{}, ready("01:00", "01:00", "a"), drained, ready("02:10", "02:10", "b")).WriteJSON(&saved))
	files := Files{Into: NewSources(Filter{})}
	check(t, errors.Join(files.Read("log", strings.NewReader(drained)), files.Read("saved", strings.NewReader(saved.String()))))
	if got := files.Into.Join().Periods; len(got) != 1 || got[0].When != group.Reboot || len(got[0].Pods) != 1 {
		t.Errorf("%+v", got)
	}
}

func TestSummaryOfOutagesWhosePodsAreNotOnRecord(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(1_800_000_000+seconds, 0) }
	rebootWith := func(readyBefore int, steps ...downtime.Step) *group.Period {
		outage := downtime.Outage{Namespace: "shop", Workload: "StatefulSet/db", ReadyBefore: readyBefore, LostOnNode: 1, Steps: steps}
		return &group.Period{When: group.Reboot, Measured: true, Outages: []downtime.Outage{outage}}
	}
	// The second node goes down while the first's pod is still away, so the lone Ready pod is not the only replica.
	first := rebootWith(2, downtime.Step{At: at(0), Ready: 1, Possibly: 1}, downtime.Step{At: at(30)}, downtime.Step{At: at(50), Ready: 2, Possibly: 2})
	second := rebootWith(1, downtime.Step{At: at(30)}, downtime.Step{At: at(50), Ready: 2, Possibly: 2})
	var out strings.Builder
	check(t, Summary{&History{Periods: []*group.Period{first, second}}}.WriteTable(&out))
	if got := strings.Join(strings.Fields(out.String()), " "); !strings.Contains(got, "StatefulSet/db 2 0 20s Last time: unknown, down for 20s. Wait for it to be Ready before the next reboot.") {
		t.Error(got)
	}
}

func TestStaticPodThatIsNotBackIsShown(t *testing.T) {
	etcd := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "etcd-node-2", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "x"}},
		Spec:       corev1.PodSpec{NodeName: "node-2"},
		Status:     corev1.PodStatus{Phase: corev1.PodFailed},
	}
	for _, filter := range []Filter{{Last: true}, {Name: "etcd-node-2"}} {
		h := read(t, filter, example(t)...)
		h.notReady = h.staticPodsNotBack(&live{static: []*workload.Pod{workload.NewPod(etcd)}})
		if got := text(t, h); strings.Count(got, "Not ready now: kube-system/Pod/etcd-node-2, 0 of 1 (it has not been started again).") != 1 {
			t.Error(got)
		}
	}
}
func TestSummaryRanksByTheLastTimeAndSaysWhatItsTotalsLeaveOut(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(1_800_000_000+seconds, 0) }
	outage := func(name string, before, fewest int, from, seconds int64) downtime.Outage {
		steps := []downtime.Step{{At: at(from), Ready: fewest, Possibly: fewest}, {At: at(from + seconds), Ready: before, Possibly: before}}
		return downtime.Outage{Namespace: "a", Workload: name, ReadyBefore: before, LostOnNode: before - fewest, Steps: steps}
	}
	pod := func(name string, outcome record.Outcome) *record.Pod {
		return &record.Pod{Identity: nodewatch.Identity{Namespace: "a", Workload: name}, Outcome: outcome}
	}
	var out strings.Builder
	check(t, Summary{&History{Periods: []*group.Period{
		{When: group.Reboot, At: at(0), Pods: []*record.Pod{pod("new", record.Clean)}},
		{When: group.Reboot, At: at(1000), Measured: true, Outages: []downtime.Outage{outage("mended", 1, 0, 1000, 500)}},
		{When: group.Reboot, At: at(2000), Measured: true, Pods: []*record.Pod{pod("db", record.Clean), pod("rude", record.Failed)}, Outages: []downtime.Outage{
			outage("mended", 2, 1, 2000, 9), outage("new", 1, 0, 2000, 9), outage("db", 3, 1, 2000, 60), outage("rude", 2, 1, 2000, 9),
		}},
	}}}.WriteTable(&out))
	const want = "3 reboots from 2027-01-15 08:00 UTC to 2027-01-15 08:33 UTC; 1 whose downtime was not measured. NAMESPACE WORKLOAD REBOOTS UNCLEAN DOWN " +
		"a new 2 0 9s Last time: unknown, down for 9s. It has one replica. DOWN leaves out 1 reboot with no figure. " +
		"a db 1 0 0s Last time: clean, fell to 1 of 3. Spread its pods over nodes. " +
		"a rude 1 1 0s Last time: failed. Make it exit 0 on SIGTERM. " +
		"a mended 2 0 8m20s Last time: unknown."
	if got := strings.Join(strings.Fields(out.String()), " "); got != want {
		t.Error(out.String())
	}
}
