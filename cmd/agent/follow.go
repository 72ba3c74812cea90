package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/inspect/follow"
	"github.com/nodesweep/nodesweep/internal/inspect/follow/command"
	"github.com/nodesweep/nodesweep/internal/inspect/report"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

const (
	// lastReadTime is what the history gets after the timeout, since it says why a workload is not back.
	lastReadTime = 2 * time.Second
	// oneLookTime is for the API server's answers, in a dry run that does not wait.
	oneLookTime = "1m"
)

type followFlags struct {
	common
	output  format
	timeout duration
	ignore  follow.Ignored
	failOn  failOn
	drains  bool
	dryRun  bool
}

func newFollow() *cobra.Command {
	var f followFlags
	cmd := &cobra.Command{
		Use:   "follow NODE [-- COMMAND...]",
		Short: "Run a node's reboot once that is safe, and wait until its workloads are back",
		Long: `Wait until every other node is up, nothing with a Ready pod on this node is already short of pods,
and the node holds no more of a PodDisruptionBudget's pods than may be down.
Then run the command, with no shell. With no command, wait for somebody else to reboot the node.
Return when the node is back and swept, and each of its workloads has as many Ready pods as before,
or its desired count if that is lower. Then show that reboot's history, and each outage.
Exits 1 if the command fails, at the timeout, or by --fail-on.`,
		Example: `  nodesweep follow worker-1 -- talosctl reboot --nodes 10.0.0.4
  nodesweep follow worker-1 --ignore shop/Deployment/mail -- talosctl reboot --nodes 10.0.0.4
  nodesweep follow worker-1 --timeout 1h --fail-on unclean,crash
  nodesweep follow worker-1 --dry-run --drains --timeout 0s`,
		RunE: f.run,
	}
	f.RegisterKubeconfig(cmd.Flags())
	f.output.register(cmd)
	f.failOn.register(cmd)
	_ = f.timeout.Set("20m")
	cmd.Flags().Var(&f.timeout, "timeout", "give up after this `duration`, the wait beforehand and the command's own time included")
	cmd.Flags().Var(&f.ignore, "ignore", "do not wait for this `NAMESPACE/KIND/NAME`, or node/NAME; may be repeated")
	cmd.Flags().BoolVar(&f.drains, "drains", false, "the command drains the node if "+command.DrainVariable+" is true, so do not wait for a budget that needs a drain")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only wait until the reboot is safe, and say what it would warn of; with --timeout 0s, look once")
	cmd.ValidArgsFunction = f.names("nodes")
	f.attach(cmd)
	return cmd
}

// splitArgs takes the number of arguments before --, or -1 if there is none.
func splitArgs(args []string, dash int) (node string, words []string, _ error) {
	names := args
	if dash >= 0 {
		names = args[:dash]
		words = args[dash:]
	}
	oneName := len(names) == 1 && names[0] != ""
	emptyCommand := dash >= 0 && len(words) == 0
	if !oneName || emptyCommand {
		return "", nil, errors.New("give one node's name, and any command after --; see nodesweep follow --help")
	}
	return names[0], words, nil
}

func (f *followFlags) run(cmd *cobra.Command, args []string) error {
	node, words, err := splitArgs(args, cmd.ArgsLenAtDash())
	if err != nil {
		return err
	}
	f.Node = node
	if err := f.check(); err != nil {
		return err
	}
	reboot, err := f.newCommand(cmd, words)
	if err != nil {
		return err
	}
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return err
	}

	defer giveTheHeap(littleRoom)()
	ctx, stop := command.UntilStopped(cmd.Context())
	defer stop()
	if f.dryRun {
		return f.runDry(ctx, cmd, client)
	}
	limited, cancel := f.timeout.limit(ctx)
	defer cancel()
	result, unfinished := f.follow(limited, cmd, client, reboot)
	if result == nil {
		return failed(unfinished)
	}
	reading, stopReading := kube.Outlast(limited, lastReadTime)
	defer stopReading()
	h, unread := f.readHistory(reading, client, result)
	if unread != nil && result.Ending != "" {
		remark(cmd, unread.Error())
	}
	h.Width = terminalWidth(cmd.OutOrStdout())
	if err := cmp.Or(unfinished, context.Cause(ctx), f.output.write(cmd.OutOrStdout(), followed{h, result})); err != nil {
		return failed(err)
	}
	needsHistory := slices.ContainsFunc(f.failOn.Words, func(word string) bool { return word != report.OnOutage })
	if unread != nil && needsHistory {
		return failed(fmt.Errorf("--fail-on cannot be judged: %w", unread))
	}
	return f.failOn.check(h, result)
}

