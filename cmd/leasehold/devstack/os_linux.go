package devstack

import (
	"os"
	"syscall"
)

// bindsOverPlaceholder says that a server can listen on a port to which
// another socket is bound, so long as that one is not listening.
const bindsOverPlaceholder = true

func signalWhenOrphaned(attr *syscall.SysProcAttr, signal syscall.Signal) {
	attr.Pdeathsig = signal
}

// inheritedPath returns a path to folder for a child that has it as its first
// extra file. The path works even if the child may not enter folder's parents.
func inheritedPath(*os.File) string { return "/proc/self/fd/3" }
