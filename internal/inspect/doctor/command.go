package doctor

import (
	"slices"

	"github.com/nodesweep/nodesweep/internal/printable"
)

func (o Options) kubectl(args ...string) string {
	return printable.Command(slices.Concat([]string{"kubectl"}, o.ClusterFlags, args)...)
}

func (o Options) sweep(node string) string {
	return printable.Command(slices.Concat([]string{"nodesweep", "sweep", "--node", node}, o.ClusterFlags, o.PolicyFlags)...)
}
