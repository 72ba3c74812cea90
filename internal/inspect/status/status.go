// Package status says whether each node is back, has its agent and is swept, now or by waiting for it.
package status

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

const (
	// The last logLines of the first maxLogs unready agents are read, however many there are.
	maxLogs  = 5
	logLines = 50
)

// Options narrow the status, and say by which policy pods are counted.
type Options struct {
	Node string
	// Config, if set, stands in for the installed one.
	Config *config.Config
	Flags  config.Flags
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
	rejected error  // the installed config's fault
	failure  string // why its controller cannot make a pod
}

// newSetup takes the installed config, or the error of reading it.
func newSetup(in *install.Install, installed config.Config, unread error, o Options) (setup, error) {
	s := setup{install: in, config: installed}
	if _, rejected := errors.AsType[install.RejectedError](unread); rejected {
		s.config = config.Default()
		s.rejected = unread
	} else if unread != nil && o.Config == nil {
		return setup{}, unread
	}
	if o.Config != nil {
		s.config = *o.Config
		s.config.DryRun = installed.DryRun // That is a fact about the agents.
	}
	s.config = o.Flags.Apply(s.config)
	return s, nil
}

// readSetup also returns each node's agents.
func readSetup(ctx context.Context, r *kube.Reader, o Options) (setup, map[string][]*corev1.Pod, error) {
	in, err := install.Find(ctx, r)
	if errors.Is(err, install.ErrNone) {
		s, _ := newSetup(nil, config.Default(), nil, o)
		s.absent = err
		return s, nil, nil
	}
	if err != nil {
		return setup{}, nil, err
	}
	agents, err := in.Agents(ctx, r)
	if err != nil {
		return setup{}, nil, err
	}
	installed, unread := in.Config(ctx, r, agents)
	s, err := newSetup(in, installed, unread, o)
	s.failure = in.ReadFailure(ctx, r, agents)
	return s, agents, err
}

// Read makes a few lists, whatever the number of nodes.
func Read(ctx context.Context, r *kube.Reader, o Options) (*Report, error) {
	s, agents, err := readSetup(ctx, r, o)
	if err != nil {
		return nil, err
	}
	pods := map[string][]*policy.Pod{}
	_, err = r.EachPod(ctx, kube.PodQuery{Node: o.Node, Ended: true}, func(p *corev1.Pod) {
		pods[p.Spec.NodeName] = append(pods[p.Spec.NodeName], policy.NewPod(p))
	})
	if err != nil {
		return nil, err
	}
	report := &Report{Nodes: []Node{}, setup: s}
	_, err = r.EachNode(ctx, o.Node, func(n *corev1.Node) {
		report.Nodes = append(report.Nodes, s.row(n, agents[n.Name], pods[n.Name], r.Now()))
	})
	if err != nil {
		return nil, err
	}
	if o.Node != "" && len(report.Nodes) == 0 {
		return nil, fmt.Errorf("%q: %w", o.Node, kube.ErrNoSuchNode)
	}

	asked := 0
	for i, n := range report.Nodes {
		if n.agent.RunsUnready() && asked < maxLogs {
			asked++
			report.Nodes[i].explainUnready(ctx, r)
		}
	}
	return report, nil
}

// explainUnready takes the last complaint from the agent's log. Without that, the row says where to look.
func (n *Node) explainUnready(ctx context.Context, r *kube.Reader) {
	var log bytes.Buffer
	_ = r.ReadLog(ctx, install.ContainerOf(n.agent.Pod), logLines, &log)
	for text := range bytes.Lines(log.Bytes()) {
		var line struct{ Level, Msg, Reason, Error, Remedy string }
		if json.Unmarshal(text, &line) != nil || line.Level != "error" {
			continue
		}
		n.agent.Command = ""
		if line.Reason == string(kube.Unreachable) && n.noRoute != nil {
			line.Remedy, n.agent.Command = adviceOnNoRoute(n.noRoute)
		}
		n.agent.Word = install.Unready
		n.agent.Detail = fmt.Sprintf("%s; %s", cmp.Or(line.Error, line.Msg), line.Remedy)
		n.Agent = n.agent.String()
	}
}

// Healthy is false if nothing is installed, its config is rejected, an agent is down or a pod overdue.
func (report *Report) Healthy() bool {
	if report.install == nil || report.rejected != nil {
		return false
	}
	for _, n := range report.Nodes {
		agentDown := report.install.HasAgents() && n.agent.Down()
		if agentDown || n.Overdue > 0 {
			return false
		}
	}
	return true
}
