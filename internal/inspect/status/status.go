// Package status says whether each node is back, has its agent and is swept, now or by waiting for it.
package status

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/record"
)

const (
	// grace is how long an agent gets to delete a pod that has fallen due.
	grace = 30 * time.Second
	// maxLogs of unready agents are read, however many there are.
	maxLogs = 5

	notInstalled = "not installed"
)

// Options narrow the status, and say by which policy pods are counted.
type Options struct {
	Node string
	// Config, if set, stands in for the installed one.
	Config *config.Config
	Flags  *config.Flags
}

// Node is one row.
type Node struct {
	Name     string `json:"name"`
	Ready    bool   `json:"ready"`
	Agent    string `json:"agent"` // "ready", or why not
	Due      int    `json:"due"`
	Waiting  int    `json:"waiting"`
	Kept     int    `json:"kept"`
	Overdue  int    `json:"overdue"` // of those that are due
	Paused   bool   `json:"paused"`
	DryRun   bool   `json:"dryRun"`
	Cordoned bool   `json:"cordoned"`

	agent    install.State
	suspect  string    // why the agent may have no route to the API server
	settling int       // of those that wait
	next     time.Time // when a wait ends
}

// Report is a row for each node.
type Report struct {
	Nodes []Node `json:"nodes"`
	// Width is the terminal's, or 0 for none.
	Width int `json:"-"`

	setup
}

// setup is the install, and what it runs with.
type setup struct {
	install  *install.Install // nil for none
	absent   error            // why
	config   config.Config
	rejected error // the installed config's fault
}

func (s *setup) configure(o Options, installed config.Config, err error) error {
	s.config, s.rejected = installed, nil
	if errors.As(err, new(install.RejectedError)) {
		s.config, s.rejected = config.Default(), err
	} else if err != nil && o.Config == nil {
		return err
	}
	if o.Config != nil {
		s.config = *o.Config
		s.config.DryRun = installed.DryRun // That is a fact about the agents.
	}
	s.config = o.Flags.Apply(s.config)
	return nil
}

func (s *setup) hasAgents() bool { return s.install != nil && s.install.Kind == "DaemonSet" }

func (s *setup) row(node *corev1.Node, agents []*corev1.Pod, pods []*policy.Pod, now time.Time) Node {
	state := policy.NewNode(node)
	n := Node{Name: node.Name, Ready: state.Ready, Paused: state.Paused, DryRun: s.config.DryRun, Cordoned: node.Spec.Unschedulable}
	switch {
	case s.install == nil:
		n.agent = install.State{Word: notInstalled}
	case !s.hasAgents():
		n.agent = install.State{Word: "CronJob"}
	default:
		n.agent = s.install.AgentState(node, agents)
	}
	if n.agent.Word == install.Ready && s.rejected != nil {
		n.agent.Word, n.agent.Detail = "config rejected", s.rejected.Error()+"; it runs on the last good one, which a restart forgets"
	}
	// kube-proxy tolerates every taint, so a few reboots in a row can leave it in its DaemonSet's backoff, and the agent with no route.
	for _, pod := range pods {
		if n.agent.Word == install.Unready && pod.Namespace == "kube-system" && pod.Owner.Kind == "DaemonSet" && pod.Phase == string(corev1.PodFailed) && !pod.Deleting {
			n.suspect = fmt.Sprintf("the node's network may need kube-system/%s, which has Failed and waits to be replaced; end the wait: kubectl delete -n kube-system pod/%[1]s", pod.Name)
			n.agent.Detail = n.suspect
		}
	}
	n.Agent = n.agent.String()
	// An agent that was there for the return to Ready knows that it was no boot. It also dates a pod that it saw running from then.
	var agentSince time.Time
	if n.agent.Pod != nil {
		agentSince = install.StartedAt(n.agent.Pod)
	}
	if !agentSince.IsZero() && !agentSince.After(state.ReadySince) {
		state.ReadySince = time.Time{}
	}
	for _, pod := range pods {
		if !agentSince.IsZero() && pod.LastWrite().After(agentSince) {
			pod.SeenRunning = pod.LastWrite()
		}
		switch v := policy.Decide(pod, &state, s.config.Policy, now); {
		case v.Action == policy.Delete:
			n.Due++
			if s.hasAgents() && !n.DryRun && s.rejected == nil && policy.Decide(pod, &state, s.config.Policy, now.Add(-grace)).Action == policy.Delete {
				n.Overdue++
			}
		case v.Action == policy.Wait:
			n.Waiting++
			if v.Reason == policy.NodeSettling {
				n.settling, n.next = n.settling+1, state.SettleFrom.Add(s.config.Policy.SettleTime)
			}
		case pod.Terminated():
			n.Kept++
		}
	}
	return n
}

