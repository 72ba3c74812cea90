package telemetry

import (
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/reboot"
	"github.com/nodesweep/nodesweep/internal/record"
)

// Metrics are the agent's counters and gauges.
type Metrics struct {
	registry                    *prometheus.Registry
	swept, failures, unclean    *prometheus.CounterVec
	lastSweep, reloaded, dryRun prometheus.Gauge
	rebootKind                  *prometheus.GaugeVec
	rebootTime                  prometheus.Gauge

	mu            sync.Mutex
	uncleanSeries map[[4]string]bool
}

// maxUncleanSeries keeps workloads that come and go from growing the page without end.
const maxUncleanSeries = 100

// NewMetrics registers the metrics that the agent sets. Those read from its State are added by Handler.
func NewMetrics(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &Metrics{
		registry: registry, uncleanSeries: map[[4]string]bool{},
		unclean: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodesweep_unclean_exits_total", Help: "Pods that were killed, ran out of memory or failed.",
		}, []string{"workload_namespace", "workload", "outcome", "ended_by"}),
		rebootKind: with.NewGaugeVec(prometheus.GaugeOpts{Name: "nodesweep_last_reboot_info", Help: "1 for the kind of the node's last reboot."}, []string{"kind"}),
		rebootTime: with.NewGauge(prometheus.GaugeOpts{
			Name: "nodesweep_last_reboot_timestamp_seconds", Help: "When the node was back from its last reboot; 0 if none is known.",
		}),
		dryRun: with.NewGauge(prometheus.GaugeOpts{Name: "nodesweep_dry_run", Help: "1 in a dry run."}),
		swept: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodesweep_pods_swept_total", Help: "Deletes that the API server confirmed.",
		}, []string{"owner_kind", "cause"}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodesweep_delete_failures_total", Help: "Deletes that failed or got no answer.",
		}, []string{"reason"}),
		lastSweep: with.NewGauge(prometheus.GaugeOpts{
			Name: "nodesweep_last_sweep_timestamp_seconds", Help: "When the last sweep that deleted something ended; 0 if none has.",
		}),
		reloaded: with.NewGauge(prometheus.GaugeOpts{
			Name: "nodesweep_config_last_reload_successful", Help: "0 while the config file is rejected and an earlier one is in force.",
		}),
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "nodesweep_build_info", Help: "Always 1.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
	}).Set(1)
	m.reloaded.Set(1)

	// A series that starts at zero shows its first increase.
	for _, cause := range policy.Causes() {
		m.swept.WithLabelValues("ReplicaSet", string(cause))
	}
	for _, f := range []kube.Failure{kube.Throttled, kube.Unauthorized, kube.Forbidden, kube.Refused, kube.ServerError, kube.Unreachable} {
		m.failures.WithLabelValues(string(f))
	}
	return m
}

// SetConfigOK records whether the config file, as it stands, was accepted.
func (m *Metrics) SetConfigOK(ok bool) { m.reloaded.Set(number(ok)) }

// SetDryRun records whether this is one.
func (m *Metrics) SetDryRun(dryRun bool) { m.dryRun.Set(number(dryRun)) }

func (m *Metrics) setLastReboot(kind reboot.Kind, at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rebootKind.Reset()
	m.rebootKind.WithLabelValues(string(kind)).Set(1)
	m.rebootTime.Set(float64(at.Unix()))
}

func (m *Metrics) countUnclean(r record.Record, byReboot bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	labels := [4]string{r.Namespace, r.Subject(), string(r.Outcome), map[bool]string{true: "reboot", false: "other"}[byReboot]}
	if len(m.uncleanSeries) < maxUncleanSeries {
		m.uncleanSeries[labels] = true
	} else if !m.uncleanSeries[labels] {
		labels[0], labels[1] = "", "other"
	}
	m.unclean.WithLabelValues(labels[:]...).Inc()
}

func (m *Metrics) observe(s State) {
	gauge := func(name, help string, read func() float64) {
		promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	gauge("nodesweep_pods_waiting", "Terminated pods that wait for their node or their age.",
		func() float64 { return float64(s.Counts().Waiting) })
	gauge("nodesweep_pods_would_sweep", "Pods that are due, and that a dry run spares.",
		func() float64 { return float64(s.Counts().WouldSweep) })
	gauge("nodesweep_node_ready", "1 if the node was Ready when last seen.",
		func() float64 { return number(s.NodeReady()) })
	gauge("nodesweep_api_connected", "1 while the watches on the node and its pods are both open.",
		func() float64 { return number(s.Connected()) })
	// The whole Go collector would add some thirty series for every node.
	gauge("go_goroutines", "Number of goroutines that currently exist.",
		func() float64 { return float64(runtime.NumGoroutine()) })
}

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
