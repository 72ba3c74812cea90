package judge

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

// Each of these is a corner that the simulation's default seeds do not reach, and fails without one of the judge's special cases.

// corner is some notes, and all that the judge must say of one subject. That is the lines which begin as the wanted one does, up to its colon.
type corner struct {
	notes []story
	want  string // Lines are parted by a semicolon. With nothing after the colon, there must be none.
}

func expectOfEach(t *testing.T, corners map[string]corner) {
	for name, c := range corners {
		subject, rest, _ := strings.Cut(c.want, ":")
		var got []string
		for _, line := range judged(c.notes) {
			if text, isOfIt := strings.CutPrefix(line, subject+":"); isOfIt {
				got = append(got, text)
			}
		}
		if strings.Join(got, ";") != rest {
			t.Errorf("%s: want %s, and got\n  %s", name, c.want, strings.Join(judged(c.notes), "\n  "))
		}
	}
}

func tell(parts ...story) []story { return parts }

// watching is an agent's start in the boot a, and back another's in b, with the pods that it finds.
func watching(pods ...story) story {
	return slices.Concat(nodeA(120), said(notes.Listed, 120), slices.Concat(pods...))
}

func back(pods ...story) story {
	return slices.Concat(nodeB(3020), slices.Concat(pods...), said(notes.Listed, 3020))
}

func TestCornersOfAReboot(t *testing.T) {
	shutdown, agentStops := nodeA(2000, shuttingDown(2000)), said(notes.Stopped, 2030)
	lateBoot := node("b", 20_000, 20_020, nil)
	expectOfEach(t, map[string]corner{
		"a boot whose pods have yet to be listed": {tell(watching(), shutdown, nodeB(3020)), "boot b:"},
		"and that ended before they were": {
			tell(watching(seen(200, "web")), shutdown, nodeB(3020), node("c", 4000, 4020, nil), said(notes.Listed, 4020)),
			"boot c: unknown, no-agent, down at 3020, back at 4010",
		},
		"notes that begin with a pod, and one that goes unseen": {
			tell(seen(110, "web"), watching(), gone(130, "other"), shutdown, back()), "boot b: graceful, complete, down at 2000, back at 3010",
		},
		"not Ready is no shutdown": {
			tell(watching(), nodeA(2000, notReady(2000)), said(notes.Alive, 2050), back()), "boot b: crash, complete, down at 2050, back at 3010",
		},
		"unless it leaves a mark": {
			tell(watching(), nodeA(1500, notReady(1500)), seen(2000, "web", exits(2000, 0), marked(2000)), said(notes.Alive, 2050), back()),
			"boot b: graceful, no-agent, down at 2000, back at 3010",
		},
		"a shutdown keeps the time of an earlier trouble": {
			tell(watching(), nodeA(1500, notReady(1500)), nodeA(2000, shuttingDown(1500)), back()), "boot b: graceful, complete, down at 2000, back at 3010",
		},
		"one is called off unseen, and another begins": {
			tell(watching(), nodeA(1000, shuttingDown(1000)), said(notes.Stopped, 1030), nodeA(2010, shuttingDown(2000)), said(notes.Listed, 2010), back()),
			"boot b: graceful, no-agent, down at 2000, back at 3010",
		},
		"it begins between two agents": {
			tell(watching(), said(notes.Stopped, 1500), nodeA(2010, shuttingDown(2000)), said(notes.Listed, 2010), back()),
			"boot b: graceful, no-agent, down at 2000, back at 3010",
		},
		"notes are lost":     {tell(watching(), said(notes.Lost, 1500), back()), "boot b: unknown, dropped, down at 120, back at 3010"},
		"it is not back yet": {tell(watching(), shutdown, nodeB(3020, notReady(2000)), said(notes.Listed, 3020)), "boot b: graceful, complete, down at 2000, back at 3000"},
		"Ready has the time of a blip": {
			tell(nodeB(9000, func(n *nodewatch.NodeState) { n.Since = 8000 }), seen(9000, "web", cameAt(3015)), said(notes.Listed, 9000)),
			"boot b: unknown, no-journal, down at 0, back at 3015",
		},
		"a container that could not start is no sign of service": {
			tell(watching(seen(200, "web", waits)), shutdown, agentStops, back(seen(3020, "web", exits(2040, 128), app(func(c *nodewatch.Container) { c.Now.Start = 0 })))),
			"boot b: graceful, complete, down at 2000, back at 3010",
		},
		"a clean exit just before a watched crash is no shutdown": {
			tell(watching(seen(200, "web")), seen(2000, "web", exits(2000, 0)), said(notes.Alive, 2000), back()), "boot b: crash, complete, down at 2000, back at 3010",
		},
		"with no notes, an old Job's mark says nothing of this reboot": {
			tell(lateBoot, seen(20_020, "job", ofAJob, exits(2000, 0), marked(2000)), said(notes.Listed, 20_020)), "boot b: unknown, no-journal, down at 0, back at 20010",
		},
		"and a leftover's does, however long the node was off": {
			tell(lateBoot, seen(20_020, "web", exits(2000, 0), marked(2000)), said(notes.Listed, 20_020)), "boot b: graceful, no-journal, down at 0, back at 20010",
		},
		"off the node, a mark dates the boot": {
			tell(nodeB(3020, func(n *nodewatch.NodeState) { n.BootedAt = 0 }), seen(3020, "web", exits(2000, 0), marked(2000)), said(notes.Listed, 3020)),
			"boot b: graceful, no-journal, down at 0, back at 3010",
		},
	})
}

