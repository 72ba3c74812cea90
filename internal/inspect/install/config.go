package install

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
)

// Flags are those of nodesweep's container that another command needs to know.
type Flags struct {
	config.Flags
	Config, Journal string
}

// FlagsOf reads them from a pod's arguments.
func FlagsOf(spec *corev1.PodSpec) (f Flags) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.StringVar(&f.Config, "config", "", "")
	set.StringVar(&f.Journal, "journal", "", "")
	f.RegisterAges(set)
	f.RegisterDryRun(set)
	c := Container(spec)
	_ = set.Parse(slices.Concat(c.Command, c.Args)) // Arguments that do not parse stop the agent, which shows.
	return f
}

// RejectedError is an installed config that the agents cannot load.
type RejectedError struct{ error }

// ConfigMap finds the ConfigMap, and the key in it, that the --config flag leads to. With no flag both are empty.
func (i *Install) ConfigMap() (name, key string, err error) {
	file := FlagsOf(&i.Spec).Config
	if file == "" {
		return "", "", nil
	}
	for _, mount := range Container(&i.Spec).VolumeMounts {
		rest, under := strings.CutPrefix(path.Clean(file)+"/", path.Clean(mount.MountPath)+"/")
		at := slices.IndexFunc(i.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.ConfigMap != nil })
		if !under || at < 0 {
			continue
		}
		source, key := i.Spec.Volumes[at].ConfigMap, path.Join(mount.SubPath, rest)
		if item := slices.IndexFunc(source.Items, func(item corev1.KeyToPath) bool { return item.Path == key }); item >= 0 {
			key = source.Items[item].Key
		}
		return source.Name, key, nil
	}
	return "", "", fmt.Errorf("%s reads %s, which is in no ConfigMap; give a copy with --config", i, file)
}

// Config is what the install runs with: its file, and the flags that win over that.
func (i *Install) Config(ctx context.Context, r *kube.Reader) (config.Config, error) {
	name, _, err := i.ConfigMap()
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
	return i.ConfigFrom(found.Data)
}

// ConfigFrom is Config for the data of the install's ConfigMap.
func (i *Install) ConfigFrom(data map[string]string) (config.Config, error) {
	name, key, err := i.ConfigMap()
	if err != nil {
		return config.Config{}, err
	}
	c := config.Default()
	if content, found := data[key]; found {
		c, err = config.Parse(key, []byte(content))
	} else if name != "" {
		err = fmt.Errorf("%s is missing", key)
	}
	if err != nil {
		return config.Config{}, RejectedError{fmt.Errorf("ConfigMap %s/%s: %w", i.Namespace, name, err)}
	}
	flags := FlagsOf(&i.Spec)
	return flags.Apply(c), nil
}
