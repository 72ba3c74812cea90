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
	if err := r.GetJSON(ctx, "/version", &info); err != nil {
		return "", err
	}
	emulated := fmt.Sprintf("v%s.%s.", info.EmulationMajor, info.EmulationMinor)
	if info.EmulationMinor == "" || strings.HasPrefix(info.GitVersion, emulated) {
		return info.GitVersion, nil
	}
	return emulated + "0 (emulated by " + info.GitVersion + ")", nil
}