func TestCornersOfWhichPodsARebootEnded(t *testing.T) {
	shutdown, agentStops := nodeA(2000, shuttingDown(2000)), said(notes.Stopped, 2030)
	web, cordon := seen(200, "web"), nodeA(1500, cordoned)
	drain := slices.Concat(cordon, seen(1510, "web", deleted(1510, 30)), seen(1515, "web", deleted(1510, 30), exits(1515, 0), isOver))
	retriedList := story{{Kind: notes.Listed, At: 3020, Retried: true}}
	flood := seen(2500, "web", exits(1000, 1), isOver)
	flood[0].Passing = true
	floodAtABoot := seen(3020, "web", cameAt(150), exits(1600, 1), isOver)
	floodAtABoot[0].Passing = true
	expectOfEach(t, map[string]corner{
		"each has one end":      {tell(watching(web), shutdown, seen(2001, "web", exits(2001, 0), marked(2001)), back()), "end web: clean, node-down, after 1 s"},
		"it still waits to run": {tell(watching(seen(200, "web", waits)), shutdown, back()), "end web:"},
		"its status has no time of admission": {
			tell(watching(seen(200, "web", func(p *nodewatch.State) { p.AdmittedAt = 0 })), said(notes.Alive, 2000), back()), "end web: lost, node-back",
		},
		"the boot before found it dead": {
			tell(watching(web), said(notes.Alive, 2000), nodeB(3020), seen(3020, "web", refused(3015, "UnexpectedAdmissionError")), retriedList,
				node("c", 4000, 4020, nil), said(notes.Listed, 4020)),
			"end web: lost, node-back",
		},
		"it was deleted and had exited, and went only in the shutdown": {
			tell(watching(web), seen(1510, "web", deleted(1500, 30), exits(1510, 0)), shutdown, gone(2005, "web"), back()), "end web: clean, node-up",
		},
		"it was evicted by its kubelet, and that was posted late": {
			tell(watching(web), shutdown, seen(2005, "web", exits(1500, 1), isOver), back()), "end web: failed, node-up",
		},
		"it was refused while the node was still in service": {
			tell(watching(), said(notes.Stopped, 1400), back(seen(3020, "web", cameAt(1500), refused(1500, "OutOfcpu")), seen(3020, "api", cameAt(1600)))),
			"end web: never-started, node-up",
		},
		"the node is uncordoned during its shutdown": {
			tell(watching(web), drain, nodeA(2000, cordoned, shuttingDown(2000)), nodeA(2005, shuttingDown(2000)), back()), "end web: clean, node-up, drained, after 5 s",
		},
		"or after a watched crash": {tell(watching(web), drain, said(notes.Alive, 2000), back()), "end web: clean, node-up, drained, after 5 s"},
		"it is drained by force": {
			tell(watching(web), cordon, seen(1510, "web", deleted(1510, 0)), seen(1511, "web", deleted(1510, 0), exits(1511, 0), isOver)), "end web: clean, node-up, drained",
		},
		"it was evicted before the cordon was seen, and the shutdown overwrote that mark": {
			tell(watching(web), said(notes.Stopped, 1400), nodeA(1600, cordoned), seen(1600, "web", deleted(1510, 600), evicted), said(notes.Listed, 1600),
				nodeA(2000, cordoned, shuttingDown(2000)), seen(2010, "web", deleted(1510, 600), exits(2010, 0), marked(2010)), agentStops, back()),
			"end web: clean, node-down, drained, after 500 s",
		},
		"a Job's was lost in a boot that nobody saw": {
			tell(node("b", 20_000, 20_020, nil), seen(20_020, "job", ofAJob, exits(2000, 255), isOver), said(notes.Listed, 20_020)), "end job: lost, node-back, earlier",
		},
		"a leftover of a reboot whose notes have been thinned": {
			tell(nodeB(4000), seen(4000, "web", cameAt(3100), exits(3200, 0), marked(3200)), said(notes.Settled, 4000), said(notes.Listed, 4000)),
			"end web: clean, node-back, earlier, settled",
		},
		"a pod of a flood has its record from the last agent": {
			tell(watching(), said(notes.Stopped, 1500), flood, said(notes.Listed, 2500)), "end web: failed, node-up, settled",
		},
		"unless it ended after that one's last look": {
			tell(watching(), said(notes.Stopped, 1500), back(floodAtABoot, seen(3020, "api", cameAt(1700)))), "end web: failed, node-up",
		},
	})
}

