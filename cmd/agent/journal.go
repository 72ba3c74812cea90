package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/history/journal"
)

// newJournal is for the installs and for history, since the image has no shell.
func newJournal() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "journal",
		Short:   "Work on a journal's directory, inside an agent's pod",
		Example: "  kubectl -n nodesweep exec nodesweep-x7k2p -c nodesweep -- /nodesweep journal dump /var/log/nodesweep > node-1.jsonl",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newDump())
	cmd.AddCommand(&cobra.Command{
		Use:   "prepare DIR",
		Short: "Let this process' group write to the directory",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return journalFailure("prepare", journal.Prepare(args[0]))
		},
	})
	return cmd
}

func newDump() *cobra.Command {
	var part journal.Part
	cmd := &cobra.Command{
		Use:   "dump DIR",
		Short: "Print the journal's records as JSON lines: all of them, or those that the flags ask for",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return journalFailure("dump", journal.Dump(args[0], part, cmd.OutOrStdout()))
		},
	}
	formats := []string{time.RFC3339}
	cmd.Flags().TimeVar(&part.RebootsSince, "reboots-since", time.Time{}, formats, "the reboots and pods from this `time` on")
	cmd.Flags().BoolVar(&part.LastReboot, "last-reboot", false, "the last reboot and its pods")
	cmd.Flags().TimeVar(&part.SpansSince, "spans-since", time.Time{}, formats, "the spans that were open at this `time` or later")
	return cmd
}

func journalFailure(name string, err error) error {
	if err == nil {
		return nil
	}
	return failed(fmt.Errorf("journal %s: %w", name, err))
}
