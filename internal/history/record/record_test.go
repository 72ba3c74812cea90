package record

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

const logged = `{"level":"info","ts":"2026-01-03T09:01:30.000Z","msg":"swept pod","node":"n","namespace":"a","pod":"p","uid":"u","bootID":"b",` +
	`"seen":"node-back","workload":"ReplicaSet/web-1","phase":"Failed","cause":"shutdown","outcome":"never-started","statusReason":"NodeShutdown"}`

func TestParseTakesALineHoweverItWasSaved(t *testing.T) {
	_, fields, _ := strings.Cut(logged, `"swept pod",`)
	for _, text := range []string{
		logged, "[pod/nodesweep-x/nodesweep] 2026-01-03T09:01:30Z " + logged, "2026-01-03T09:01:30Z stderr F " + logged,
		"2026-01-03T09:01:30.000Z\tinfo\tswept pod\t{" + fields,
	} {
		l, err := Parse([]byte(text))
		pod, isPod := l.(*Pod)
		if !isPod || fmt.Sprint(pod.Outcome, " ", pod.Workload, " ", pod.Seen, pod.TS.Minute()) != "never-started ReplicaSet/web-1 node-back1" {
			t.Errorf("%s: got %+v, %v", text, l, err)
		}
	}
	for text, want := range map[string]error{
		"hello": ErrNotALine, `{"kind": "Pod"}`: ErrNotALine, logged[:100]: ErrDamaged, `{"containers": 3, "ts": 4, "v": 99}`: ErrNewer,
		strings.Replace(logged, `"outcome":"never-started",`, "", 1): ErrDamaged,
	} {
		if _, err := Parse([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
	}
}

// Whatever comes before a line, it costs only itself.
func FuzzScan(f *testing.F) {
	f.Add(logged)
	f.Add(`{"v":1,"ts":"2026-01-03T09:01:30Z","msg":"pod ended","node":"n","uid":"u","phase":"Failed","count":3,"folded":[1]}` + "\x00\x00")
	f.Fuzz(func(t *testing.T, before string) {
		var last Line
		err := ScanText(strings.NewReader(before+"\n"+logged), func(text []byte) { last, _ = Parse(text) })
		if pod, isPod := last.(*Pod); err != nil || !isPod || pod.Pod != "p" {
			t.Errorf("the last line is %+v, %v", last, err)
		}
	})
}

func TestNameThatIsAlsoAKeyDoesNotChangeWhatALineIs(t *testing.T) {
	for _, name := range []string{"phase", "span"} {
		header := Header{TS: time.Now(), Node: name}
		span := &Span{Header: header, Stretch: Stretch{Namespace: name}}
		span.Msg = PodWasReady
		change := &NodeChange{Header: header}
		change.Msg = NodeReady
		for _, written := range []Line{span, change} {
			if read, err := Parse(Encode(written)); err != nil || reflect.TypeOf(read) != reflect.TypeOf(written) {
				t.Errorf("%T of %q was read as %T: %v", written, name, read, err)
			}
		}
	}
}

func TestTimeFromADamagedNoteCanBeWritten(t *testing.T) {
	for _, seconds := range []int64{17e12, -17e12} {
		if text := Encode(&Reboot{DownAt: Time(seconds)}); len(text) == 0 {
			t.Errorf("a record with the time %d is empty", seconds)
		}
	}
}
