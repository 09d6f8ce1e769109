// Package clients tests that real client libraries work through a gateway with
// their default options, in both modes and over TLS.
//
// The Go libraries run with the other tests. The programs in python/ and node/
// need packages installed, so they run only under the build tag clients, which
// `make test-clients` sets. Each is given REDIS_URL, TENANT_MODE and
// SPLIT_TRANSACTIONS, and prints a line for every check that it passed.
package clients
