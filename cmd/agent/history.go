package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/inspect/report"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

type historyFlags struct {
	common
	output                        format
	since                         since
	fromFiles                     []string
	failOn                        failOn
	unclean, last, summary, swept bool
}

func newHistory() *cobra.Command {
	var f historyFlags
	cmd := &cobra.Command{
		Use:   "history [POD | WORKLOAD]",
		Short: "Show how each workload took each reboot",
		Long: `Read the agents' journals, or else their current logs, and show how each reboot went: which pods
did not stop cleanly and, with the journal, which workloads were down and for how long.
With a pod's or workload's name, show its reboots and its latest records in full. Times are in your own zone.
Exits 1 if a node could not be read, or by --fail-on.`,
		Example: `  nodesweep history --last
  nodesweep history --summary --since 1d
  nodesweep history --swept --since 1d
  nodesweep history --since 7d --fail-on unclean,crash,outage
  nodesweep history -n shop db-0
  nodesweep history -n shop deploy/orders

  # With no cluster
  nodesweep history --from-file examples/journal.jsonl`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: f.run,
	}
	f.RegisterCluster(cmd.Flags(), "show only the node with this `name`")
	f.output.register(cmd)
	f.RegisterNamespace(cmd.Flags())
	f.failOn.register(cmd)
	cmd.Flags().Var(&f.since, "since", "show only what came after `when`: a duration such as 12h or 7d, or a time such as \"2026-01-03 08:00\"")
	cmd.Flags().BoolVar(&f.last, "last", false, "show only each node's latest reboot")
	cmd.Flags().BoolVar(&f.unclean, "unclean", false, "show only pods that were killed, ran out of memory or failed")
	cmd.Flags().BoolVar(&f.swept, "swept", false, "show only the pods that nodesweep deleted, a row for each; --since then goes by the time of the delete")
	cmd.Flags().BoolVar(&f.summary, "summary", false, "show a row for each workload that was down or unclean, by how it went last time")
	cmd.Flags().StringArrayVarP(&f.fromFiles, "from-file", "f", nil, "a saved journal or agent log: a `file`, folder or archive, or - for standard input; may be repeated")
	cmd.MarkFlagsMutuallyExclusive("summary", "unclean")
	cmd.MarkFlagsMutuallyExclusive("summary", "swept")
	f.attach(cmd)
	return cmd
}

func (f *historyFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.check(); err != nil {
		return err
	}
	filter, err := f.filter(args)
	if err != nil {
		return err
	}
	room := littleRoom
	if showsEverything := filter == (report.Filter{}) && f.since == (since{}); showsEverything {
		room = someRoom // It holds so much that collecting would take most of its time.
	}
	defer giveTheHeap(room)()
	read := f.readCluster
	if len(f.fromFiles) > 0 {
		read = f.readFiles
	}
	h, err := read(cmd, filter)
	if err != nil {
		return err
	}

	h.Width = terminalWidth(cmd.OutOrStdout())
	var shown document = h
	if f.summary {
		shown = report.Summary{History: h}
	}
	if err := f.output.write(cmd.OutOrStdout(), shown); err != nil {
		return err
	}
	for _, note := range h.Notes {
		remark(cmd, note)
	}
	if !h.Passes() {
		return errReported
	}
	return f.failOn.check(h, h)
}

// filter lacks Since, which depends on whose clock is asked.
func (f *historyFlags) filter(args []string) (report.Filter, error) {
	filter := report.Filter{Node: f.Node, Namespace: f.Namespace, Unclean: f.unclean, Last: f.last, Swept: f.swept}
	if len(args) == 0 {
		return filter, nil
	}
	filter.Name = args[0]
	if qualifier, name, qualified := strings.Cut(args[0], "/"); qualified {
		filter.Qualifier = qualifier
		filter.Name = name
	}
	if filter.Name == "" {
		return filter, errors.New("the name is empty; give one or leave it out")
	}
	return filter, nil
}

func (f *historyFlags) readFiles(cmd *cobra.Command, filter report.Filter) (*report.History, error) {
	if f.failOn.Has(report.OnNotReady) {
		return nil, errors.New("--fail-on not-ready needs the live cluster, so leave out --from-file")
	}
	filter.Since = f.since.before(time.Now())
	files := report.Files{Into: report.NewSources(filter)}
	for _, path := range f.fromFiles {
		var err error
		if path == "-" {
			err = files.Read("stdin", cmd.InOrStdin())
		} else {
			err = files.ReadPath(path)
		}
		if err != nil {
			return nil, fmt.Errorf("--from-file: %w", err)
		}
	}
	if err := files.Finish(); err != nil {
		return nil, fmt.Errorf("--from-file %s: %w", printable.Few(f.fromFiles), err)
	}
	return files.Into.Join(), nil
}

func (f *historyFlags) readCluster(cmd *cobra.Command, filter report.Filter) (*report.History, error) {
	ctx := cmd.Context()
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return nil, fmt.Errorf("%w; or use --from-file", err)
	}
	cluster, err := report.Find(ctx, client, f.Node)
	if kube.Is(err, kube.Forbidden) {
		return nil, failure{fmt.Errorf("%w. %s", err, f.askAnAdministrator())}
	}
	if err != nil {
		return nil, failed(err)
	}

	filter.Since = f.since.before(client.Now())
	sources := report.NewSources(filter)
	line := newProgress(cmd)
	sources.ReadNodes(ctx, cluster.Nodes, func(left []string) {
		all := len(cluster.Nodes)
		line.set(fmt.Sprintf("read %d of %s; waiting for %s", all-len(left), printable.Count(all, "node"), printable.Few(left)))
	})
	line.clear()

	h, err := sources.JoinLive(ctx, client, cluster)
	if err != nil && f.failOn.Has(report.OnNotReady) {
		return nil, failed(err)
	}
	if err != nil {
		remark(cmd, "cannot tell which workloads are ready now: "+err.Error())
	}
	return h, nil
}

// askAnAdministrator is for a user whose rights end at a namespace.
func (f *historyFlags) askAnAdministrator() string {
	return fmt.Sprintf("The history is kept by the agents, which only the cluster's administrators can read. "+
		`One of them can run "nodesweep history -n %[1]s -o json > history.json" for you, and you can read that with --from-file. `+
		`For the last hour, "kubectl events -n %[1]s" shows each UncleanShutdown`, cmp.Or(f.Namespace, "NAMESPACE"))
}
