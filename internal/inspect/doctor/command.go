package doctor

import (
	"slices"

	"github.com/nodesweep/nodesweep/internal/printable"
)

func (o Options) kubectl(args ...string) string {
	return printable.Command(slices.Concat([]string{"kubectl"}, o.ClusterFlags, args)...)
}

func (o Options) sweep(node string) string {
	return printable.Command(slices.Concat([]string{"nodesweep", "sweep", "--node", node}, o.ClusterFlags, o.ConfigFlags, o.AgeFlags)...)
}

// sweepAtOnce leaves out the operator's own ages, and keeps the rest of the policy.
func (o Options) sweepAtOnce(namespace, selector string) string {
	words := []string{"nodesweep", "sweep", "--all-nodes", "-n", namespace, "-l", selector, "--min-age", "0"}
	return printable.Command(slices.Concat(words, o.ClusterFlags, o.ConfigFlags)...)
}
