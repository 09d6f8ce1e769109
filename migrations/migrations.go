// Package migrations holds the registry's schema, as goose migrations. One that has
// been released never changes. A new one must leave the last release's tenantds
// working, since they run beside the first that applies it.
package migrations

import "embed"

// Files are the migrations, numbered in the order in which they apply.
//
//go:embed *.sql
var Files embed.FS

// Latest returns the version of the schema, which is the number of the last file.
func Latest() int {
	files, _ := Files.ReadDir(".") // they are in the binary
	return len(files)
}
