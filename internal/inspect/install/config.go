package install

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// RejectedError is an installed config that the agents cannot load.
type RejectedError struct{ error }

// ErrPolicyUnknown is an install whose policy cannot be worked out from the cluster.
var ErrPolicyUnknown = errors.New("the install's policy cannot be known")

func (i *Install) unknown(why error) error {
	return fmt.Errorf("%w: %s: %w", ErrPolicyUnknown, i, why)
}

// source is all in a pod's spec that sets its policy.
type source struct {
	flags          Flags
	configMap, key string // empty with no --config
	frozen         bool   // a subPath mount, which never sees an edit
}

func sourceOf(spec *corev1.PodSpec) (source, error) {
	flags, err := FlagsOf(spec)
	if err != nil {
		return source{}, err
	}
	if flags.Config == "" {
		return source{flags: flags}, nil
	}

	mount, inVolume := mountOf(Container(spec), flags.Config)
	volume := configMapVolume(spec, mount.Name)
	if volume == nil || mount.SubPathExpr != "" {
		return source{}, fmt.Errorf("it reads %s, and no ConfigMap is known to be mounted there", flags.Config)
	}
	key, found := keyOf(volume, inVolume)
	if !found {
		return source{}, fmt.Errorf("it reads %s, which is not among its volume's items", flags.Config)
	}
	return source{flags: flags, configMap: volume.Name, key: key, frozen: mount.SubPath != ""}, nil
}

// mountOf returns the mount that holds a file, and the file's path in its volume. Of several, the deepest hides the others.
func mountOf(c *corev1.Container, file string) (mount corev1.VolumeMount, inVolume string) {
	deepest := 0
	for _, m := range c.VolumeMounts {
		prefix := path.Clean(m.MountPath) + "/"
		rest, under := strings.CutPrefix(path.Clean(file)+"/", prefix)
		if under && len(prefix) > deepest {
			deepest = len(prefix)
			mount = m
			inVolume = path.Join(m.SubPath, rest)
		}
	}
	return mount, inVolume
}

func configMapVolume(spec *corev1.PodSpec, name string) *corev1.ConfigMapVolumeSource {
	for _, volume := range spec.Volumes {
		if volume.Name == name {
			return volume.ConfigMap
		}
	}
	return nil
}

func keyOf(volume *corev1.ConfigMapVolumeSource, file string) (key string, found bool) {
	if len(volume.Items) == 0 {
		return file, true
	}
	for _, item := range volume.Items {
		if path.Clean(item.Path) == file {
			return item.Key, true
		}
	}
	return "", false
}

// ConfigMap names the ConfigMap that the --config flag leads to, or none.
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
		if err != nil && !kube.Is(err, kube.Gone) {
			return config.Config{}, err
		}
	}
	return i.ConfigFrom(&found, agents)
}

// ConfigFrom is Config for a ConfigMap that has been read.
func (i *Install) ConfigFrom(found *corev1.ConfigMap, agents map[string][]*corev1.Pod) (config.Config, error) {
	s, err := sourceOf(&i.Spec)
	if err != nil {
		return config.Config{}, i.unknown(err)
	}
	for _, pods := range agents {
		for _, pod := range pods {
			if err := s.checkAgent(pod, found); err != nil {
				return config.Config{}, i.unknown(err)
			}
		}
	}
	file, err := s.parse(found)
	if err != nil {
		return config.Config{}, RejectedError{fmt.Errorf("ConfigMap %s/%s: %w", i.Namespace, s.configMap, err)}
	}
	c, err := s.flags.apply(file)
	if err != nil {
		return config.Config{}, i.unknown(err)
	}
	return c, nil
}

func (s source) parse(found *corev1.ConfigMap) (config.Config, error) {
	if s.configMap == "" {
		return config.Default(), nil
	}
	content, has := found.Data[s.key]
	if !has {
		return config.Config{}, fmt.Errorf("%s is missing", s.key)
	}
	return config.Parse(s.key, []byte(content))
}

// checkAgent is an error if an agent runs with another policy than the template and the ConfigMap give.
func (s source) checkAgent(pod *corev1.Pod, found *corev1.ConfigMap) error {
	if pod.Status.Phase != corev1.PodRunning {
		return nil
	}
	own, err := sourceOf(&pod.Spec)
	if err != nil || own != s {
		return fmt.Errorf("the agent %s has other flags or another file than the template, as in a rollout", pod.Name)
	}
	if !s.frozen {
		return nil
	}
	for _, write := range found.ManagedFields {
		if write.Time != nil && write.Time.After(StartedAt(pod)) {
			return fmt.Errorf("the agent %s started before ConfigMap %s was last written, and its subPath mount sees no edit", pod.Name, s.configMap)
		}
	}
	return nil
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
