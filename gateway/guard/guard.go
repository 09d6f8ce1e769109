// Package guard holds two figures that scripts and the memory quota still use.
package guard

// MaxRepeats bounds a negative count of random members.
const MaxRepeats = 100_000

// ReadOps returns the operations that going through values of a size costs.
func ReadOps(bytes int64) int { return int(bytes / 512) }
