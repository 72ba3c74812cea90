package advice

import (
	"strings"
	"testing"
	"time"

	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/inspect/downtime"
)

// outage is that of a workload with one replica, in seconds.
func outage(waiting, starting time.Duration, shapes ...func(*downtime.Outage)) downtime.Outage {
	from := time.Unix(1_800_000_000, 0)
	o := downtime.Outage{
		Workload: "Deployment/web", ReadyBefore: 1, ReadyNow: 1, LostOnNode: 1,
		Steps: []downtime.Step{{At: from}, {At: from.Add((waiting + starting) * time.Second), Ready: 1, Possibly: 1}},
		Parts: downtime.Parts{Waiting: new(waiting * time.Second), Starting: new(starting * time.Second), WaitedForNode: new(false)},
	}
	for _, shape := range shapes {
		shape(&o)
	}
	return o
}

func TestAdviceIsTrueOfItsOutage(t *testing.T) {
	forItsNode := func(o *downtime.Outage) { o.WaitedForNode = new(true) }
	for name, c := range map[string]struct {
		downtime.Outage
		kind record.Kind
		want string
	}{
		"two seconds":                      {outage(1, 1), record.Graceful, oneReplica},
		"a slow image":                     {outage(30, 1), record.Graceful, "its next pod was slow to start"},
		"a slow probe":                     {outage(1, 30), record.Graceful, "it starts slowly"},
		"a local volume":                   {outage(90, 1, forItsNode), record.Graceful, "it is pinned"},
		"evicted from a crashed node":      {outage(350, 1), record.Crash, "Kubernetes waits 5m"},
		"back before that":                 {outage(90, 1, forItsNode), record.Crash, "Kubernetes waits 5m"},
		"back before anybody noticed":      {outage(20, 1, forItsNode), record.Crash, oneReplica},
		"evicted, with nowhere to go":      {outage(600, 1, forItsNode), record.Crash, "it is pinned"},
		"a StatefulSet":                    {outage(600, 1, forItsNode, func(o *downtime.Outage) { o.Workload = "StatefulSet/db" }), record.Crash, "a StatefulSet's pod waits"},
		"it has been given another":        {outage(1, 30, func(o *downtime.Outage) { o.ReadyNow = 2 }), record.Graceful, ""},
		"it may not have been down at all": {outage(30, 1, func(o *downtime.Outage) { o.Steps[0].Possibly = 1 }), record.Graceful, ""},
	} {
		if got := ForOutage(c.Outage, downtime.Outage{}, c.kind); !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
