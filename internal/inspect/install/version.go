package install

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/version"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// ServerVersion is the release whose features the server has: an older one, if it emulates that.
func ServerVersion(ctx context.Context, r *kube.Reader) (string, error) {
	var info version.Info
	err := r.GetJSON(ctx, "/version", &info)
	if emulated := fmt.Sprintf("v%s.%s", info.EmulationMajor, info.EmulationMinor); info.EmulationMinor != "" && !strings.HasPrefix(info.GitVersion, emulated+".") {
		return emulated + ".0 (emulated by " + info.GitVersion + ")", err
	}
	return info.GitVersion, err
}
