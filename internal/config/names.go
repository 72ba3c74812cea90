package config

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodesweep/nodesweep/internal/policy"
)

// A list can have tens of thousands of entries, so these are compiled once.
var (
	versionPattern = pattern(`^v\d\w*(\.|$)|/.*`)
	kindPattern    = pattern(`^[A-Z][A-Za-z0-9]*$`)
	globPattern    = pattern(`^([a-z0-9*?-]|\[\^?[a-z0-9-]+\])+$`)
)

func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

// parseOwner refuses what could never match, since an owner that silently matches nothing looks like a fault.
func parseOwner(s string) (policy.Owner, error) {
	refuse := func(format string, args ...any) (policy.Owner, error) {
		return policy.Owner{}, fmt.Errorf("%q %s", s, fmt.Sprintf(format, args...))
	}
	kind, group, _ := strings.Cut(s, ".")
	if slash := strings.Split(s, "/"); len(slash) > 1 { // apps/v1/ReplicaSet, or ReplicaSet.apps/v1
		if last := slash[len(slash)-1]; last != strings.ToLower(last) {
			kind, group = last, slash[0]
		}
	}
	group = versionPattern().ReplaceAllString(group, "")
	owner := policy.NewOwner(group, kind)

	if owner.Group == "" || owner.Group == "core" || owner.Group == "apps" || owner.Group == "batch" {
		builtIn, _ := nearest(kind, []string{"ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Deployment", "Job", "CronJob", "Node"})
		switch builtIn {
		case "Job", "CronJob":
			return refuse("is refused: a Job's pods are its history; set ttlSecondsAfterFinished on the Job instead")
		case "Node":
			return refuse("is refused: a Node owns only mirror pods, which its kubelet manages")
		case "Deployment":
			return refuse("owns no pods itself; write ReplicaSet.apps")
		case "":
			if owner.Group == "" {
				return refuse("has no group; write Kind.group, as in CloneSet.apps.kruise.io")
			}
			return refuse("is not a built-in owner of pods; write the whole group, as in CloneSet.apps.kruise.io")
		case "ReplicationController":
			owner = policy.Owner{Kind: builtIn}
		default:
			owner = policy.Owner{Group: "apps", Kind: builtIn}
		}
	}
	if !kindPattern().MatchString(owner.Kind) ||
		owner.Group != "" && len(validation.IsDNS1123Subdomain(owner.Group)) > 0 {
		return refuse("is not Kind.group, spelt as in the pod's ownerReferences: for example CloneSet.apps.kruise.io")
	}
	if s != owner.String() && s != owner.Kind+".extensions" {
		return refuse("is not Kind.group; write %s", owner)
	}
	return owner, nil
}

// parseGlob refuses what no namespace could match: in an exclusion, that would protect nothing.
func parseGlob(s string) (string, error) {
	_, err := path.Match(s, "")
	if err != nil || !globPattern().MatchString(s) {
		return "", fmt.Errorf("%q can match no namespace; write one lower-case name or glob an entry, such as kube-*", s)
	}
	return s, nil
}
