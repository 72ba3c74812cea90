package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/plan"
	"github.com/nodesweep/nodesweep/internal/inspect/snapshot"
	"github.com/nodesweep/nodesweep/internal/kube"
)

type planFlags struct {
	common
	output         format
	fromFiles      []string
	now, pod       string
	all, noHeaders bool
}

func newPlan() *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "plan [POD]",
		Short: "Show what would be deleted and why, and change nothing",
		Long: `Apply the agent's own rule to a snapshot or to the live cluster, and show each verdict.
AGE is the time since the pod ended. With a pod's name, explain that one.`,
		Example: `  # From a snapshot, with no cluster
  ` + snapshot.SaveCommand + ` > pods.json
  nodesweep plan -f pods.json

  # From the live cluster, trying out a policy
  nodesweep plan --config config.yaml --node worker-1

  # Why does this pod stay?
  nodesweep plan -n shop web-5d9c7-x7k2p`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: f.run,
	}
	f.RegisterCluster(cmd.Flags(), "show only the pods of the node with this `name`")
	f.RegisterPolicy(cmd.Flags())
	f.RegisterScope(cmd.Flags())
	f.output.register(cmd, "wide", "name")
	cmd.Flags().StringArrayVarP(&f.fromFiles, "from-file", "f", nil, "JSON or YAML `file` from kubectl, or - for standard input; may be repeated; else the live cluster")
	cmd.Flags().StringVar(&f.now, "now", "", "judge as at this `time`, such as 2026-01-02T15:04:05Z")
	cmd.Flags().BoolVar(&f.all, "all", false, "list running pods too, and do not fold similar rows")
	cmd.Flags().BoolVar(&f.noHeaders, "no-headers", false, "print a row for each pod and nothing else")
	f.attach(cmd)
	return cmd
}

func (f *planFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.takeName(args); err != nil {
		return err
	}
	if f.output.name == "name" && f.Namespace == "" {
		return errors.New("-o name needs -n: a name without its namespace could be taken for another namespace's pod")
	}
	if len(f.fromFiles) > 0 {
		defer giveTheHeap(someRoom)()
	}
	in, err := f.read(cmd)
	if err != nil {
		return err
	}
	in.Node = f.Node
	in.All = f.all || f.pod != ""
	p := plan.New(in)
	if p.Summary.Pods == 0 {
		if err := f.explainNoPods(cmd, in, args); err != nil {
			return err
		}
	}
	for _, note := range p.Notes() {
		remark(cmd, note)
	}

	p.Width = terminalWidth(cmd.OutOrStdout())
	p.Wide = f.output.name == "wide"
	p.NoHeaders = f.noHeaders
	return buffered(cmd.OutOrStdout(), f.writerOf(p))
}

// explainNoPods is an error if the pod or the node that was asked for does not exist.
func (f *planFlags) explainNoPods(cmd *cobra.Command, in plan.Input, args []string) error {
	_, nodeIsKnown := in.Nodes[f.Node]
	switch {
	case f.pod != "":
		return fmt.Errorf("%q: no such pod; kubectl get pods lists them", args[0])
	case f.Node == "" || nodeIsKnown:
		return nil
	case in.Live:
		return fmt.Errorf("%q: %w", f.Node, kube.ErrNoSuchNode)
	case len(f.fromFiles) > 0:
		remark(cmd, fmt.Sprintf("nothing in the snapshot names the node %q", f.Node))
	}
	return nil
}

func (f *planFlags) writerOf(p *plan.Plan) func(io.Writer) error {
	switch f.output.name {
	case "json":
		return p.WriteJSON
	case "yaml":
		return asYAML(p.WriteJSON)
	case "name":
		return p.WriteNames
	}
	if f.pod != "" && !p.Wide && !p.NoHeaders {
		return p.WriteExplanation
	}
	return p.WriteTable
}

