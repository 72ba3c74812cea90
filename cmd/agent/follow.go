package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/follow"
	"github.com/nodesweep/nodesweep/internal/inspect/history"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

// interruptTime is how long the command has to end once it has been interrupted.
const interruptTime = 10 * time.Second

type followFlags struct {
	common
	output  format
	timeout string
	failOn  failOn
}

func newFollow() *cobra.Command {
	var f followFlags
	cmd := &cobra.Command{
		Use:   "follow NODE [-- COMMAND...]",
		Short: "Run a node's reboot, and wait until its workloads are back",
		Long: `Note the node's boot ID and its workloads' Ready pods, and run the command, with no shell. With none,
wait for somebody else to reboot the node. Return when it is back and swept, and each of those workloads
has as many Ready pods as before, or its desired count if that is lower. Then show that reboot's history,
and each outage. Exits 1 if the command fails, at the timeout, or by --fail-on.`,
		Example: `  nodesweep follow worker-1 -- talosctl reboot --nodes 10.0.0.4
  nodesweep follow worker-1 --timeout 1h --fail-on unclean,crash`,
		RunE: f.run,
	}
	f.registerKubeconfig(cmd)
	f.output.register(cmd)
	f.failOn.register(cmd)
	cmd.Flags().StringVar(&f.timeout, "timeout", "20m", "give up after this `duration`, the command's own time included")
	cmd.ValidArgsFunction = f.names("nodes")
	return cmd
}

func (f *followFlags) run(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash != 1 && (dash != -1 || len(args) != 1) || dash == len(args) || args[0] == "" {
		return errors.New("give one node's name, and any command after --; see nodesweep follow --help")
	}
	f.node = args[0]
	if err := f.check(); err != nil {
		return err
	}
	limit, err := config.ParseDuration(f.timeout)
	if err != nil {
		return fmt.Errorf("--timeout: %w", err)
	}
	line := newStatusLine(cmd.ErrOrStderr(), cmd.OutOrStdout())
	plan := follow.Follow{Node: f.node, Progress: func(what string) { line.set("waiting for " + what) }}
	if len(args) > 1 {
		if _, err := exec.LookPath(args[1]); err != nil {
			return err
		}
		plan.Reboot = func(ctx context.Context) error { return f.reboot(ctx, cmd, args[1:]) }
	}
	client, err := kube.NewReader(f.cluster())
	if err != nil {
		return err
	}

	interruptible, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithTimeoutCause(interruptible, limit, errors.New("timed out after "+f.timeout))
	defer cancel()
	result, err := plan.Run(ctx, client)
	interrupted := interruptible.Err() != nil
	stop()
	line.set("")
	if result.Workloads == nil || interrupted && err != nil {
		return failed(err)
	}
	h, unread := f.readHistory(cmd, client, result)
	if err := cmp.Or(err, f.write(cmd, h, result)); err != nil {
		return failed(err)
	}
	if unread != nil && len(f.failOn) > 0 {
		return failed(fmt.Errorf("--fail-on cannot be judged: %w", unread))
	}
	return f.failOn.check(h)
}

func (f *followFlags) reboot(ctx context.Context, cmd *cobra.Command, words []string) error {
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Stdin, command.Stdout, command.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	if f.output.name == "json" {
		command.Stdout = command.Stderr
	}
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, interruptTime
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s failed: %w", words[0], err)
	}
	return nil
}

// readHistory also returns why that of this reboot is not to be had.
func (f *followFlags) readHistory(cmd *cobra.Command, client *kube.Reader, result follow.Result) (*history.History, error) {
	h := &history.History{Width: terminalWidth(cmd.OutOrStdout()), Filter: history.Filter{Node: f.node, BootID: result.BootID}}
	if result.Ending == "" {
		return h, errors.New("the node is not back")
	}
	nodes, err := history.FindNodes(cmd.Context(), client, f.node)
	if !result.HasAgent {
		err = errors.New("there is no history, since no agent runs on " + f.node)
	}
	if err == nil {
		h.ReadNodes(cmd.Context(), client, nodes, func([]string) {})
		if err = h.ReadReadiness(cmd.Context(), client); !h.Complete() || len(h.Periods()) == 0 {
			err = errors.New("the history of this reboot could not be read whole")
		}
	}
	if err != nil {
		remark(cmd, err.Error())
	}
	return h, err
}

func (f *followFlags) write(cmd *cobra.Command, h *history.History, result follow.Result) error {
	return buffered(cmd.OutOrStdout(), func(out io.Writer) error {
		if f.output.name == "json" {
			return h.JSON(out).End("workloads", result.Workloads)
		}
		blocks := [][][]string{result.Rows()}
		if len(h.Periods()) > 0 || !h.Complete() {
			blocks = append(h.Blocks(), blocks...)
		}
		if result.Ending != "" {
			blocks = append(blocks, [][]string{{result.Ending}})
		}
		return printable.Fit(h.Width).Rows(out, blocks...)
	})
}
