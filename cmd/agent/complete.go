package main

import (
	"context"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// names offers those of a resource, or nothing if the cluster is slow to give them.
func (c *common) names(resource string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		r, err := kube.NewReader(c.cluster())
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		_ = r.EachName(ctx, resource, func(name string) {
			if strings.HasPrefix(name, typed) {
				names = append(names, name)
			}
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// asPlugin follows the name that the program was run by, and returns the arguments to run it with.
// kubectl runs kubectl-nodesweep for "kubectl nodesweep", and kubectl_complete-nodesweep to complete that.
func asPlugin(root *cobra.Command, program string, args []string) []string {
	switch filepath.Base(program) {
	case "kubectl_complete-nodesweep":
		return append([]string{cobra.ShellCompRequestCmd}, args...)
	case "kubectl-nodesweep":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl nodesweep"}
		invocation := regexp.MustCompile(`(?m)(^ +|\| )nodesweep `)
		for _, cmd := range append(root.Commands(), root) {
			cmd.Example = invocation.ReplaceAllString(cmd.Example, "${1}kubectl nodesweep ")
		}
	}
	return args
}
