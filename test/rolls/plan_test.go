package rolls

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// plan is what one seed makes: a cluster, and what goes wrong during its roll.
type plan struct {
	nodes []string
	// planes are the first of the nodes. tainted and cordoned may be empty.
	planes            int
	tainted, cordoned string
	apps              []*app
	budgets           []*budget
	// stopTime is how long an evicted pod takes to end.
	stopTime time.Duration
	failure  failure
}

type app struct {
	kind, name string
	replicas   int
	// allowed are the nodes that it may run on, or nil for any. It starts on home if it can.
	allowed                          []string
	home                             string
	toleratesAll, toleratesDedicated bool
	// crashes is "all", "first" or empty.
	crashes string
}

type budget struct {
	name string
	apps []string
	// One of these is set.
	minAvailable, maxUnavailable int
	alwaysAllow                  bool
	// ofOperator is one that its operator lifts once a drain has begun.
	ofOperator bool
}

// failure comes the nth time that the roll reaches a step.
type failure struct {
	step       string
	nth        int
	onlyServer bool
	pick       int
}

const (
	atStart    = "the start"
	atCordon   = "a cordon"
	atEviction = "an eviction"
	atReboot   = "a reboot"
	atBoot     = "a boot"
)

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func newPlan(seed uint64) *plan {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	p := &plan{stopTime: pick(d, 0, 0, time.Second)}
	for i := range pick(d, 1, 2, 2, 3, 3, 3, 3, 3, 3, 4) {
		p.nodes = append(p.nodes, fmt.Sprintf("s%d-n%d", seed, i+1))
	}
	p.planes = min(len(p.nodes), pick(d, 1, 3))
	if last := p.nodes[len(p.nodes)-1]; len(p.nodes) > 1 && d.oneIn(3) {
		*pick(d, &p.tainted, &p.tainted, &p.cordoned) = last
	}
	if !d.oneIn(4) { // Most rolls should have a drain to begin, or to refuse.
		p.apps = []*app{{kind: pick(d, "Deployment", "StatefulSet"), name: "quorum", replicas: pick(d, 2, 3), home: p.nodes[0]}}
		p.budgets = []*budget{{name: "quorum", apps: []string{"quorum"}, maxUnavailable: 1}}
	}
	for i := range 1 + d.IntN(3) {
		p.addApp(d, fmt.Sprint("app", i))
	}
	if d.oneIn(4) {
		p.apps = append(p.apps, &app{kind: "Job", name: "backup", replicas: 1, home: p.nodes[0]})
	}
	if d.oneIn(3) {
		p.addDaemonSet(d)
	}
	if len(p.nodes) > 1 && d.oneIn(2) {
		p.failure = failure{step: pick(d, atStart, atCordon, atCordon, atEviction, atEviction, atReboot, atBoot), nth: pick(d, 1, 1, 1, 2), pick: d.IntN(12)}
		p.failure.onlyServer = p.planes > 1 && d.oneIn(2)
	}
	if p.failure.step == atCordon || p.failure.step == atEviction { // The drain must outlast a Lease, or no look could show the failure.
		p.stopTime = pick(d, time.Second, serverShowsAfter, serverShowsAfter)
	}
	return p
}

func (p *plan) addApp(d dice, name string) {
	open := slices.DeleteFunc(slices.Clone(p.nodes), func(n string) bool { return n == p.tainted || n == p.cordoned })
	a := &app{kind: pick(d, "Deployment", "Deployment", "StatefulSet"), name: name, replicas: pick(d, 1, 2, 2, 3, 3, 4), home: pick(d, open...)}
	switch d.IntN(10) {
	case 0:
		a.allowed = []string{a.home}
	case 1:
		a.allowed = []string{a.home, pick(d, p.nodes...)}
	case 2:
		a.toleratesAll = true
	case 3:
		a.toleratesDedicated = true
	}
	if d.oneIn(8) {
		a.crashes = map[string]string{"Deployment": "all", "StatefulSet": "first"}[a.kind]
	}
	p.apps = append(p.apps, a)
	if d.oneIn(3) {
		return
	}
	if len(p.budgets) > 0 && d.oneIn(8) {
		p.budgets[0].apps = append(p.budgets[0].apps, name)
		if d.oneIn(2) {
			return
		}
	}
	b := &budget{name: name, apps: []string{name}, maxUnavailable: pick(d, 1, 1, 1, 2), alwaysAllow: d.oneIn(4), ofOperator: d.oneIn(10)}
	if b.ofOperator || d.oneIn(3) {
		b.maxUnavailable, b.minAvailable = 0, max(1, a.replicas-pick(d, 0, 1, 1, 1, 2))
	}
	p.budgets = append(p.budgets, b)
}

