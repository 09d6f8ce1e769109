// Package protocol holds end-to-end tests of what a client sees of a tenant:
// real gateways in front of real Valkey, in both protocols and both modes.
//
// The tests share one stack. One that moves slots, pauses a node, cuts
// connections or measures a gateway does not call t.Parallel, so it runs alone.
package protocol
