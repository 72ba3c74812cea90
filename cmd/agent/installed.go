package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
)

const givePolicy = "give the policy with --config"

// unknownPolicy is a cluster that may have an install, whose policy could not be found out.
type unknownPolicy struct{ why error }

func (e unknownPolicy) Error() string {
	if errors.Is(e.why, install.ErrPolicyUnknown) {
		return fmt.Sprintf("%v; %s", e.why, givePolicy)
	}
	return fmt.Sprintf("%v: %v; %s", install.ErrPolicyUnknown, e.why, givePolicy)
}

// installedConfig is for a command that was given no --config. It returns the defaults only if it is sure that there is no install.
func (c *common) installedConfig(ctx context.Context, r *kube.Reader) (config.Config, error) {
	cfg, err := install.ConfigInForce(ctx, r)
	surelyNone := errors.Is(err, install.ErrNone) && !errors.Is(err, install.ErrUnbound)
	request, requestFailed := errors.AsType[*kube.Error](err)
	switch {
	case err == nil:
		return c.Settings.Apply(cfg), nil
	case errors.Is(err, install.ErrNone) && c.Installed:
		return config.Config{}, failed(fmt.Errorf("--installed: %w", err))
	case surelyNone:
		return c.Settings.Apply(config.Default()), nil
	case requestFailed && !request.IsDenied():
		return config.Config{}, failed(err)
	}
	return config.Config{}, unknownPolicy{err}
}

// changesFromDefaults leaves out those that the command's own flags made.
func (c *common) changesFromDefaults(cfg config.Config) []string {
	return cfg.Changes(c.Settings.Apply(config.Default()))
}

func usingInstalled(changes []string) string {
	return fmt.Sprintf("using the install's config (%.300s)", strings.Join(changes, "; "))
}
