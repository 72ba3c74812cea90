// Command nodesweep deletes the dead pods that a node reboot leaves behind.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/printable"
)

func main() {
	klog.SetLogger(klog.Logger{}) // Each command says for itself what went wrong.
	os.Exit(execute(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}

// failure is an error met while doing the work: exit 1. Any other is bad usage or input: exit 2.
type failure struct{ error }

// errReported is a failure that the command's own output has already described.
var errReported = failure{errors.New("see above")}

// failed adds what to do about a failed request.
func failed(err error) error {
	if errors.Is(err, kube.ErrNoSuchNode) || errors.Is(err, install.ErrPolicyUnknown) {
		return err // It is bad input.
	}
	if e, ok := errors.AsType[*kube.Error](err); ok {
		return failure{fmt.Errorf("%w; %s", err, e.Remedy())}
	}
	return failure{err}
}

// execute takes the program's name and then its arguments.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(asPlugin(root, args[0], args[1:]))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		message := install.ErrorPrefix + printable.String(strings.Join(strings.Fields(err.Error()), " "))
		fmt.Fprintln(stderr, message)
		leaveTerminationMessage(message)
	}
	if errors.As(err, new(failure)) {
		return 1
	}
	return 2
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "nodesweep",
		Short: "Delete the dead pods that a node reboot leaves behind",
		Long: `nodesweep deletes the terminated pods of ReplicaSets, StatefulSets and DaemonSets once their
node is Ready again. It never deletes a running pod, a Job's pod or a pod with no controller.

Exit status: 0 done, 1 failed, 2 bad usage or input.`,
		Example: `  # How did each workload take its last reboots?
  nodesweep history

  # Reboot a node, and wait until its workloads are back
  nodesweep follow worker-1 -- talosctl reboot --nodes 10.0.0.4

  # See what would go, with no install
  nodesweep plan

  # Clean one node, once
  nodesweep sweep --node worker-1`,
		Version:       currentVersion(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newRun(), newPlan(), newSweep(), newHistory(), newFollow(), newStatus(), newDoctor(), newJournal(), newVersion())
	return root
}
