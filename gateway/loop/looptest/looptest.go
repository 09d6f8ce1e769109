// Package looptest gives tests an event loop.
package looptest

import (
	"testing"

	"example.com/leasehold/gateway/loop"
)

// Set starts n loops, which stop after whatever the test starts later has been cleaned up.
func Set(t testing.TB, n int) *loop.Set {
	t.Helper()
	loops, err := loop.Start(n)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := loops.Close(); err != nil {
			t.Error(err)
		}
	})
	return loops
}

// Group returns a group on a loop of its own.
func Group(t testing.TB) *loop.Group {
	t.Helper()
	return Set(t, 1).NewGroup()
}
