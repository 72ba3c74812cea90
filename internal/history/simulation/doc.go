// Package simulation is a test. It plays random lives of a cluster of three nodes, keeps the truth, and holds
// what the history command says against that: its JSON and its exit status, under each filter and after a round trip.
//
// The kubelets, the controllers and the writing of the disk are models, after what real ones were seen to do. The view, the
// note-taker, the judge, the journal's dump and all of the command are the real ones. There is no API server, and nothing sleeps.
package simulation
