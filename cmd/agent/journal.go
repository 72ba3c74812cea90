package main

import (
	"fmt"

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
	cmd.AddCommand(&cobra.Command{
		Use:   "dump DIR",
		Short: "Print the whole journal as JSON lines",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return journalFailure("dump", journal.Dump(args[0], cmd.OutOrStdout()))
		},
	})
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

func journalFailure(name string, err error) error {
	if err == nil {
		return nil
	}
	return failed(fmt.Errorf("journal %s: %w", name, err))
}
