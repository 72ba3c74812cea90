package telemetry

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

// maxUncleanSeries keeps workloads that come and go from growing the page without end.
const maxUncleanSeries = 100

// The values of the label ended_by.
const (
	endedByReboot = "reboot"
	endedByOther  = "other"
)

// Metrics are the agent's counters and gauges.
type Metrics struct {
	registry                        *prometheus.Registry
	swept, failures, unclean        *prometheus.CounterVec
	lastSweep, reloaded, rebootTime prometheus.Gauge
	rebootKind                      *prometheus.GaugeVec

	// These are the Reporter's own.
	lastKind      record.Kind
	uncleanSeries map[uncleanLabels]bool
}

type uncleanLabels struct{ namespace, workload, outcome, endedBy string }

// NewMetrics registers the metrics that the agent sets. Those read from its State are added by Handler.
func NewMetrics(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &Metrics{
		registry:      registry,
		uncleanSeries: map[uncleanLabels]bool{},
		swept: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodesweep_pods_swept_total", Help: "Deletes that the API server confirmed.",
		}, []string{"owner_kind", "cause"}),
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodesweep_delete_failures_total", Help: "Deletes that failed or got no answer.",
		}, []string{"reason"}),
		unclean: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodesweep_unclean_exits_total", Help: "Pods that were killed, ran out of memory or failed.",
		}, []string{"workload_namespace", "workload", "outcome", "ended_by"}),
		lastSweep: with.NewGauge(prometheus.GaugeOpts{
			Name: "nodesweep_last_sweep_timestamp_seconds", Help: "When the last sweep that deleted something ended; 0 if none has.",
		}),
		reloaded: with.NewGauge(prometheus.GaugeOpts{
			Name: "nodesweep_config_last_reload_successful", Help: "0 while the config file is rejected and an earlier one is in force.",
		}),
		rebootTime: with.NewGauge(prometheus.GaugeOpts{
			Name: "nodesweep_last_reboot_timestamp_seconds", Help: "When the node was back from its last reboot; 0 if none is known.",
		}),
		rebootKind: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nodesweep_last_reboot_info", Help: "1 for the kind of the node's last reboot.",
		}, []string{"kind"}),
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

func (m *Metrics) setLastReboot(kind record.Kind, at time.Time) {
	m.rebootTime.Set(float64(at.Unix()))
	m.rebootKind.WithLabelValues(string(kind)).Set(1)
	if m.lastKind != kind {
		m.rebootKind.DeleteLabelValues(string(m.lastKind))
		m.lastKind = kind
	}
}

func (m *Metrics) countUnclean(r *record.Pod, endedBy string) {
	labels := uncleanLabels{namespace: r.Namespace, workload: r.Subject(), outcome: string(r.Outcome), endedBy: endedBy}
	if len(m.uncleanSeries) < maxUncleanSeries {
		m.uncleanSeries[labels] = true
	}
	if !m.uncleanSeries[labels] {
		labels.namespace = ""
		labels.workload = "other"
	}
	m.unclean.WithLabelValues(labels.namespace, labels.workload, labels.outcome, labels.endedBy).Inc()
}

func (m *Metrics) addGauges(s State) {
	gauge := func(name, help string, read func() float64) {
		promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	gauge("nodesweep_pods_waiting", "Terminated pods that wait for their node or their age.",
		func() float64 { return float64(s.Agent.Counts().Waiting) })
	gauge("nodesweep_pods_would_sweep", "Pods that are due, and that a dry run spares.",
		func() float64 { return float64(s.Agent.Counts().WouldSweep) })
	gauge("nodesweep_dry_run", "1 in a dry run.",
		func() float64 { return number(s.DryRun()) })
	gauge("nodesweep_node_ready", "1 if the node was Ready when last seen.",
		func() float64 { return number(s.View.Node().Ready) })
	gauge("nodesweep_api_connected", "1 while the watches on the node and its pods are both open.",
		func() float64 { return number(s.View.Current()) })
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
