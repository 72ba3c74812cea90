package nodewatch

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/record"
)

// NodeStore is the side of the view that the watch on the Node fills.
type NodeStore struct{ view *View }

// NodeStore returns it.
func (v *View) NodeStore() NodeStore { return NodeStore{v} }

// Replace takes a fresh list.
func (s NodeStore) Replace(nodes []*corev1.Node) {
	for _, in := range nodes {
		if in.Name == s.view.options.Node {
			s.view.putNode(in)
			return
		}
	}
	s.view.removeNode()
}

// Put takes a new version of the Node.
func (s NodeStore) Put(in *corev1.Node) {
	if in.Name == s.view.options.Node {
		s.view.putNode(in)
	}
}

// Remove takes the Node's deletion.
func (s NodeStore) Remove(in *corev1.Node) {
	if in.Name == s.view.options.Node {
		s.view.removeNode()
	}
}

// SetCurrent says whether the watch is open.
func (s NodeStore) SetCurrent(current bool) {
	v := s.view
	v.mu.Lock()
	defer v.mu.Unlock()
	wasCurrent := v.current()
	v.nodeCurrent = current
	v.noteConnection(wasCurrent)
}

func (v *View) putNode(in *corev1.Node) {
	v.mu.Lock()
	defer v.mu.Unlock()
	was := v.node
	node := record.NewNode(in)
	node.Boot = v.bootOf(in)
	moment := v.moment(node.Boot)
	node.NoteSkew(moment.Skew)
	node.Shutdown = v.shutdownOf(in, was, node.Boot, moment)
	node.Drain = drainOf(was, node, moment)
	node.ReadySince, node.SettleFrom = v.ready.weigh(was, node, moment.Now)
	v.setNode(node)
	if node.Boot != was.Boot {
		v.announceEveryPod()
	}
}

func (v *View) removeNode() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.setNode(&record.Node{Read: true, Boot: v.node.Boot})
}

func (v *View) setNode(node *record.Node) {
	was := v.node
	if *node == *was {
		return
	}
	v.node = node
	v.publish(Change{Kind: NodeChanged, WasNode: was})
}

// bootOf returns the present boot, unless the Node says that another has begun.
func (v *View) bootOf(in *corev1.Node) *record.Boot {
	id := in.Status.NodeInfo.BootID
	present := v.node.Boot
	if present != nil && (id == present.ID || id == "") {
		return present
	}

	boot := &record.Boot{
		Node:           in.Name,
		ID:             id,
		Talos:          record.IsTalos(in),
		RuntimeForgets: strings.HasPrefix(in.Status.NodeInfo.ContainerRuntimeVersion, "cri-o:"),
	}
	if present == nil {
		boot.Earlier = v.options.Earlier
	}
	uptime, onTheNode := v.options.Uptime(id)
	switch {
	case onTheNode:
		boot.At = v.options.Now().Add(-uptime).UTC().Truncate(time.Second)
		boot.AtByNode = v.options.Wall().Add(-uptime)
		boot.First = in.CreationTimestamp.After(boot.At)
	case boot.FollowsAnAgent():
		boot.AtByNode = boot.Earlier.TS.Add(time.Second)
	}
	return boot
}

func (v *View) shutdownOf(in *corev1.Node, was *record.Node, boot *record.Boot, m Moment) record.Shutdown {
	notReady, found := notReadyCondition(in)
	if !found {
		return record.Shutdown{}
	}
	if was.Shutdown.UnderWay && was.Boot == boot {
		return was.Shutdown // Whatever the node controller makes of the kubelet's silence.
	}
	if !strings.Contains(notReady.Message, "node is shutting down") {
		return record.Shutdown{}
	}

	began := notReady.LastTransitionTime.Time
	if was.Exists && !was.Ready {
		// It was not Ready already, so the condition's time is that of the earlier trouble.
		began = m.Now.Add(-m.Skew).Truncate(time.Second)
	}
	return record.Shutdown{UnderWay: true, At: m.ServerTime(began, was.Exists), AtByNode: began, StartUnseen: v.wasJustCutOff(m.Now)}
}

func drainOf(was, node *record.Node, m Moment) record.Drain {
	seenBefore := was.Exists && was.Boot == node.Boot
	switch {
	case seenBefore && was.Shutdown.UnderWay && node.Shutdown.UnderWay:
		return was.Drain
	case !node.Cordoned:
		return record.Drain{}
	case !seenBefore && node.Boot.Resumed() && !node.Boot.Earlier.Cordoned:
		return record.Drain{UnderWay: true, At: node.Boot.Earlier.LastLooked()}
	case !seenBefore:
		return record.Drain{UnderWay: true}
	case was.Drain.UnderWay:
		return was.Drain
	}
	return record.Drain{UnderWay: true, At: m.Now}
}

func notReadyCondition(in *corev1.Node) (_ corev1.NodeCondition, found bool) {
	for _, c := range in.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue {
			return c, true
		}
	}
	return corev1.NodeCondition{}, false
}
