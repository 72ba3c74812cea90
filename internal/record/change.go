package record

import "time"

// The messages of a node's changes.
const (
	NodeReady      = "node is ready"
	NodeNotReady   = "node is not ready"
	NodeCordoned   = "node is cordoned"
	NodeUncordoned = "node is uncordoned"
	// NodeBooted follows the pods that an agent found ended by the boot.
	NodeBooted = "node booted"
	// NodeRanUnwatched says that something happened on the node between the last sign of life and this boot.
	NodeRanUnwatched = "node ran unwatched"
	// NodeAlive is the sign of life, which a journal overwrites.
	NodeAlive = "node is alive"
)

// Change is what a line says of its node. Its times are by the server's clock unless they say otherwise, and zero where they are not known.
type Change struct {
	// Since is when the node became Ready, or began to shut down.
	Since        time.Time `json:"since,omitzero"`
	ShuttingDown bool      `json:"shuttingDown,omitempty"`
	Cordoned     bool      `json:"cordoned,omitempty"`

	// Of NodeBooted.
	BootedAt  time.Time `json:"bootedAt,omitzero"`
	FirstBoot bool      `json:"firstBoot,omitempty"` // the Node was registered in it
	Talos     bool      `json:"talos,omitempty"`
	// LastAdmission is when the kubelet last took a pod before this boot, by the node's clock.
	LastAdmission time.Time `json:"lastAdmission,omitzero"`
	// These, Since and ShuttingDown are from the journal's last sign of life. Without one they are zero.
	PreviousBootID string    `json:"previousBootID,omitempty"`
	LastAlive      time.Time `json:"lastAlive,omitzero"`
	AgentStopped   bool      `json:"agentStopped,omitempty"` // it was told to, as no crash does
	// Watched says that an agent was there until the node went down, so that Expected is every pod that the reboot ended.
	Watched  bool `json:"watched,omitempty"`
	Expected []ID `json:"expected,omitempty"`

	// Of NodeAlive, with Since, ShuttingDown, Cordoned and AgentStopped. Expected is then the pods that the drain or shutdown has ended so far.
	Running []Running `json:"running,omitempty"`
	// AgentUID is that of the agent's own pod.
	AgentUID string `json:"agentUID,omitempty"`
	// CutOffAt is since when the agent has been unable to watch, or to write what it saw.
	CutOffAt time.Time `json:"cutOffAt,omitzero"`
	// Blind says that Running and Expected may lack pods.
	Blind bool `json:"blind,omitempty"`
	// LastShutdown is when the shutdown under way, or else that before this boot, began. It is by the node's clock.
	LastShutdown time.Time `json:"lastShutdown,omitzero"`
	// SkewSeconds is how far the server's clock was ahead of the node's.
	SkewSeconds int64 `json:"skewSeconds,omitempty"`
	// Brief marks a sign of life that has no pods, and only amends the last whole one.
	Brief bool `json:"brief,omitempty"`

	// Of PodWasReady and NotWatched.
	Span *Span `json:"span,omitempty"`

	// Blip marks a change of Ready that has nothing to do with a reboot.
	Blip bool `json:"-"`
}
