// Package topology is vipsmith's model of a fleet. It validates layers, merges
// them while remembering where each value came from, and resolves the result
// into a complete, cross-checked [Topology].
//
// The package is pure: it does no I/O and reads no clock.
package topology
