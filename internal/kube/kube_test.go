package kube

import (
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOldServersRefusalNamesTheCompatInstall(t *testing.T) {
	err := apierrors.NewForbidden(schema.GroupResource{Resource: "users"}, "system:node:a",
		errors.New(`User "system:serviceaccount:nodesweep:nodesweep" cannot impersonate resource "users"`))
	if e := classify(err, 0); e.Failure != Forbidden || !strings.Contains(e.Remedy(), "deploy/compat") {
		t.Errorf("got %s: %s", e.Failure, e.Remedy())
	}
}

func TestAdmissionTroubleIsSortedByWhomItConcerns(t *testing.T) {
	for err, want := range map[error]Failure{
		apierrors.NewInternalError(errors.New(`failed calling webhook "a.example.test": timeout`)):         Refused,
		apierrors.NewTooManyRequests(`admission webhook "a.example.test" denied the request`, 600):         Refused,
		apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("not yet ready to handle request")): ServerError,
	} {
		if got := classify(err, 0); got.Failure != want || got.RetryAfter > 0 {
			t.Errorf("%v: got %+v, want %s", err, *got, want)
		}
	}
}

func TestClockThatStepsAfterAgreeingGivesTheEarlierTime(t *testing.T) {
	for step, want := range map[time.Duration]time.Duration{-2 * time.Hour: -2 * time.Hour, 2 * time.Hour: 0} {
		c := &clock{wall: time.Now}
		c.set(time.Now())
		c.wall = func() time.Time { return time.Now().Add(step) }
		if got := time.Until(c.now()).Round(time.Hour); got != want {
			t.Errorf("step %s: off by %s, want %s", step, got, want)
		}
	}
}

func TestClockFollowsTheServerOnlyWhereTheyDisagree(t *testing.T) {
	server := time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC)
	for skew, local := range map[time.Duration]bool{time.Second: true, time.Hour: false, -time.Hour: false} {
		c := &clock{wall: func() time.Time { return server.Add(skew) }}
		c.set(server)
		if got := c.now(); got.Equal(c.wall()) != local || got.Sub(server).Abs() > time.Minute {
			t.Errorf("skew %s: got %s", skew, got)
		}
	}
}
