package main

import (
	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/logging"
	"github.com/nodesweep/nodesweep/internal/observe"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
)

// reloader carries a changed config file to the running agent.
type reloader struct {
	agent    *sweep.Agent
	observer *observe.Observer
	metrics  *telemetry.Metrics
	events   *telemetry.Events
	log      *zap.Logger
	override func(config.Config) config.Config
	current  config.Config
	rejected bool
}

func (r *reloader) ConfigRead(c config.Config) {
	c = r.override(c)
	if changes := c.Changes(r.current); len(changes) > 0 || r.rejected {
		r.announceDryRun(c)
		r.observer.SetSettings(observeSettings(c))
		r.agent.SetSettings(engineSettings(c))
		r.metrics.SetConfigOK(true)
		r.log.Info("config reloaded", zap.Strings("changes", changes))
	}
	r.current, r.rejected = c, false
}

func (r *reloader) announceDryRun(c config.Config) {
	r.metrics.SetDryRun(c.DryRun)
	r.events.SetDryRun(c.DryRun)
}

func (r *reloader) ConfigRejected(err error) {
	r.rejected = true
	r.metrics.SetConfigOK(false)
	r.log.Error("config rejected", zap.Error(err),
		zap.String("remedy", "the last good configuration stays; correct the file before a restart, which will not remember it"))
}

func (r *reloader) ConfigPolled(reason error) {
	r.log.Warn("cannot watch the config file, so polling it", zap.Error(reason))
}

func engineSettings(c config.Config) sweep.Settings {
	return sweep.Settings{Policy: c.Policy, DryRun: c.DryRun, Concurrency: c.Concurrency}
}

func observeSettings(c config.Config) observe.Settings {
	return observe.Settings{Policy: c.Policy, Records: c.Records()}
}

// warnIfEmpty speaks up because an empty file is more often a slip in a template than a choice.
func warnIfEmpty(log *logging.Log, c config.Config, path string) {
	if c.Empty {
		log.WarnAtAnyLevel("config file is empty", zap.String("file", path), zap.String("remedy",
			"the defaults apply, so leftovers are swept in every namespace; write {} if that is meant"))
	}
}

func configField(c config.Config) zap.Field {
	var fields []zap.Field
	for _, s := range c.Settings() {
		fields = append(fields, zap.String(s.Key, s.Value))
	}
	return zap.Dict("config", fields...)
}
