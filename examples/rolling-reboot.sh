#!/usr/bin/env bash
# Reboots the named nodes, or all, one at a time. It stops if talosctl finds a node unhealthy, or a workload does not come back.
set -euo pipefail
nodes=${*:-$(kubectl get nodes -o 'jsonpath={.items[*].metadata.name}')}
for node in $nodes; do
  address=$(kubectl get node "$node" -o 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}')
  nodesweep follow "$node" --timeout "${TIMEOUT:-20m}" -- talosctl reboot --nodes "${address%% *}"
done
