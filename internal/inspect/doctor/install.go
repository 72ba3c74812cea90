package doctor

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// Install is the install that a server's version allows. It is advice, and never a finding.
type Install struct {
	ServerVersion string `json:"serverVersion"`
	Path          string `json:"path"`  // empty if none fits
	Scope         string `json:"scope"` // the chart's value
}

func installFor(server string) *Install {
	v, err := version.ParseGeneric(server)
	switch {
	case err != nil || v.LessThan(version.MajorMinor(1, 30)):
		return &Install{ServerVersion: server}
	case v.LessThan(version.MajorMinor(1, 36)):
		return &Install{server, "deploy/compat", "policy"}
	}
	return &Install{server, "deploy/daemonset", "node-identity"}
}

func (i *Install) String() string {
	if i.Path == "" {
		return fmt.Sprintf("No install is known to fit Kubernetes %s: nodesweep needs 1.30 or later.", i.ServerVersion)
	}
	return fmt.Sprintf("The install that fits Kubernetes %s is %s, or the chart with the scope %s.", i.ServerVersion, i.Path, i.Scope)
}
