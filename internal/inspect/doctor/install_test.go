package doctor

import "testing"

func TestInstallFollowsTheServersVersion(t *testing.T) {
	for version, want := range map[string]string{
		"v1.29.9": "", "unknown": "", "v1.30.0": "deploy/compat", "v1.35.4-eks-a1b2": "deploy/compat",
		"v1.36.0-rc.1": "deploy/daemonset", "v1.37.2+k3s1": "deploy/daemonset",
	} {
		if got := installFor(version).Path; got != want {
			t.Errorf("%s: got %q, want %q", version, got, want)
		}
	}
}
