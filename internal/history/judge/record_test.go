package judge

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodesweep/nodesweep/internal/history/notes"
	"github.com/nodesweep/nodesweep/internal/history/record"
	"github.com/nodesweep/nodesweep/internal/nodewatch"
)

func TestRecordOfEachKindOfEnd(t *testing.T) {
	crashOf := func(before, after story) []story { return tell(watching(before), said(notes.Alive, 2000), back(after)) }
	web := seen(200, "web")
	says := func(text string) podShape { return app(func(c *nodewatch.Container) { c.Now.Message = text }) }
	madeUp := app(func(c *nodewatch.Container) { c.Now = &nodewatch.Run{Ended: true, Reason: nodewatch.StatusUnknown} })
	restarted := app(func(c *nodewatch.Container) { c.Restarts = 4 })
	talkative := []podShape{exits(900, 0), isOver}
	for range 20 {
		talkative = append(talkative, func(p *nodewatch.State) {
			run := &nodewatch.Run{Start: 200, End: 900, Ended: true, Message: strings.Repeat("x", 1000)}
			p.Containers = append(p.Containers, nodewatch.Container{Name: strings.Repeat("c", len(p.Containers)), Now: run})
		})
	}
	talkative = append(talkative, beside(nodewatch.Container{Name: "last", Now: &nodewatch.Run{Start: 200, End: 900, Ended: true, Code: 1, Message: "the culprit's words"}}))

	for want, told := range map[string][]story{
		`"cause":"unmarked"`:                  crashOf(web, seen(3020, "web", exits(3001, 255), isOver)),
		`"reason":"Unknown","restarts":0}`:    crashOf(web, seen(3020, "web", exits(3001, 255), says("a lost pod's text is left out"), isOver)),
		`"reason":"Unknown","restarts":4`:     crashOf(seen(200, "web", waits), seen(3020, "web", restarted, exits(3001, 255), startsAgain(3015))),
		`"reason":"ContainerStatusUnknown"`:   crashOf(web, seen(3020, "web", madeUp, isOver)),
		`"finishedAt":"",`:                    crashOf(web, nil),
		`"finishedAt":"1970-01-01T00:15:00Z"`: tell(watching(seen(900, "web", refused(900, "OutOfcpu")))),
		`"reason":"ContainerCreating"`:        tell(watching(seen(900, "web", waits, isOver))),
		`"reason":"","restarts":4}`:           tell(watching(seen(900, "web", hasNoStatus, restarted, isOver))),
		`"message":"the culprit's words"`:     tell(watching(seen(900, "web", talkative...))),
	} {
		got := string(record.Encode(Judge(slices.Concat(told...)).Ends[0].Record()))
		if !strings.Contains(got, want) || strings.Contains(got, "left out") {
			t.Errorf("no %s in %.900s", want, got)
		}
	}
}

func TestPodThatRestartsInPlaceGetsNoLogOfAnotherRun(t *testing.T) {
	h := Judge(slices.Concat(watching(seen(200, "web", hasNoStatus)), said(notes.Alive, 2000), back()))
	if run := h.Ends[0].Record().Containers[0].LogOfRun; run == nil || *run != -1 {
		t.Error(run)
	}
}
