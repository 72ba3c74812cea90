// Package integration tests the built binary against a real API server.
package integration

import (
	"fmt"
	"os"
	"testing"

	"github.com/nodesweep/nodesweep/test/cluster"
)

var (
	// shared serves every test that keeps to a node and a namespace of its own.
	shared *cluster.Cluster
	binary string
)

func TestMain(m *testing.M) {
	os.Exit(cluster.Main(func(t cluster.T) {
		binary = cluster.BuildAgent(t)
		shared = cluster.Start(t)
		shared.Install(t, "")
		fmt.Println("Kubernetes", shared.Version)
		cluster.RunTests(t, m.Run)
	}))
}
