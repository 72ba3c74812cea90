package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodesweep/nodesweep/internal/inspect/install"
	"github.com/nodesweep/nodesweep/internal/kube"
)

const (
	// LookEvery is for what time alone changes, such as the end of the settle time. A look costs no request.
	LookEvery = time.Second

	findAgainAfter = 2 * time.Second
	// maxRefusals allows for a server that is starting, which refuses everybody for a moment.
	maxRefusals = 5
)

// Wait returns the node's row once it is back and swept. With no node it waits for every one, and for the install's rollout.
// AfterBoot, if set, is a boot ID that the node must no longer have.
// Progress hears what is waited for, each time that changes. When ctx ends first, the error says what that was.
func Wait(ctx context.Context, r *kube.Reader, o Options, afterBoot string, progress func(string)) (*Report, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	in, err := findPatiently(ctx, r, progress)
	if err != nil {
		return nil, err
	}
	if !in.HasAgents() {
		return nil, fmt.Errorf("the install is %s, which has no agent to wait for; run nodesweep sweep", in)
	}
	changed := kube.NewSignal()
	watch, err := NewWatch(ctx, r, in, o, changed)
	if err != nil {
		return nil, err
	}

	shown := ""
	rollout := rollout{install: in, readAt: time.Now()}
	for {
		report, awaited, err := watch.Look(afterBoot)
		if o.Node == "" && err == nil {
			awaited = cmp.Or(awaited, rollout.awaited(ctx, r))
		}
		if ctx.Err() != nil { // The end of ctx closed the watches, so only the look before this is true.
			return nil, fmt.Errorf("%w, still waiting for %s", context.Cause(ctx), cmp.Or(shown, awaited))
		}
		if err != nil || awaited == "" {
			return report, err
		}
		if awaited != shown {
			shown = awaited
			progress(awaited)
		}
		select {
		case <-changed:
		case <-time.After(LookEvery):
		case <-ctx.Done():
		}
	}
}

// rollout follows an upgrade. The DaemonSet is not watched, so it is read again every few seconds until that is over.
type rollout struct {
	install *install.Install
	readAt  time.Time
}

func (o *rollout) awaited(ctx context.Context, r *kube.Reader) string {
	if o.install.Rollout != "" && time.Since(o.readAt) >= findAgainAfter {
		o.readAt = time.Now()
		if in, err := install.Find(ctx, r); err == nil { // The watches say so if the server is away.
			o.install = in
		}
	}
	if o.install.Rollout == "" {
		return ""
	}
	return fmt.Sprintf("the rollout of %s (%s)", o.install, o.install.Rollout)
}

// findPatiently sits out a server that is away or starting, since the node that reboots may be its own.
func findPatiently(ctx context.Context, r *kube.Reader, progress func(string)) (*install.Install, error) {
	refusals := 0
	for {
		in, err := install.Find(ctx, r)
		request, requestFailed := errors.AsType[*kube.Error](err)
		if !requestFailed {
			return in, err
		}
		if request.Failure == kube.Forbidden || request.Failure == kube.Unauthorized {
			refusals++
		}
		if refusals == maxRefusals {
			return nil, err
		}
		progress("the API server")
		kube.Sleep(ctx, max(findAgainAfter, request.RetryAfter))
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%w, still waiting for the API server: %w", context.Cause(ctx), err)
		}
	}
}
