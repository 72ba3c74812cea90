// Command controlplane builds the test control plane if it is not cached, ahead of tests that have a time limit.
package main

import (
	"os"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func main() {
	os.Exit(cluster.Main(func(t cluster.T) { cluster.Binaries(t) }))
}
