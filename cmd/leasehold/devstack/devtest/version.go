package devtest

import (
	"regexp"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
)

var unpatchedVersion = regexp.MustCompile(`valkey_version:9\.(1\.[0-4]|2\.[01])\r`)

// Unpatched reports whether a node's Valkey has known memory-safety faults, as the
// one from `make tools` does. A machine's own may be newer.
func Unpatched(t testing.TB, node *devstack.Node) bool {
	t.Helper()
	info, err := node.Do(t.Context(), "INFO", "server").ToString()
	Check(t, err)
	return unpatchedVersion.MatchString(info)
}
