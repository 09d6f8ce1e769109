// Package quota holds a tenant to its rates and its number of connections across all gateways. No command waits
// for the ledger: a gateway admits commands from its own share of each rate, and renews that share in the background.
//
// # Rates
//
// The rates are operations, bytes, and the operations on each key that has a limit (keys.go).
//
//  1. A command takes its cost from a token bucket for each rate (Shares.Take, bucket.go). If the balance is used
//     up, Take says how long the command must wait.
//  2. Every renewEvery, the gateway tells the ledger its demand (renew.go). Gateways that need less than an even
//     part get what they need, and the others divide the rest (shares.lua in package ledger).
//  3. The buckets then fill at the new shares.
//
// While the ledger answers, the shares never add up to more than the quota. While it is away, each gateway keeps its
// last share, and has at least an even one.
//
// A gateway with only light traffic asks for no share, so a tenant loads the ledger in proportion to how much of its
// quotas it uses. In return, a tenant can get lightPart more than its quota.
//
// # Connections
//
// The same request tells the ledger how many connections the gateway holds, and asks for a few spare ones. A
// sign-in waits for the ledger only if the gateway has none spare (connections.go). While the ledger is away, each
// gateway admits up to an even part of the quota, among the gateways that it last knew of. Together they can then
// exceed the quota.
package quota
