// Command install gets Valkey and Postgres where they are missing, and prints
// where they are. It is what `make tools` runs.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"syscall"

	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

func main() {
	if os.Geteuid() == 0 {
		// Another user has to run the Postgres that root installs.
		syscall.Umask(0o022)
	}
	forTests := flag.Bool("tests", false, "also get what only the tests need")
	flag.Parse()
	code, needed := 0, []tools.Tool{tools.Valkey(), tools.Postgres()}
	if *forTests {
		needed = append(needed, tools.Redis(), tools.OldRedis(), tools.Promtool(), tools.Helm(), tools.Compose(), tools.PgBouncer())
	}
	for _, tool := range needed {
		folder, err := tool.Install(context.Background(), os.Stderr)
		if err != nil {
			fmt.Fprintf(os.Stderr, "%v\n\n", err)
			code = 1
			continue
		}
		fmt.Printf("%s is in %s\n", tool, folder)
	}
	os.Exit(code)
}
