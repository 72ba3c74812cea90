package main

import (
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/history"
	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/sweep"
	"github.com/nodesweep/nodesweep/internal/telemetry"
)

// liveSettings is the configuration in force. Each part asks for it when it needs it, so a change holds from the very next verdict.
type liveSettings struct{ current atomic.Pointer[config.Config] }

func newLiveSettings(c config.Config) *liveSettings {
	s := &liveSettings{}
	s.set(c)
	return s
}

func (s *liveSettings) set(c config.Config)    { s.current.Store(&c) }
func (s *liveSettings) get() config.Config     { return *s.current.Load() }
func (s *liveSettings) dryRun() bool           { return s.get().DryRun }
func (s *liveSettings) forNotes() notes.Config { return s.get().ForNotes() }

func (s *liveSettings) forSweep() sweep.Settings {
	c := s.get()
	return sweep.Settings{Policy: c.Policy, DryRun: c.DryRun, Concurrency: c.Concurrency}
}

// reloader carries a changed config file to the running agent.
type reloader struct {
	flags    *config.Flags
	settings *liveSettings
	sweeper  *sweep.Agent
	recorder *history.Recorder
	metrics  *telemetry.Metrics
	log      *zap.Logger
	rejected bool
}

func (r *reloader) ConfigRead(file config.Config) {
	c := r.flags.Apply(file)
	changes := c.Changes(r.settings.get())
	if len(changes) == 0 && !r.rejected {
		return
	}
	r.settings.set(c)
	r.recorder.LookAgain()
	r.sweeper.QueueAll()
	r.rejected = false
	r.metrics.SetConfigOK(true)
	r.log.Info("config reloaded", zap.Strings("changes", changes))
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

func configField(c config.Config) zap.Field {
	var fields []zap.Field
	for _, s := range c.Settings() {
		fields = append(fields, zap.String(s.Key, s.Value))
	}
	return zap.Dict("config", fields...)
}
