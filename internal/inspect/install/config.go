package install

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// RejectedError is an installed config that the agents cannot load.
type RejectedError struct{ error }

// ErrPolicyUnknown is an install whose policy cannot be worked out from the cluster.
var ErrPolicyUnknown = errors.New("the install's policy cannot be known")

func (i *Install) unknown(why error) error {
	return fmt.Errorf("%w: %s: %w; give the policy with --config", ErrPolicyUnknown, i, why)
}

// source is all in a pod's spec that sets its policy.
type source struct {
	flags          Flags
	configMap, key string // empty with no --config
	frozen         bool   // a subPath mount, which never sees an edit
}

func sourceOf(spec *corev1.PodSpec) (s source, err error) {
	if s.flags, err = FlagsOf(spec); err != nil || s.flags.Config == "" {
		return s, err
	}
	s.flags.Journal = ""
	// Of the mounts that hold the file, the deepest hides the others.
	var mount corev1.VolumeMount
	file := path.Clean(s.flags.Config) + "/"
	for _, m := range Container(spec).VolumeMounts {
		if rest, under := strings.CutPrefix(file, path.Clean(m.MountPath)+"/"); under && (mount.Name == "" || len(path.Clean(m.MountPath)) > len(path.Clean(mount.MountPath))) {
			mount, s.key = m, path.Join(m.SubPath, rest)
		}
	}
	at := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.ConfigMap != nil })
	if at < 0 || mount.SubPathExpr != "" {
		return s, fmt.Errorf("it reads %s, which is in no ConfigMap that can be told", s.flags.Config)
	}
	volume := spec.Volumes[at].ConfigMap
	if item := slices.IndexFunc(volume.Items, func(item corev1.KeyToPath) bool { return path.Clean(item.Path) == s.key }); item >= 0 {
		s.key = volume.Items[item].Key
	} else if len(volume.Items) > 0 {
		return s, fmt.Errorf("it reads %s, which is not among its volume's items", s.flags.Config)
	}
	s.configMap, s.frozen = volume.Name, mount.SubPath != ""
	return s, nil
}

// ConfigMap names the one that the --config flag leads to, or none.
func (i *Install) ConfigMap() (string, error) {
	s, err := sourceOf(&i.Spec)
	if err != nil {
		return "", i.unknown(err)
	}
	return s.configMap, nil
}

// Config is what the install runs with: its file, and the flags that win over that. It takes what Agents returns.
func (i *Install) Config(ctx context.Context, r *kube.Reader, agents map[string][]*corev1.Pod) (config.Config, error) {
	name, err := i.ConfigMap()
	if err != nil {
		return config.Config{}, err
	}
	var found corev1.ConfigMap
	if name != "" {
		err := r.GetJSON(ctx, path.Join("/api/v1/namespaces", i.Namespace, "configmaps", name), &found)
		if err != nil && kube.AsError(err).Failure != kube.Gone {
			return config.Config{}, err
		}
	}
	return i.ConfigFrom(&found, agents)
}

// ConfigFrom is Config for a ConfigMap that has been read.
func (i *Install) ConfigFrom(found *corev1.ConfigMap, agents map[string][]*corev1.Pod) (config.Config, error) {
	s, err := sourceOf(&i.Spec)
	for _, pods := range agents {
		for _, pod := range pods {
			if err == nil && pod.Status.Phase == corev1.PodRunning {
				err = s.runBy(pod, found)
			}
		}
	}
	if err != nil {
		return config.Config{}, i.unknown(err)
	}
	c := config.Default()
	if content, has := found.Data[s.key]; has {
		c, err = config.Parse(s.key, []byte(content))
	} else if s.configMap != "" {
		err = fmt.Errorf("%s is missing", s.key)
	}
	if err != nil {
		return config.Config{}, RejectedError{fmt.Errorf("ConfigMap %s/%s: %w", i.Namespace, s.configMap, err)}
	}
	if c, err = s.flags.apply(c); err != nil {
		return config.Config{}, i.unknown(err)
	}
	return c, nil
}

// runBy is nil if a running agent has the policy that the template and the ConfigMap give.
func (s source) runBy(pod *corev1.Pod, found *corev1.ConfigMap) error {
	if own, err := sourceOf(&pod.Spec); err != nil || own != s {
		return fmt.Errorf("the agent %s has other flags or another file than the template, as in a rollout", pod.Name)
	}
	for _, write := range found.ManagedFields {
		if s.frozen && write.Time != nil && write.Time.After(StartedAt(pod)) {
			return fmt.Errorf("the agent %s started before ConfigMap %s was last written, and its subPath mount sees no edit", pod.Name, s.configMap)
		}
	}
	return nil
}

// StartedAt is when the agent in a pod started, by its node's clock, or zero if it is not running.
func StartedAt(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == Container(&pod.Spec).Name && c.State.Running != nil {
			return c.State.Running.StartedAt.Time
		}
	}
	return time.Time{}
}

// ConfigInForce finds the install, and returns what it runs with.
func ConfigInForce(ctx context.Context, r *kube.Reader) (config.Config, error) {
	in, err := Find(ctx, r)
	if err != nil {
		return config.Config{}, err
	}
	agents, err := in.Agents(ctx, r)
	if err != nil {
		return config.Config{}, err
	}
	return in.Config(ctx, r, agents)
}
