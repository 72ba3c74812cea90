package sweep

import (
	"context"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/policy"
)

func deleting(p *policy.Pod) { p.Deleting = true }

func TestWhoRemovedThePod(t *testing.T) {
	// removal is what the watch brings when anybody deletes the pod a0.
	removal := func(r *rig, shapes ...func(*policy.Pod)) {
		r.add("a", 1, append(shapes, deleting)...)
		r.remove(r.pods["a0"])
	}
	during := func(answer error) func(*rig) {
		return func(r *rig) {
			r.answer = func(context.Context, string, int) error { removal(r); return answer }
			r.setNode(policy.Node{Ready: true}, true)
			r.add("a", 1)
		}
	}
	optedOut, job := func(p *policy.Pod) { p.OptedOut = true }, func(p *policy.Pod) { p.Owner = policy.Job() }
	for name, c := range map[string]struct {
		play                   func(*rig)
		byAnother, unconfirmed int
	}{
		"its controller":             {func(r *rig) { r.add("a", 1); removal(r) }, 1, 0},
		"a person, though opted out": {func(r *rig) { r.add("a", 1, optedOut); removal(r, optedOut) }, 1, 0},
		"while the watch was down": {func(r *rig) {
			r.add("a", 1)
			_ = r.agent.Replace(func(func(*policy.Pod)) error { return nil })
		}, 1, 0},
		"a rollout":                 {func(r *rig) { r.add("a", 1, deleting); removal(r) }, 0, 0},
		"a Job's":                   {func(r *rig) { r.add("a", 1, job); removal(r, job) }, 0, 0},
		"we, with the watch first":  {during(nil), 0, 0},
		"another, just before us":   {during(failure(kube.Gone)), 1, 0},
		"we, but the reply is lost": {during(failure(kube.Unreachable)), 0, 1},
	} {
		inBubble(t, func(r *rig) {
			r.node.Ready = false
			r.run()
			c.play(r)
			time.Sleep(time.Minute)
			if got := [2]int{len(r.logged("by another")), len(r.logged("unconfirmed"))}; got != [2]int{c.byAnother, c.unconfirmed} {
				r.Errorf("%s: got %v", name, got)
			}
		})
	}
}
