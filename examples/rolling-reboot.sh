#!/usr/bin/env bash
# Reboots the named nodes, or all, one at a time. Before each it waits until that is safe, and
# drains the node if a PodDisruptionBudget needs that.
# It stops if talosctl finds a node unhealthy, or a workload does not come back.
#
#   CHECK          a command of your own that must succeed before each node. It is retried, and gets the name in $NODE
#   CHECK_TRIES    how often, 10 s apart (120)
#   REBOOT_FLAGS   more for talosctl reboot, such as --drain
#   FOLLOW_FLAGS   more for nodesweep follow, such as --ignore shop/Deployment/mail
#   DRAIN_TIMEOUT  for each drain (10m)
#   TIMEOUT        for each node, its drain included (20m)
set -euo pipefail
read -ra reboot_flags <<<"${REBOOT_FLAGS:-}"
read -ra follow_flags <<<"${FOLLOW_FLAGS:-}"

stop() {
  echo "$1" >&2
  exit 1
}

check() { NODE=$node bash -c "${CHECK:-true}"; }

await_check() {
  local try=1
  until check; do
    ((try++ < ${CHECK_TRIES:-120})) || stop "The check still fails, so $node is not rebooted."
    echo "The check has failed. Trying it again before $node is rebooted." >&2
    sleep 10
  done
}

# The API server may be on the node that has just booted, so this tries for a minute.
uncordon() {
  trap '' INT TERM HUP PIPE
  for _ in {1..12}; do
    kubectl uncordon "$node" && return
    sleep 5
  done
  stop "$node is still cordoned."
}

drain() {
  local cordoned
  cordoned=$(kubectl get node "$node" -o 'jsonpath={.spec.unschedulable}')
  [[ $cordoned == true ]] || trap uncordon EXIT
  kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data --timeout "${DRAIN_TIMEOUT:-10m}" ||
    stop "The drain failed, so $node is not rebooted."
}

# This is follow's command. follow may have waited for long, so the check comes once more.
reboot_node() {
  trap 'exit 1' TERM HUP
  kill -0 "$roller" 2>/dev/null || stop "The roll has been stopped, so $node is not rebooted."
  check || stop "The check fails now, so $node is not rebooted."
  [[ ${NODESWEEP_DRAIN:-} != true ]] || drain
  # The + keeps bash 3 from taking an empty list for an unset one.
  talosctl reboot --nodes "$address" ${reboot_flags[@]+"${reboot_flags[@]}"} || stop "talosctl failed on $node."
}

roll() {
  for node in "$@"; do
    await_check
    address=$(kubectl get node "$node" -o 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}')
    [[ -n $address ]] || stop "$node has no InternalIP, so it is not rebooted."
    nodesweep follow "$node" --drains --timeout "${TIMEOUT:-20m}" ${follow_flags[@]+"${follow_flags[@]}"} -- \
      bash "$0" --reboot-node "$node" "${address%% *}" $$
  done
}

# bash goes on after Ctrl-C if the command that it was waiting for exits 0, as talosctl does.
trap 'exit 1' INT

if [[ ${1:-} == --reboot-node ]]; then
  node=$2 address=$3 roller=$4
  reboot_node
else
  names=${*:-$(kubectl get nodes -o 'jsonpath={.items[*].metadata.name}')}
  read -ra nodes <<<"$names"
  roll ${nodes[@]+"${nodes[@]}"}
fi
