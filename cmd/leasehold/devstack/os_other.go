//go:build !linux

package devstack

import (
	"os"
	"syscall"
)

// Only Linux has these three facilities: see os_linux.go.

const bindsOverPlaceholder = false

func signalWhenOrphaned(*syscall.SysProcAttr, syscall.Signal) {}

func inheritedPath(folder *os.File) string { return folder.Name() }
