//go:build !linux

package direct

import "syscall"

// Other systems take calls only through their C library.
var read, write = syscall.Read, syscall.Write
