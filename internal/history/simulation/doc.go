// Package simulation is a test. It plays random lives of a node, keeps the truth, and holds the history against that.
//
// The kubelet, the controllers and the disk are models, after what real ones were seen to do. The view, the note-taker,
// the judge, the grouping and the downtime are the real ones. There is no cluster, and nothing sleeps.
package simulation
