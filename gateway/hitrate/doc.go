// Package hitrate estimates the hit rate that a tenant would have with other amounts of memory. The result is its
// hit-rate curve, which the advice on quotas and the bids of package lending go by.
//
// All gateways sample the same keys: those whose hashes are under a threshold, as in SHARDS (Waldspurger and others,
// FAST 2015). A reference is one use of a sampled key.
//
//  1. Each gateway records the references that pass through it (Sampler.Record in hitrate.go).
//  2. In a background round, it asks the nodes for the size and expiry of those keys (lookup.go). A round runs
//     every shortestRound, or less often if many tenants are active (Pace).
//  3. It sends the references to the ledger, with hashes in place of names (exchange.go, reference.go).
//  4. One gateway takes all references from the ledger, merges them by time, and simulates an LRU cache of each
//     size on the curve, scaled down as the keys are (model.go, caches.go).
//  5. The curve is the tenant's true hit rate, plus the difference that each size makes in the sample. So a hot key
//     distorts nothing, whether it is in the sample or not.
//  6. The curve and the threshold go back to the other gateways through the ledger.
//
// The threshold falls to keep the sample within maxKeys, and a gateway's references within maxUses a round. It rises
// again when there is room. If the merging gateway dies, the ledger chooses another, which starts a new model.
package hitrate