// newCommand is nil for no words.
func (f *followFlags) newCommand(cmd *cobra.Command, words []string) (*command.Command, error) {
	if len(words) == 0 && f.drains && !f.dryRun {
		return nil, errors.New("--drains is about the command, so give one after --")
	}
	if len(words) == 0 {
		return nil, nil
	}
	if _, err := exec.LookPath(words[0]); err != nil {
		return nil, err
	}
	c := command.New(words, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
	if f.output.isForAProgram() {
		c.Stdout = c.Stderr
	}
	return c, nil
}

func (f *followFlags) plan(cmd *cobra.Command, progress *progress) follow.Follow {
	plan := follow.Follow{Gate: follow.Gate{Node: f.Node, Ignore: f.ignore, Drains: f.drains}, Progress: progress.waitingFor}
	plan.Remark = func(text string) {
		progress.pause()
		remark(cmd, text)
	}
	return plan
}

func (f *followFlags) runDry(ctx context.Context, cmd *cobra.Command, client *kube.Reader) error {
	once := f.timeout.value == 0
	if once {
		_ = f.timeout.Set(oneLookTime)
	}
	ctx, cancel := f.timeout.limit(ctx)
	defer cancel()
	progress := newProgress(cmd)
	verdict, unsafe := f.plan(cmd, progress).DryRun(ctx, client, once)
	progress.clear()
	if verdict != nil {
		if err := f.output.write(cmd.OutOrStdout(), verdict); err != nil {
			return err
		}
	}
	if unsafe != nil {
		return failed(unsafe)
	}
	return nil
}

func (f *followFlags) follow(ctx context.Context, cmd *cobra.Command, client *kube.Reader, reboot *command.Command) (*follow.Result, error) {
	progress := newProgress(cmd)
	defer progress.clear()
	plan := f.plan(cmd, progress)
	if reboot == nil {
		return plan.Run(ctx, client)
	}
	plan.Reboot = func(ctx context.Context, drain bool) error {
		progress.pause()
		defer progress.resume()
		return reboot.Run(ctx, drain)
	}
	result, err := plan.Run(ctx, client)
	if err != nil {
		reboot.EndChildren()
	}
	return result, err
}

// readHistory always returns a History. An error says why it lacks this reboot.
func (f *followFlags) readHistory(ctx context.Context, client *kube.Reader, result *follow.Result) (*report.History, error) {
	none := &report.History{}
	if result.Ending == "" {
		return none, errors.New("the node is not back")
	}
	if !result.HasAgent {
		return none, errors.New("there is no history, since no agent runs on " + f.Node)
	}
	cluster, err := report.Find(ctx, client, f.Node)
	if err != nil {
		return none, err
	}
	sources := report.NewSources(report.Filter{Node: f.Node, BootID: result.BootID})
	sources.ReadReboots(ctx, cluster.Only(f.Node), func([]string) {})
	h, err := sources.JoinLive(ctx, client, cluster)
	h.OutagesAreElsewhere = true // follow has watched these itself, on every node.
	if !h.Complete() || len(h.Periods) == 0 {
		return h, errors.New("the history of this reboot could not be read whole")
	}
	return h, err
}

// followed is the history of one reboot, and the outages that follow watched.
type followed struct {
	history *report.History
	result  *follow.Result
}

func (d followed) WriteJSON(out io.Writer) error {
	return d.history.JSON(out).End("workloads", d.result.Workloads)
}

func (d followed) WriteTable(out io.Writer) error {
	table := printable.Fit(d.history.Width).NewWriter(out)
	if len(d.history.Periods) > 0 || !d.history.Complete() {
		d.history.WriteRows(table)
	}
	table.Rows(d.result.Rows())
	if d.result.Ending != "" {
		table.Rows([][]string{{d.result.Ending}})
	}
	return table.Err
}
