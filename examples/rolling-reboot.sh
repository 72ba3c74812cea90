#!/usr/bin/env bash
# Reboots the named nodes, or all, one at a time. It goes on only when the last is back and swept.
set -euo pipefail
nodes=${*:-$(kubectl get nodes -o 'jsonpath={.items[*].metadata.name}')}
for node in $nodes; do
  nodesweep status --node "$node" --wait 5m >/dev/null
  address=$(kubectl get node "$node" -o 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}')
  boot=$(kubectl get node "$node" -o 'jsonpath={.status.nodeInfo.bootID}')
  talosctl reboot --nodes "${address%% *}" # It fails if the node's services, etcd among them, do not come back.
  nodesweep status --node "$node" --wait 20m --after-boot "$boot"
done
nodesweep history --since 1d
