// Package deploy gives the binary the chart's version, so that a release has its number in one place.
package deploy

import (
	_ "embed" // for the chart

	"sigs.k8s.io/yaml"
)

//go:embed helm/Chart.yaml
var chart []byte

// Version is such as 0.1.0.
func Version() string {
	var metadata struct{ Version string }
	_ = yaml.Unmarshal(chart, &metadata) // A test reads it.
	return metadata.Version
}
