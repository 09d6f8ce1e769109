// Package hotkey finds the keys that have a large part of a tenant's traffic on this gateway, in fixed memory, and
// can answer reads of them.
//
//  1. Sessions pass about samplesPerSecond of the tenant's commands to the Tracker, and every command of HeavyBytes
//     or more (tracker.go).
//  2. Two sketches count the samples, one by operations and one by bytes (sketch.go). Counts fade, so that about the
//     last two seconds matter.
//  3. Every tick, or less often if there are few samples, the Tracker ranks the keys. A key is hot if it has hotShare
//     of the traffic, and clearly more than the median key.
//  4. Package tenant acts on the ranking, as the tenant's policy says. It limits the busiest keys (package quota),
//     or has the Cache answer GET for the hot ones (cache.go).
//
// A client always reads its own writes from the Cache. Other clients' writes show when the node's invalidation
// arrives, and within maxAge in any case.
package hotkey
