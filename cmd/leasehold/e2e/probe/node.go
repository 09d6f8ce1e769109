package probe

import (
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

// InfoNumber returns a number from an answer to INFO.
func InfoNumber(t testing.TB, info, name string) (n int64) {
	t.Helper()
	_, digits, _ := strings.Cut(info, name+":")
	_, err := fmt.Sscanf(digits, "%d", &n)
	devtest.Check(t, err)
	return n
}

// AwaitReplication waits until replicas have all that a primary has now.
func AwaitReplication(t testing.TB, primary *devstack.Node, replicas ...*devstack.Node) {
	t.Helper()
	offset := func(node *devstack.Node) int64 {
		info, err := node.Do(t.Context(), "INFO", "replication").ToString()
		devtest.Check(t, err)
		return InfoNumber(t, info, "master_repl_offset")
	}
	want := offset(primary)
	for _, replica := range replicas {
		devtest.Eventually(t, func() error {
			if got := offset(replica); got < want {
				return fmt.Errorf("%s is at %d of %d", replica.Name(), got, want)
			}
			return nil
		})
	}
}