func (f *planFlags) read(cmd *cobra.Command) (plan.Input, error) {
	cfg, err := f.load()
	if err != nil {
		return plan.Input{}, err
	}
	now, err := time.Parse(time.RFC3339, f.now)
	if f.now != "" && err != nil {
		return plan.Input{}, fmt.Errorf("--now: %q is not a time such as 2026-01-02T15:04:05Z", f.now)
	}
	var client *kube.Reader
	if len(f.fromFiles) == 0 || f.Installed {
		client, err = kube.NewReader(f.cluster())
		if err != nil {
			return plan.Input{}, fmt.Errorf("%w; or use --from-file", err)
		}
		cfg, err = f.configInForce(cmd, client, cfg)
		if err != nil {
			return plan.Input{}, err
		}
	}

	pods := plan.NewPods(cfg.ForNotes())
	var in plan.Input
	if len(f.fromFiles) > 0 {
		in, err = f.readFiles(cmd, pods)
	} else {
		in, err = f.readCluster(cmd, client, pods)
	}
	in.Policy = cfg.Policy
	in.Pods = pods
	if f.now != "" {
		in.Now = now
	}
	return in, err
}

// configInForce is the config that was given, or else the install's. Since plan deletes nothing, it can go on without either.
func (f *planFlags) configInForce(cmd *cobra.Command, client *kube.Reader, given config.Config) (config.Config, error) {
	if f.ConfigFile != "" {
		return given, nil
	}
	installed, err := f.installedConfig(cmd.Context(), client)
	if unknown, ok := errors.AsType[unknownPolicy](err); ok && !f.Installed {
		remark(cmd, fmt.Sprintf("this shows the defaults, which may not be the install's policy: %v", unknown.why))
		return given, nil
	}
	if err != nil {
		return config.Config{}, err
	}
	if changes := f.changesFromDefaults(installed); len(changes) > 0 && !f.Installed {
		remark(cmd, usingInstalled(changes))
	}
	return installed, nil
}

func (f *planFlags) readFiles(cmd *cobra.Command, pods *plan.Pods) (plan.Input, error) {
	s := snapshot.New(func(p *corev1.Pod) {
		if f.picks(p) {
			pods.Add(p)
		}
	})
	for _, path := range f.fromFiles {
		if err := readInto(s, cmd, path); err != nil {
			return plan.Input{}, err
		}
	}
	notes, err := s.Finish()
	for _, note := range notes {
		remark(cmd, note)
	}
	if err != nil {
		return plan.Input{}, err
	}
	lacksNodes := len(s.Nodes) == 0 && pods.Len() > 0
	if lacksNodes && terminalWidth(cmd.ErrOrStderr()) > 0 {
		remark(cmd, "this has no Nodes; to include them: "+snapshot.SaveCommand)
	}
	return plan.Input{Nodes: s.Nodes, Skipped: s.Skipped, Now: time.Now()}, nil
}

func readInto(s *snapshot.Snapshot, cmd *cobra.Command, path string) error {
	name, in, err := openInput(cmd, path)
	if err != nil {
		return fmt.Errorf("--from-file: %w", err)
	}
	defer in.Close()
	return s.Read(name, in)
}

// picks does for a snapshot what the server does for a list.
func (f *planFlags) picks(p *corev1.Pod) bool {
	inNamespace := f.Namespace == "" || p.Namespace == f.Namespace
	named := f.pod == "" || p.Name == f.pod
	return inNamespace && named && f.Selector.Matches(labels.Set(p.Labels))
}

func (f *planFlags) readCluster(cmd *cobra.Command, client *kube.Reader, pods *plan.Pods) (in plan.Input, err error) {
	query := kube.PodQuery{Node: f.Node, Namespace: f.Namespace, Name: f.pod, Labels: f.SelectorText}
	_, err = client.EachPod(cmd.Context(), query, pods.Add)
	if err != nil {
		return in, failed(err)
	}
	in.Nodes, err = client.Nodes(cmd.Context(), f.Node)
	switch {
	case err == nil:
		in.Live = true
	case kube.Is(err, kube.Forbidden):
		remark(cmd, "could not read the nodes, for lack of the right to list them, so a pod shown as due may be waiting for its node")
	default:
		return in, failed(err)
	}
	in.Now = client.Now()
	return in, nil
}

// takeName takes NAME, or NAMESPACE/NAME as the tables print it, or pod/NAME as kubectl does.
func (f *planFlags) takeName(args []string) error {
	if len(args) == 0 {
		return nil
	}
	first, name, qualified := strings.Cut(args[0], "/")
	if !qualified {
		name = first
	}
	if name == "" {
		return errors.New("the pod's name is empty; give one or leave it out")
	}
	f.pod = name
	if !qualified || first == "pod" || first == "pods" {
		return nil
	}
	if f.Namespace != "" && f.Namespace != first {
		return fmt.Errorf("%q is not in the namespace %q", args[0], f.Namespace)
	}
	f.Namespace = first
	return nil
}
