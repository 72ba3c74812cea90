// Command controlplane builds the test control plane if it is not cached, ahead of tests that have a time limit.
// With -lab it builds all that the lab runs, and prints the directory.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/nodesweep/nodesweep/test/cluster"
)

func main() {
	forLab := flag.Bool("lab", false, "build the kubelet, the controllers and the scheduler too, and print their directory")
	flag.Parse()
	os.Exit(cluster.Main(func(t cluster.T) {
		if *forLab {
			fmt.Println(cluster.LabBinaries(t))
		} else {
			cluster.Binaries(t)
		}
	}))
}