// Read makes a few lists, whatever the number of nodes.
func Read(ctx context.Context, r *kube.Reader, o Options) (*Report, error) {
	report := &Report{Nodes: []Node{}}
	var agents map[string][]*corev1.Pod
	installed := config.Default()
	in, err := install.Find(ctx, r)
	if errors.Is(err, install.ErrNone) {
		report.absent, err = err, nil
	} else if err != nil {
		return nil, err
	} else if agents, err = in.Agents(ctx, r); err != nil {
		return nil, err
	} else {
		installed, err = in.Config(ctx, r, agents)
	}
	report.install = in
	if err := report.configure(o, installed, err); err != nil {
		return nil, err
	}

	pods := map[string][]*policy.Pod{}
	if _, err := r.EachPod(ctx, kube.PodQuery{Node: o.Node, Ended: true}, func(p *record.Pod) { pods[p.Node] = append(pods[p.Node], new(p.Pod)) }); err != nil {
		return nil, err
	}
	_, err = r.EachNode(ctx, o.Node, func(n *corev1.Node) {
		report.Nodes = append(report.Nodes, report.row(n, agents[n.Name], pods[n.Name], r.Now()))
	})
	if err != nil {
		return nil, err
	}
	if o.Node != "" && len(report.Nodes) == 0 {
		return nil, fmt.Errorf("%q: %w", o.Node, kube.ErrNoSuchNode)
	}
	report.explainUnready(ctx, r)
	return report, nil
}

// explainUnready takes the last complaint from the logs of the first few agents that run and are not ready.
func (report *Report) explainUnready(ctx context.Context, r *kube.Reader) {
	const lines = 50
	asked := 0
	for i := range report.Nodes {
		n := &report.Nodes[i]
		if n.agent.Word != install.Unready || asked == maxLogs {
			continue
		}
		asked++
		var log bytes.Buffer
		_ = r.ReadLog(ctx, install.ContainerOf(n.agent.Pod), lines, &log) // Without it, the row says where to look.
		for text := range bytes.Lines(log.Bytes()) {
			var line struct{ Level, Msg, Reason, Error, Remedy string }
			if json.Unmarshal(text, &line) == nil && line.Level == "error" {
				if line.Reason == string(kube.Unreachable) {
					line.Remedy = cmp.Or(n.suspect, line.Remedy)
				}
				n.agent.Detail = fmt.Sprintf("%s; %s", cmp.Or(line.Error, line.Msg), line.Remedy)
				n.Agent = n.agent.String()
			}
		}
	}
}

// HasAgent is true if every node shown has a ready one.
func (report *Report) HasAgent() bool {
	return !slices.ContainsFunc(report.Nodes, func(n Node) bool { return n.agent.Word != install.Ready })
}

// Healthy is false if nothing is installed, its config is rejected, an agent is down or a pod overdue.
func (report *Report) Healthy() bool {
	return report.install != nil && report.rejected == nil &&
		!slices.ContainsFunc(report.Nodes, func(n Node) bool { return report.hasAgents() && n.agent.Down() || n.Overdue > 0 })
}
