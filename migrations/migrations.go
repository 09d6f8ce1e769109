// Package migrations holds the registry's schema, as goose migrations.
package migrations

import "embed"

// Files are the migrations, numbered in the order in which they apply.
//
//go:embed *.sql
var Files embed.FS
