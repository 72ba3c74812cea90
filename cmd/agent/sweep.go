package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
)

type sweepFlags struct {
	common
	allNodes bool
}

func newSweep() *cobra.Command {
	var f sweepFlags
	cmd := &cobra.Command{
		Use:   "sweep (--node NAME | --all-nodes)",
		Short: "Delete the leftovers of one node or of all, once",
		Long: `Make one pass with the agent's own rule and deletes, then exit. Each pod's record goes to
standard error as a JSON line, and a summary to standard output. Pods that are not due are left.
Exits 1 if a delete failed or the server could not be reached.`,
		Example: `  nodesweep sweep --all-nodes --dry-run
  nodesweep sweep --node worker-1

  # Only pods that ended over an hour ago, keeping their records
  nodesweep sweep --all-nodes --min-age 1h 2> swept.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "`name` of the node to sweep")
	f.registerDryRun()
	cmd.Flags().BoolVar(&f.allNodes, "all-nodes", false, "sweep every node")
	return cmd
}

func (f *sweepFlags) run(cmd *cobra.Command) error {
	cfg, _, err := f.load()
	if err != nil {
		return err
	}
	if f.allNodes == (f.node != "") {
		return errors.New("give exactly one of --node NAME and --all-nodes")
	}
	client, err := kube.NewWriter(f.cluster())
	if err != nil {
		return err
	}
	stderr := newStatusLine(cmd.ErrOrStderr(), cmd.OutOrStdout())
	log, err := telemetry.NewLog(stderr, "info", "json")
	if err != nil {
		return err
	}
	ctx := stoppable(cmd.Context(), 1)
	staySmall()
	warnIfEmpty(log, cfg, f.config)

	records := telemetry.Records{Log: log}
	pass := sweep.Pass{Cluster: sweep.Client{Writer: client}, Recorder: records, Settings: engineSettings(cfg), Node: f.node, Progress: func(done, total int) {
		stderr.set(fmt.Sprintf("%d of %s", done, printable.Count(total, "terminated pod")))
	}}
	stderr.set("listing pods")
	s, err := pass.Run(ctx)
	stderr.set("")
	if s.Swept > 0 {
		records.SweepFinished(s)
	}
	unlogged := log.Flush(cmd.Context())
	if err == nil || s.Swept+s.Failed > 0 {
		fmt.Fprintln(cmd.OutOrStdout(), summary(s, cfg.DryRun))
	}
	if unlogged != nil { // Standard error is no place to say so.
		fmt.Fprintf(cmd.OutOrStdout(), "No pod is deleted without its record, and %v.\n", unlogged)
		err = cmp.Or(err, unlogged)
	}
	switch {
	case errors.Is(err, kube.ErrNoSuchNode):
		return err
	case err != nil:
		return failed(fmt.Errorf("the sweep did not finish: %w", err))
	case s.Failed > 0:
		return failed(fmt.Errorf(`%s could not be deleted; the "delete failed" lines say why`, printable.Count(s.Failed, "pod")))
	}
	return nil
}

func summary(s sweep.Summary, dryRun bool) string {
	if dryRun {
		return fmt.Sprintf("Dry run: would sweep %s; %d waiting, %d kept.", printable.Count(s.WouldSweep, "pod"), s.Waiting, s.Kept)
	}
	return fmt.Sprintf("Swept %s in %s; %d failed, %d already gone, %d waiting, %d kept.",
		printable.Count(s.Swept, "pod"), s.Duration.Round(time.Millisecond), s.Failed, s.Gone, s.Waiting, s.Kept)
}

// statusLine passes the log through and, where there is a terminal, keeps a line of progress under it.
type statusLine struct {
	log, terminal io.Writer

	mu   sync.Mutex
	text string
}

// newStatusLine falls back to stdout, since the records on stderr are often sent to a file.
func newStatusLine(stderr, stdout io.Writer) *statusLine {
	for _, w := range []io.Writer{stderr, stdout} {
		if terminalWidth(w) > 0 {
			return &statusLine{log: stderr, terminal: w}
		}
	}
	return &statusLine{log: stderr, terminal: io.Discard}
}

const eraseLine = "\r\x1b[K"

func (s *statusLine) set(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = text
	fmt.Fprint(s.terminal, eraseLine+text)
}

func (s *statusLine) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprint(s.terminal, eraseLine)
	defer fmt.Fprint(s.terminal, s.text)
	return s.log.Write(p)
}
