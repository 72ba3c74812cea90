package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/history"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

type historyFlags struct {
	common
	output        format
	since         string
	fromFiles     []string
	failOn        failOn
	unclean, last bool
}

func newHistory() *cobra.Command {
	var f historyFlags
	cmd := &cobra.Command{
		Use:   "history [POD | WORKLOAD]",
		Short: "Show how each workload took each reboot",
		Long: `Read the agents' journals, or else their current logs, and show how each reboot went.
With a pod's or workload's name, show its reboots and its latest records in full. Times are in your own zone.
Exits 1 if a node could not be read, or by --fail-on.`,
		Example: `  nodesweep history --last
  nodesweep history --since 7d --fail-on unclean,crash
  nodesweep history -n shop db-0
  nodesweep history -n shop deploy/orders

  # With no cluster
  nodesweep history --from-file examples/journal.jsonl`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: f.run,
	}
	f.registerCluster(cmd, "show only the node with this `name`")
	f.output.register(cmd)
	f.registerNamespace(cmd)
	f.failOn.register(cmd)
	cmd.Flags().StringVar(&f.since, "since", "", "show only this last `duration`, such as 12h or 7d")
	cmd.Flags().BoolVar(&f.last, "last", false, "show only each node's latest reboot")
	cmd.Flags().BoolVar(&f.unclean, "unclean", false, "show only pods that were killed, ran out of memory or failed")
	cmd.Flags().StringArrayVarP(&f.fromFiles, "from-file", "f", nil, "a saved journal or agent log: a `file`, folder or archive, or - for standard input; may be repeated")
	return cmd
}

func (f *historyFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.check(); err != nil {
		return err
	}
	since, err := config.ParseDuration(f.since)
	if f.since != "" && err != nil {
		return fmt.Errorf("--since: %w", err)
	}
	h := &history.History{Width: terminalWidth(cmd.OutOrStdout()), Filter: history.Filter{Node: f.node, Namespace: f.namespace, Unclean: f.unclean, Last: f.last}}
	if len(args) > 0 {
		qualifier, name, qualified := strings.Cut(args[0], "/")
		if !qualified {
			qualifier, name = "", qualifier
		}
		if h.Filter.Qualifier, h.Filter.Name = qualifier, name; name == "" {
			return errors.New("the name is empty; give one or leave it out")
		}
	}
	setNow := func(now time.Time) {
		if f.since != "" {
			h.Filter.Since = now.Add(-since)
		}
	}
	switch {
	case len(f.fromFiles) == 0:
		err = f.readCluster(cmd, h, setNow)
	case slices.Contains(f.failOn, "not-ready"):
		err = errors.New("--fail-on not-ready needs the live cluster, so leave out --from-file")
	default:
		setNow(time.Now())
		err = f.readFiles(cmd, h)
	}
	if err != nil {
		return err
	}
	if err := f.output.write(cmd.OutOrStdout(), h); err != nil {
		return err
	}
	for _, note := range h.Notes() {
		remark(cmd, note)
	}
	if !h.Complete() || h.Filter.Name != "" && len(h.Periods()) == 0 {
		return errReported
	}
	return f.failOn.check(h)
}

func (f *historyFlags) readFiles(cmd *cobra.Command, h *history.History) (err error) {
	files := history.Files{History: h}
	for i := 0; i < len(f.fromFiles) && err == nil; i++ {
		if f.fromFiles[i] == "-" {
			err = files.Read("stdin", cmd.InOrStdin())
		} else {
			err = files.ReadPath(f.fromFiles[i])
		}
	}
	if err != nil {
		return fmt.Errorf("--from-file: %w", err)
	}
	if err := files.Finish(); err != nil {
		return fmt.Errorf("--from-file %s: %w", printable.Few(f.fromFiles), err)
	}
	return nil
}

func (f *historyFlags) readCluster(cmd *cobra.Command, h *history.History, setNow func(time.Time)) error {
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return fmt.Errorf("%w; or use --from-file", err)
	}
	nodes, err := history.FindNodes(cmd.Context(), client, f.node)
	if err != nil {
		return failed(err)
	}
	setNow(client.Now())
	line := newStatusLine(cmd.ErrOrStderr(), cmd.OutOrStdout())
	defer line.set("")
	h.ReadNodes(cmd.Context(), client, nodes, func(left []string) {
		line.set(fmt.Sprintf("read %d of %s; waiting for %s", len(nodes)-len(left), printable.Count(len(nodes), "node"), printable.Few(left)))
	})
	if err := h.ReadReadiness(cmd.Context(), client); err != nil && slices.Contains(f.failOn, "not-ready") {
		return failed(err)
	} else if err != nil {
		line.set("")
		remark(cmd, "cannot tell which workloads are ready now: "+err.Error())
	}
	return nil
}

// failOn is the value of --fail-on.
type failOn []string

func failures() []string { return []string{"unclean", "crash", "not-ready"} }

func (f *failOn) register(cmd *cobra.Command) {
	cmd.Flags().Var(f, "fail-on", "exit 1 if any of these is shown: "+strings.Join(failures(), ","))
	_ = cmd.RegisterFlagCompletionFunc("fail-on", cobra.FixedCompletions(failures(), cobra.ShellCompDirectiveNoFileComp))
}

func (f *failOn) String() string { return strings.Join(*f, ",") }
func (*failOn) Type() string     { return "list" }

func (f *failOn) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		if word = strings.TrimSpace(word); !slices.Contains(failures(), word) {
			return fmt.Errorf("%q is none of %s", word, strings.Join(failures(), ", "))
		}
		*f = append(*f, word)
	}
	return nil
}

func (f *failOn) check(h *history.History) error {
	for _, word := range *f {
		if map[string]func() bool{"unclean": h.HasUnclean, "crash": h.HasCrash, "not-ready": h.HasNotReady}[word]() {
			return failure{fmt.Errorf("--fail-on %s: that is among what was shown", word)}
		}
	}
	return nil
}
