# For a parent chart's condition. With false, nothing is installed.
enabled: true

# How the agent is held to its own node. docs/security.md says what each grants.
#   auto           node-identity on Kubernetes 1.36 and later, else policy
#   node-identity  the agent acts as its node, through constrained impersonation
#   policy         plain grants, and an admission policy that narrows deletes and follows config.owners
#   none           plain grants alone: the token can delete any pod
scope: auto

image:
  # No image is published: build one with make image, and name it here.
  repository: nodesweep
  # Empty means the chart's appVersion, which is its version.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent

# Secrets for a private registry, each as {name: ...}.
imagePullSecrets: []

# The agent's config file; docs/configuration.md has its keys. A change restarts no pod.
config: {}

# Keeps each pod's record on its node across reboots, for nodesweep history. It needs a hostPath, and so a
# namespace labelled pod-security.kubernetes.io/enforce=privileged. docs/history.md says what else it costs.
journal:
  enabled: false
  # Add an unclean pod's last log lines. For that the agent can read the log of every pod on its node.
  lastLines: true
  # The journal's directory on each node. With SELinux enforcing it must be under /var/lib, such as /var/lib/nodesweep.
  # The init step changes its group and mode, so the path must have nodesweep in it.
  hostPath: /var/log/nodesweep
  # The kubelet's podLogsDir.
  podLogsPath: /var/log/pods

# A CronJob that prints nodesweep history --summary to its log. It may exec in the agents' pods: see docs/security.md.
report:
  enabled: false
  schedule: "0 7 * * *"
  # The schedule's, such as Europe/Berlin. Empty means that of the cluster's controllers. The summary's own times are in UTC.
  timeZone: ""
  # How far back the summary goes.
  since: 1d
  # The Job fails if it shows any of these: unclean, crash, not-ready, and outage or a longer one such as outage=60s.
  failOn: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}

# The agent's requests and limits. It seldom needs more than 48Mi. The limit leaves room for a page of very large pods.
resources:
  requests: {cpu: 5m, memory: 24Mi}
  limits: {memory: 256Mi}

# The Go runtime's soft limit. Near it, the agent spends CPU to stay small. With null, the agent sets 28MiB itself.
goMemLimit: 28MiB

# Every taint is tolerated, or a tainted node would silently never be swept.
tolerations:
  - operator: Exists

# Tolerate the common taints by name, in place of every taint. No agent is then created on a node that is shutting
# down, only to be rejected. files/quiet-reboot/daemonset.yaml has the list. Your own tolerations stay.
quietReboot: false

# Tolerations to add, without replacing the default.
extraTolerations: []

# The nodes that get an agent.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}

# The DaemonSet's. Empty means a rolling update of a quarter of the agents at a time.
updateStrategy: {}

# With none, the agent preempts no workload, and a node that is full gets no agent.
# With the journal, none means system-node-critical, so that the agent is stopped last.
priorityClassName: ""

# Labels added to every object, pods included.
labels: {}
# The same, under the name that many charts use. labels wins.
commonLabels: {}
# Annotations added to every object but the pods.
annotations: {}
# Labels added to the pods.
podLabels: {}
# Annotations added to the pods.
podAnnotations: {}

monitoring:
  # Labels added to the PodMonitor and the alerts, for a Prometheus that selects by label.
  labels: {}
  podMonitor:
    # Scrape the agents. Needs the Prometheus Operator's CRDs.
    enabled: false
    # How often.
    interval: 30s
  alerts:
    # Install the PrometheusRule. Needs the same CRDs.
    enabled: false
    # Names of alerts to leave out, such as NodesweepNodeWithoutAgent where only some nodes get an agent.
    exclude: []
    # Also alert when a reboot does not stop a workload cleanly.
    uncleanShutdown: false
    # Also alert when a node has crashed.
    crash: false
  dashboard:
    # Install the Grafana dashboard, as a ConfigMap labelled for Grafana's sidecar.
    enabled: false

networkPolicy:
  # Let in only scrapes, and let out only the API server's ports.
  enabled: false
  # The NetworkPolicy peers that may scrape. Empty means any.
  from: []
  # The API server's ports, before and after the Service's translation.
  apiServerPorts: [443, 6443]
