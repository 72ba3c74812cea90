package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/history"
	"github.com/nodesweep/nodesweep/internal/journal"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/record"
)

type historyFlags struct {
	common
	output    format
	since     string
	fromFiles []string
	unclean   bool
}

func newHistory() *cobra.Command {
	var f historyFlags
	cmd := &cobra.Command{
		Use:   "history [POD | WORKLOAD]",
		Short: "Show how each workload took each reboot",
		Long: `Read the agents' journals, or else their current logs, and show how each reboot went.
With a pod's or workload's name, show whole records with their last lines. Times are in your own zone.
Exits 1 if a node could not be read.`,
		Example: `  nodesweep history --since 7d
  nodesweep history -n shop --unclean
  nodesweep history -n shop db-0
  nodesweep history -n shop Deployment/orders

  # With no cluster
  nodesweep history --from-file examples/journal.jsonl`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: f.run,
	}
	f.registerCluster(cmd, "show only the node with this `name`")
	f.output.register(cmd)
	f.registerNamespace(cmd)
	cmd.Flags().StringVar(&f.since, "since", "", "show only this last `duration`, such as 12h or 7d")
	cmd.Flags().BoolVar(&f.unclean, "unclean", false, "show only pods that were killed, ran out of memory or failed")
	cmd.Flags().StringArrayVarP(&f.fromFiles, "from-file", "f", nil, "a journal's `file` or directory, or a saved agent log; - for standard input; may be repeated")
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
	h := &history.History{Width: terminalWidth(cmd.OutOrStdout()), Filter: history.Filter{Node: f.node, Namespace: f.namespace, Unclean: f.unclean}}
	// A kind has a capital, as no namespace can.
	if len(args) > 0 && args[0] != strings.ToLower(args[0]) {
		h.Filter.Name = args[0]
	} else if len(args) > 0 {
		if h.Filter.Namespace, h.Filter.Name, err = podName(f.namespace, args[0]); err != nil {
			return err
		}
	}
	now, err := f.read(cmd, h)
	if err != nil {
		return err
	}
	if f.since != "" {
		h.Filter.Since = now.Add(-since)
	}
	if err := f.output.write(cmd.OutOrStdout(), h); err != nil {
		return err
	}
	for _, note := range h.Notes() {
		remark(cmd, note)
	}
	if !h.Complete() || h.Filter.Name != "" && h.Empty() {
		return errReported
	}
	return nil
}

func (f *historyFlags) read(cmd *cobra.Command, h *history.History) (now time.Time, err error) {
	for _, path := range f.fromFiles {
		if err := readRecords(cmd, h, path); errors.Is(err, record.ErrNewer) {
			h.Failed(path, err)
		} else if err != nil {
			return now, fmt.Errorf("--from-file %s: %w", path, err)
		}
	}
	if len(f.fromFiles) > 0 {
		return time.Now(), nil
	}
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return now, fmt.Errorf("%w; or use --from-file", err)
	}
	if err := h.ReadCluster(cmd.Context(), client); err != nil {
		return now, failed(err)
	}
	return client.Now(), nil
}

func readRecords(cmd *cobra.Command, h *history.History, path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return h.ReadFrom(path, func(out io.Writer) error { return journal.Dump(path, out) })
	}
	name, in, err := openInput(cmd, path)
	if err != nil {
		return err
	}
	defer in.Close()
	return h.Read(name, in)
}

// podName takes NAME, or NAMESPACE/NAME as the tables print it, or pod/NAME as kubectl does.
func podName(namespace, arg string) (string, string, error) {
	given, name, qualified := strings.Cut(arg, "/")
	switch {
	case !qualified:
		name = given
	case given == "pod" || given == "pods":
	case namespace != "" && namespace != given:
		return "", "", fmt.Errorf("%q is not in the namespace %q", arg, namespace)
	default:
		namespace = given
	}
	if name == "" {
		return "", "", errors.New("the pod's name is empty; give one or leave it out")
	}
	return namespace, name, nil
}