func TestCornersOfAnOutcome(t *testing.T) {
	shutdown, agentStops := nodeA(2000, shuttingDown(2000)), said(notes.Stopped, 2030)
	web, agent := seen(200, "web"), seen(200, "agent", theAgent)
	noTimes := func(shape podShape) []story {
		return tell(watching(seen(200, "web", shape)), shutdown, gone(2005, "web"), back())
	}
	madeUpEnd := app(func(c *nodewatch.Container) {
		c.Last, c.Now = c.Now, &nodewatch.Run{Ended: true, Code: 137, Reason: nodewatch.StatusUnknown}
	})
	ofAnEarlierBoot := []podShape{cameAt(50), exits(60, 0)}
	expectOfEach(t, map[string]corner{
		"its last run was in an earlier boot": {tell(watching(seen(120, "web", ofAnEarlierBoot...)), shutdown, back()), "end web: unknown, node-back"},
		"it had exited 0, and was yet to restart": {
			tell(watching(web), seen(1990, "web", exits(1990, 0)), shutdown, back()), "end web: clean, node-back, after 0 s",
		},
		"the same with nobody watching, so it may have run again": {
			tell(watching(web), seen(1000, "web", exits(1000, 0)), said(notes.Stopped, 1400), back()), "end web: unknown, node-back",
		},
		"a made-up end hides whether it ran again, and a later status hides that": {
			tell(watching(web), said(notes.Stopped, 1400), back(seen(3020, "web", exits(2000, 0), func(p *nodewatch.State) { p.ReadySince = 3015 }, madeUpEnd)),
				seen(3025, "web", exits(2000, 0), startsAgain(3025))),
			"end web: unknown, node-back",
		},
		"a Job's failed a second before the shutdown": {
			tell(watching(seen(200, "job", ofAJob)), seen(1999, "job", ofAJob, exits(1999, 1)), shutdown, back()), "end job: already-failing, node-back",
		},
		"it was failing, and the shutdown is under way": {
			tell(watching(web), seen(1500, "web", exits(1500, 1)), shutdown, seen(2001, "web", exits(1500, 1), marked(2001))), "end web: already-failing, node-down",
		},
		"it outlasts the shutdown": {
			tell(watching(web, agent), seen(1900, "web", deleted(1900, 600)), shutdown, agentStops, back(gone(3020, "web"))), "end web: killed, node-down, limit node",
		},
		"an agent that stops in a drain has seen nothing outlasted": {
			tell(watching(web, agent), nodeA(1500, cordoned), seen(1510, "web", deleted(1510, 600)), said(notes.Stopped, 1600)), "end web:",
		},
		"one container is killed, and the other's end is not posted": {
			tell(watching(web), shutdown, seen(2020, "web", exits(2020, 137), beside(nodewatch.Container{Name: "b", Now: &nodewatch.Run{Start: 200}})), back()),
			"end web: killed, node-back",
		},
		"its stop is timed from the shutdown, and not from another pod's exit": {
			tell(nodeA(120, cordoned), web, said(notes.Listed, 200), seen(1999, "api", exits(1999, 0)), nodeA(2000, cordoned, shuttingDown(2000)),
				seen(2005, "web", exits(2005, 0), marked(2005)), back()),
			"end web: clean, node-down, after 5 s",
		},
		"a child ran out of memory, and then it was deleted": {
			tell(watching(web), seen(1510, "web", deleted(1500, 30), exits(1510, 143), app(func(c *nodewatch.Container) { c.Now.Reason = "OOMKilled" }), isOver)),
			"end web: clean, node-up",
		},
		"it has restarted, with no times to show": {noTimes(func(p *nodewatch.State) { waits(p); p.Containers[0].Restarts = 2 }), "end web: unknown, node-down"},
		"it runs, with no status":                 {noTimes(hasNoStatus), "end web: unknown, node-down"},
		"it runs, with no time of its start":      {noTimes(app(func(c *nodewatch.Container) { c.Now.Start = 0 })), "end web: unknown, node-down"},
		"it had waited for long, and a shutdown refused it": {
			tell(back(seen(3020, "web", refused(2000, "NodeShutdown"), func(p *nodewatch.State) { p.AdmittedAt = 200 }))), "end web: never-started, node-back",
		},
	})
}

