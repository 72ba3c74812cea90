package config

import (
	"errors"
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
	owner, err := intendedOwner(s)
	if err != nil {
		return policy.Owner{}, fmt.Errorf("%q %w", s, err)
	}
	if s != owner.String() {
		return policy.Owner{}, fmt.Errorf("%q is not Kind.group; write %s", s, owner)
	}
	return owner, nil
}

// intendedOwner works out which owner was meant, however it was spelt.
func intendedOwner(s string) (policy.Owner, error) {
	owner := splitOwner(s)
	if !strings.Contains(owner.Group, ".") { // Only Kubernetes' own groups have no dot.
		return builtInOwner(owner)
	}
	validKind := kindPattern().MatchString(owner.Kind)
	validGroup := len(validation.IsDNS1123Subdomain(owner.Group)) == 0
	if !validKind || !validGroup {
		return policy.Owner{}, errors.New("is not Kind.group, spelt as in the pod's ownerReferences: for example CloneSet.apps.kruise.io")
	}
	return owner, nil
}

// splitOwner also reads spellings with a version, such as ReplicaSet.apps/v1 and apps/v1/ReplicaSet.
func splitOwner(s string) policy.Owner {
	kind, group, _ := strings.Cut(s, ".")
	parts := strings.Split(s, "/")
	last := parts[len(parts)-1]
	hasCapital := last != strings.ToLower(last) // A kind has one, and a version has none.
	if len(parts) > 1 && hasCapital {
		kind = last
		group = parts[0]
	}
	group = versionPattern().ReplaceAllString(group, "")
	return policy.Owner{Group: group, Kind: kind}
}

// builtInOwner finds the built-in kind that was meant, and refuses those whose pods are never swept.
func builtInOwner(typed policy.Owner) (policy.Owner, error) {
	kinds := []string{"ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Deployment", "Job", "CronJob", "Node"}
	kind, _ := nearest(typed.Kind, kinds)
	switch kind {
	case "ReplicaSet", "StatefulSet", "DaemonSet":
		return policy.Owner{Group: "apps", Kind: kind}, nil
	case "ReplicationController":
		return policy.Owner{Kind: kind}, nil
	case "Deployment":
		return policy.Owner{}, errors.New("owns no pods itself; write ReplicaSet.apps")
	case "Job", "CronJob":
		return policy.Owner{}, errors.New("is refused: a Job's pods are its history; set ttlSecondsAfterFinished on the Job instead")
	case "Node":
		return policy.Owner{}, errors.New("is refused: a Node owns only mirror pods, which its kubelet manages")
	}
	if typed.Group == "" {
		return policy.Owner{}, errors.New("has no group; write Kind.group, as in CloneSet.apps.kruise.io")
	}
	return policy.Owner{}, errors.New("is not a built-in owner of pods; write the whole group, as in CloneSet.apps.kruise.io")
}

// parseGlob refuses what no namespace could match: in an exclusion, that would protect nothing.
func parseGlob(s string) (string, error) {
	_, err := path.Match(s, "")
	if err != nil || !globPattern().MatchString(s) {
		return "", fmt.Errorf("%q can match no namespace; write one lower-case name or glob an entry, such as kube-*", s)
	}
	return s, nil
}
