// Package clients tests that real client libraries work through a gateway with
// their default options, in both modes and over TLS.
//
// The Go libraries run with the other tests. The programs in python/, node/, php/
// and ruby/ need packages installed, so they run only under the build tag clients,
// which `make test-clients` sets. Each is given REDIS_URL, TENANT_MODE,
// TENANT_EVICTION and SPLIT_TRANSACTIONS, and prints a line for every check that it
// passed. The monitoring tools, and the cluster and Sentinel clients, have that tag too.
package clients