func (p *plan) addDaemonSet(d dice) {
	p.apps = append(p.apps, &app{kind: "DaemonSet", name: "logs", replicas: len(p.nodes), toleratesAll: true})
	if len(p.budgets) > 0 && d.oneIn(2) {
		b := pick(d, p.budgets...)
		b.apps = append(b.apps, "logs")
		b.maxUnavailable, b.minAvailable = 0, max(1, p.replicasOf(b)-pick(d, 1, 2))
	}
}

func (p *plan) app(name string) *app {
	return p.apps[slices.IndexFunc(p.apps, func(a *app) bool { return a.name == name })]
}

func (p *plan) replicasOf(b *budget) (n int) {
	for _, name := range b.apps {
		n += p.app(name).replicas
	}
	return n
}

// needs is how many of a budget's pods must stay Ready.
func (p *plan) needs(b *budget) int {
	if b.maxUnavailable > 0 {
		return max(0, p.replicasOf(b)-b.maxUnavailable)
	}
	return b.minAvailable
}

func (p *plan) manifest(namespace string) string {
	text := fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n", namespace)
	for _, a := range p.apps {
		text += a.manifest(namespace)
	}
	for _, b := range p.budgets {
		text += b.manifest(namespace)
	}
	return text
}

func (a *app) manifest(namespace string) string {
	among := func(nodes ...string) string {
		return fmt.Sprintf("{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}", strings.Join(nodes, ", "))
	}
	pod := "containers: [{name: app, image: app}]"
	affinity := fmt.Sprintf("preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: %s}]", among(a.home))
	switch {
	case len(a.allowed) == 1:
		pod += ", nodeSelector: {kubernetes.io/hostname: " + a.home + "}"
	case len(a.allowed) > 1:
		affinity += ", requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + among(a.allowed...) + "]}"
	case a.toleratesAll:
		pod += ", tolerations: [{operator: Exists}]"
	case a.toleratesDedicated:
		pod += ", tolerations: [{key: dedicated, operator: Exists}]"
	}
	if a.home != "" {
		pod += ", affinity: {nodeAffinity: {" + affinity + "}}"
	}
	api, spec := "apps/v1", "selector: {matchLabels: {app: "+a.name+"}},"
	switch a.kind {
	case "Job":
		api, spec, pod = "batch/v1", "", pod+", restartPolicy: Never"
	case "Deployment":
		spec += fmt.Sprintf(" replicas: %d,", a.replicas)
	case "StatefulSet":
		spec += fmt.Sprintf(" replicas: %d, podManagementPolicy: Parallel,", a.replicas)
	}
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s template: {metadata: {labels: {app: %[4]s}}, spec: {%[6]s}}}}\n",
		api, a.kind, namespace, a.name, spec, pod)
}

func (b *budget) manifest(namespace string) string {
	spec, owners := fmt.Sprint("minAvailable: ", b.minAvailable), ""
	if b.maxUnavailable > 0 {
		spec = fmt.Sprint("maxUnavailable: ", b.maxUnavailable)
	}
	if b.alwaysAllow {
		spec += ", unhealthyPodEvictionPolicy: AlwaysAllow"
	}
	if b.ofOperator {
		owners = ", ownerReferences: [{apiVersion: db.example.test/v1, kind: Cluster, name: c, uid: c}]"
	}
	return fmt.Sprintf("---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: %s, name: %s%s}, spec: {%s, selector: {matchExpressions: [{key: app, operator: In, values: [%s]}]}}}\n",
		namespace, b.name, owners, spec, strings.Join(b.apps, ", "))
}
