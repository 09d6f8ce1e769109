package devtest

import (
	"os"
	"syscall"
)

const (
	memoryFolder = "/dev/shm"
	// memoryNeeded is far more than the tests use, and more than a container gets by default.
	memoryNeeded = 2 << 30
)

// newFolder makes a folder for servers' files. It is in memory where the machine has room and
// TMPDIR names no other place, since the servers create many files and sync them at every change.
func newFolder() (string, error) {
	const pattern = "leasehold-test-"
	var space syscall.Statfs_t
	if os.Getenv("TMPDIR") == "" && syscall.Statfs(memoryFolder, &space) == nil && space.Bavail*uint64(space.Bsize) >= memoryNeeded {
		if dir, err := os.MkdirTemp(memoryFolder, pattern); err == nil {
			return dir, nil
		}
	}
	return os.MkdirTemp("", pattern)
}
