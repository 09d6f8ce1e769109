// Package differential holds the tests that send the same requests to a gateway
// and to a plain Valkey, and expect the same replies.
//
// The random tests are seeded. For another or a longer run:
//
//	go test ./cmd/leasehold/e2e/differential -rapid.seed=2 -rapid.checks=1000
package differential
