#!/usr/bin/env bash
set -euo pipefail

help() {
  cat <<END
Usage: ${0##*/} [--dry-run] [NODE...]

Reboots the named nodes of kubectl's current context, or all, one at a time.
Before each it waits until that is safe, and drains the node if a
PodDisruptionBudget needs that. A drain deletes the pods' emptyDir data.
It stops if talosctl finds a node unhealthy, or a workload does not come back.

  --dry-run      say for each node what it would wait for, and whether it would
                 drain. It runs CHECK once for each, and changes nothing

It reads these variables:
  CHECK          a command of your own that must succeed before each node. It is
                 retried, and gets the name in \$NODE
  CHECK_TRIES    how often, 10 s apart (120)
  REBOOT_FLAGS   more for talosctl reboot, such as --drain
  FOLLOW_FLAGS   more for nodesweep follow, such as --ignore shop/Deployment/mail
  DRAIN_TIMEOUT  for each drain (10m)
  TIMEOUT        for each node, its drain included (20m)
END
}

read -ra reboot_flags <<<"${REBOOT_FLAGS:-}"
read -ra follow_flags <<<"${FOLLOW_FLAGS:-}"
timeout=${TIMEOUT:-20m}

stop() {
  echo "$1" >&2
  exit 1
}

# The + keeps bash 3 from taking an empty list for an unset one.
follow() { nodesweep follow "$node" --timeout "$timeout" ${follow_flags[@]+"${follow_flags[@]}"} "$@"; }

check() { NODE=$node bash -c "${CHECK:-true}"; }

await_check() {
  local try=1
  until check; do
    if ((try++ >= ${CHECK_TRIES:-120})); then
      echo "The check still fails, so $node is not rebooted." >&2
      return 1
    fi
    echo "The check has failed. Trying it again before $node is rebooted." >&2
    sleep 10
  done
}

# It prints true for a cordoned node.
unschedulable() { kubectl get node "$node" -o 'jsonpath={.spec.unschedulable}'; }

# The file $to_restore is there while the node must end up schedulable, whoever has cordoned it.
note_if_schedulable() {
  local state
  state=$(unschedulable)
  [[ $state == true ]] || touch "$to_restore"
}

# The API server may be on the node that has just booted, so this tries for a minute.
restore() (
  trap '' INT TERM HUP PIPE
  [[ -e $to_restore ]] || exit 0
  for _ in {1..12}; do
    if state=$(unschedulable 2>/dev/null) && { [[ $state != true ]] || kubectl uncordon "$node" >&2; }; then
      rm "$to_restore"
      exit 0
    fi
    sleep 5
  done
  exit 1
)

go_on_unless_stopped() { kill -0 "$roller" 2>/dev/null || stop "The roll has been stopped, so $node is not rebooted."; }

# This is follow's command. follow may have waited for long, so the check comes once more.
reboot_node() {
  trap 'exit 1' INT TERM HUP
  trap 'restore || true' EXIT # roll tries again.
  go_on_unless_stopped
  note_if_schedulable
  check || stop "The check fails now, so $node is not rebooted."
  if [[ ${NODESWEEP_DRAIN:-} == true ]]; then
    kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data --timeout "${DRAIN_TIMEOUT:-10m}" ||
      stop "The drain failed, so $node is not rebooted."
  fi
  # Either takes time, in which anything can change.
  if [[ ${NODESWEEP_DRAIN:-} == true || -n ${CHECK:-} ]]; then
    follow --dry-run || stop "It is no longer safe, so $node is not rebooted."
    go_on_unless_stopped
  fi
  talosctl reboot --nodes "$address" ${reboot_flags[@]+"${reboot_flags[@]}"} || stop "talosctl failed on $node."
}

roll() {
  local status=0 state
  # bash goes on after Ctrl-C if the command that it was waiting for exits 0, as talosctl does.
  trap 'finish_node 1' INT
  work=$(mktemp -d)
  trap 'rmdir "$work" 2>/dev/null || true' EXIT
  to_restore=$work/to-restore
  for node in "$@"; do
    address=$(kubectl get node "$node" -o 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}')
    [[ -n $address ]] || stop "$node has no InternalIP, so it is not rebooted."
    note_if_schedulable
    await_check || finish_node 1
    # A check may cordon the node for the roll. Whoever does so while follow waits has another reason.
    if state=$(unschedulable) && [[ $state != true ]]; then
      rm -f "$to_restore"
    fi
    follow --drains -- bash "$0" --reboot-node "$node" "${address%% *}" $$ "$to_restore" || status=$?
    finish_node "$status"
  done
}

# follow ends its command within seconds, and that may be too soon for the uncordon.
finish_node() {
  restore || stop "$node may still be cordoned. To undo that: kubectl uncordon $node"
  (($1 == 0)) || exit "$1"
}

dry_run() {
  local status=0
  trap 'exit 1' INT
  for node in "$@"; do
    check || { echo "$node would wait for CHECK, which fails now." && status=1; }
    follow --drains --dry-run --timeout 0s || status=1
  done
  echo "Nothing was changed. Each node was judged as the cluster is now, and a reboot moves pods to the others."
  exit "$status"
}

if [[ ${1:-} == --reboot-node ]]; then
  node=$2 address=$3 roller=$4 to_restore=$5
  reboot_node
  exit
fi

action=roll
names=
for word in "$@"; do
  case $word in
  -h | --help) help && exit ;;
  --dry-run) action=dry_run ;;
  -*) echo "There is no flag $word. See ${0##*/} --help." >&2 && exit 2 ;;
  *) names+=" $word" ;;
  esac
done
[[ -n $names ]] || names=$(kubectl get nodes -o 'jsonpath={.items[*].metadata.name}')
read -ra nodes <<<"${names//$'\n'/ }"
((${#nodes[@]} > 0)) || stop "There is no node to reboot."
context=$(kubectl config current-context 2>/dev/null) || context="of this pod"
echo "In the context $context, the order is: ${nodes[*]}" >&2
"$action" "${nodes[@]}"