func TestCornersOfASpan(t *testing.T) {
	web := seen(200, "web")
	unready := func(since int64) podShape { return func(p *nodewatch.State) { p.Ready, p.ReadySince = false, since } }
	withSidecar := func(start int64) podShape {
		return beside(nodewatch.Container{Name: "s", Role: nodewatch.Sidecar, Now: &nodewatch.Run{Start: start}})
	}
	noContainers := func(p *nodewatch.State) { p.Containers = nil }
	watchedReboot := slices.Concat(nodeA(2000, shuttingDown(2000)), said(notes.Stopped, 2030))
	expectOfEach(t, map[string]corner{
		"a sidecar's restart does not part it": {tell(watching(seen(200, "web", withSidecar(200))), seen(900, "web", withSidecar(900))), "ready web: 200 to 0"},
		"a container has no state":             {tell(watching(seen(200, "web", beside(nodewatch.Container{Name: "b"})))), "ready web: 200 to 0"},
		"a probe's failure is posted late":     {tell(watching(web), seen(910, "web", unready(900))), "ready web: 200 to 900"},
		"an exit is noticed late":              {tell(watching(web), seen(910, "web", exits(900, 1), unready(908))), "ready web: 200 to 900"},
		"a stale status has only its condition": {
			tell(watching(seen(200, "web", noContainers)), said(notes.Alive, 2000), back(seen(3020, "web", noContainers))), "ready web: 200 to 2000",
		},
		"it started before the clock was set":           {tell(watching(), said(notes.Stopped, 1400), back(seen(3020, "web", cameAt(1000))), seen(3500, "web", cameAt(1000), unready(3500))), "ready web: 3000 to 3500"},
		"a node's first boot is doubted from its start": {tell(watching()), "doubt node: 100 to 120"},
		"agents that overlap leave no doubt":            {tell(watching(), said(notes.Stopped, 900), said(notes.Listed, 900)), "doubt node: 100 to 120"},
		"it was deleted before the boot's first list":   {tell(watching(), watchedReboot, back(seen(3020, "web", cameAt(3012), deleted(3018, 30)))), "doubt web: 3000 to 3020"},
		"an earlier run's start is misdated":            {tell(watching(), watchedReboot, back(seen(3020, "web", cameAt(50), exits(3015, 1), startsAgain(3016)))), "doubt web: 3000 to 3020"},
		"a run ends before news of it comes": {
			tell(watching(), watchedReboot, back(seen(3020, "web", cameAt(3012), waits)), seen(3026, "web", cameAt(3012), exits(3025, 1))), "doubt web: 3000 to 3020",
		},
		"and not one that was seen Ready": {
			tell(watching(), watchedReboot, back(seen(3020, "web", cameAt(3012))), seen(3026, "web", cameAt(3012), exits(3025, 1))), "doubt web:",
		},
		"a Job's pod is never in doubt":        {tell(watching(), watchedReboot, back(seen(3020, "job", ofAJob, cameAt(3012), exits(3018, 0)))), "doubt job:"},
		"nor is a pod of a time with no notes": {tell(back(seen(3020, "web", exits(2000, 0), marked(2000)))), "doubt web:"},
	})
}

func TestPodOfWhichOnlyOneVersionIsKnown(t *testing.T) {
	for want, note := range map[string]story{
		"end web: clean, node-back": seen(3020, "web", exits(2000, 0), marked(2000)),
		"end web: lost, node-back":  seen(3020, "web", exits(3001, 255), isOver),
		"end web: failed, node-up":  seen(3020, "web", exits(2000, 1), isOver),
	} {
		if got := describe(new(Alone(note[0]))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestExitThatChangesNoOutcomeStillRevisesTheRecord(t *testing.T) {
	verdictWith := func(second nodewatch.Run) Verdict {
		return Alone(seen(3020, "web", exits(2000, 1), beside(nodewatch.Container{Name: "b", Now: &second}), func(p *nodewatch.State) { p.Phase = corev1.PodFailed })[0]).Verdict
	}
	if verdictWith(nodewatch.Run{Start: 200}) == verdictWith(nodewatch.Run{Start: 200, End: 2000, Ended: true}) {
		t.Error("the verdict is the same")
	}
}
