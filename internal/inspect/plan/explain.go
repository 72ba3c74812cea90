package plan

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/policy"
	"github.com/nodesweep/nodesweep/internal/printable"
)

func meaning(reason policy.Reason) string {
	return map[policy.Reason]string{
		policy.NotTerminated:   "Its phase is neither Succeeded nor Failed, whatever kubectl shows as its status.",
		policy.AlreadyDeleting: "Its deletion has been asked for already. If it stays, a finalizer holds it.",
		policy.MirrorPod:       "It mirrors a static pod, which its kubelet manages.",
		policy.NoController:    "It has no controller, so somebody may still be using it.",
		policy.JobHistory:      "It is a Job's history. Set ttlSecondsAfterFinished on the Job to have it removed.",
		policy.OtherOwner:      "Its controller's kind is not in the config's owners.",
		policy.NotOnANode:      "It was never bound to a node.",
		policy.OptedOut:        "It is annotated nodesweep/keep, or has a nodesweep/min-age that is not a duration.",
		policy.Excluded:        "The config leaves it out: by namespaces, by selector, or with an age of never.",
		policy.NodePaused:      "Its node is annotated nodesweep/keep.",
		policy.NodeNotReady:    "Its node is not Ready, or does not exist.",
		policy.NodeSettling:    "Its node has been Ready for less than the settle time.",
		policy.TooYoung:        "It ended less than its minimum age ago, or nothing says when it did.",
		policy.Leftover:        "It has ended, its controller is in owners, and nothing keeps it. If it stays, nodesweep status says why.",
	}[reason]
}

// WriteExplanation gives each pod's verdict in words, with what it rests on.
func (p *Plan) WriteExplanation(out io.Writer) error {
	var blocks [][][]string
	for _, r := range p.rows {
		blocks = append(blocks, p.explain(r))
	}
	blocks = append(blocks, p.unknownNodes())
	return printable.Fit(p.Width).Rows(out, blocks...)
}

func (p *Plan) explain(r row) [][]string {
	block := [][]string{
		{fmt.Sprintf("%s/%s: %s, %s", r.Namespace, r.Name, r.Action, r.Reason)},
		{"  " + meaning(r.Reason)},
	}
	add := func(key, value string) {
		if value != "" {
			block = append(block, []string{"  " + key, value})
		}
	}
	add("Node:", r.Node)
	add("Workload:", r.workload)
	add("Controller:", strings.TrimSpace(r.Owner.String()+" "+r.OwnerName))
	add("Phase:", r.Phase)
	add("Cause:", string(r.Cause))
	add("Outcome:", string(r.outcome))
	add("Exit codes:", r.exitCodes(true))
	add("Finished:", stamp(r.FinishedAt))
	if r.Cause != "" {
		add("Minimum age:", config.FormatAge(p.policy.MinAgeOf(&r.Pod, r.Cause)))
	}
	add("Due:", stamp(r.DueAt))
	return block
}

func (p *pod) exitCodes(named bool) string {
	var codes []string
	for _, e := range p.exits {
		if named {
			e.code = cmp.Or(e.container, "container") + "=" + e.code
		}
		codes = append(codes, e.code)
	}
	return strings.Join(codes, ",")
}
