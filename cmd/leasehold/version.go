package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/migrations"
)

// release is set by the linker, for a build that has no git history to take its version from.
var release string

// version is a tag such as v1.2.0, or Go's name for a commit that has none.
func version() string {
	var stamped string
	if info, ok := debug.ReadBuildInfo(); ok {
		stamped = info.Main.Version
	}
	return cmp.Or(release, stamped, "(devel)")
}

type versionCommand struct{}

func (versionCommand) Run(parsed *kong.Context) error {
	_, err := fmt.Fprintf(parsed.Stdout, "leasehold %s (%s, %s/%s)\nformats: schema %d, snapshot %d, ledger %d\n",
		version(), runtime.Version(), runtime.GOOS, runtime.GOARCH, migrations.Latest(), snapshot.Format, snapshot.LedgerFormat)
	return err
}
