package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/journal"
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
	add := func(name, short string, do func(cmd *cobra.Command, dir string) error) {
		cmd.AddCommand(&cobra.Command{Use: name + " DIR", Short: short, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
			if err := do(cmd, args[0]); err != nil {
				return failed(fmt.Errorf("journal %s: %w", name, err))
			}
			return nil
		}})
	}
	add("dump", "Print the whole journal as JSON lines", func(cmd *cobra.Command, dir string) error { return journal.Dump(dir, cmd.OutOrStdout()) })
	add("prepare", "Let this process' group write to the directory", func(_ *cobra.Command, dir string) error { return journal.Prepare(dir) })
	return cmd
}
