#!/usr/bin/env bash
# Reboots the named nodes, or all, one at a time. Before each it waits until that is safe.
# It stops if talosctl finds a node unhealthy, or a workload does not come back.
#
#   CHECK         a command of your own that must succeed before each node. It is retried, and gets the name in $NODE
#   CHECK_TRIES   how often, 10 s apart (120)
#   REBOOT_FLAGS  more for talosctl reboot, such as --drain
#   FOLLOW_FLAGS  more for nodesweep follow, such as --ignore shop/Deployment/mail
#   TIMEOUT       for each node (20m)
set -euo pipefail
read -ra reboot_flags <<<"${REBOOT_FLAGS:-}"
read -ra follow_flags <<<"${FOLLOW_FLAGS:-}"

await_check() {
  local try=1
  until NODE=$1 bash -c "${CHECK:-true}"; do
    if ((try++ >= ${CHECK_TRIES:-120})); then
      echo "The check still fails, so $1 is not rebooted." >&2
      exit 1
    fi
    echo "The check has failed. Trying it again before $1 is rebooted." >&2
    sleep 10
  done
}

nodes=${*:-$(kubectl get nodes -o 'jsonpath={.items[*].metadata.name}')}
for node in $nodes; do
  await_check "$node"
  address=$(kubectl get node "$node" -o 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}')
  : "${address:?$node has no InternalIP, so it is not rebooted}"
  # The + keeps bash 3 from taking an empty list for an unset one.
  nodesweep follow "$node" --timeout "${TIMEOUT:-20m}" ${follow_flags[@]+"${follow_flags[@]}"} -- \
    talosctl reboot --nodes "${address%% *}" ${reboot_flags[@]+"${reboot_flags[@]}"}
done
