// Package script keeps each tenant's own Lua scripts, valid on every node and gateway.
//
// A node never runs a script as the tenant wrote it. SCRIPT KILL comes too late for a script that has written or is
// inside one long call, so each script is rewritten to stop itself at the tenant's limits on time and memory. A script
// that keeps within the limits has the results, errors and line numbers that it has on Valkey.
//
// # From source to a run
//
//  1. Package lua parses the source. The gateway has its own parser because the rewrite needs each token's byte offset.
//  2. rewrite.go puts a checkpoint in every loop and function. A checkpoint subtracts an estimate of the code's time
//     from a counter, the fuel, and checks the limits when that runs out. calls.go and library.go put a check before
//     each library call that can take long or allocate much.
//  3. wrap.go appends the parts of the runtime, in the folder runtime, that the script can reach (runtime.go,
//     commands.go).
//  4. The Store (store.go) has a node compile the result, keeps the source in the tenant's ledger, and caches the
//     Script. While the ledger is away, EVALSHA of a script that this gateway has not seen gives NOSCRIPT, and EVAL
//     still works. A transaction works on a Draft of the store (draft.go).
//  5. Script.Invoke (script.go) adds one argument with the run's limits (limits.go), and with the keys and databases
//     that it may use (reach.go).
//
// # The runtime
//
// Besides enforcing the limits, the runtime prefixes the channel of a PUBLISH, adds up what the run stores, and marks
// every error. A script can write and then return MOVED or NOSCRIPT, so the router passes a marked error on and never
// acts on it.
//
// On a sharded tenant the runtime also keeps a run to one hash tag, because a node accepts any key of its slots,
// whichever cluster the key belongs on. A tenant in mode single gets a runtime without that check, so a run that is
// held at a migration's switch is encoded again for the new placement.
//
// # What the limits do not cover
//
// The runtime catches mistakes. It is not the security boundary; the backend user's ACL is. Its clock is the CPU time
// of the node's whole process, and it estimates the size of a reply of many elements from a sample. An author who sets
// out to can still stall a node:
//
//   - by reaching the string library through a string without a method call;
//   - by switching the checks off through KEYS or ARGV, which carry them for a function that has no upvalue to spare;
//   - with data that is built to defeat an estimate, or a command whose result is far larger than its prediction;
//   - by making up a RESTORE payload and putting it into ARGV.
//
// The node's busy-reply-threshold counts real time, but Lua can read only CPU time. So on a node that is short of CPU,
// even an ordinary endless script can pass that threshold before it stops itself.
//
// Once a script passes the node's busy-reply-threshold, the gateway has it killed (backend/runaway.go). bans.go
// then refuses it on all gateways, as it does a script that keeps being stopped at its limits.
package script
