// Command leasehold is the gateway, tenantd, the local stack and the CLI.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"syscall"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"example.com/leasehold/cmd/leasehold/cli"
	"example.com/leasehold/internal/units"
)

//go:generate go test . -run TestTheReferencePagesAreCurrent -update

type commands struct {
	Dev     devCommand     `cmd:"" group:"Servers" help:"Run the whole platform on this machine."`
	Gateway gatewayCommand `cmd:"" group:"Servers" help:"Serve tenants over RESP."`
	Tenantd tenantdCommand `cmd:"" group:"Servers" help:"Keep the registry and serve the REST API and the console."`

	cli.Commands

	Version versionCommand `cmd:"" group:"Yourself" help:"Print this binary's version, and those of the formats that it writes."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parser := newParser(ctx)
	cli.Complete(ctx, parser)
	// kong would replace such bytes without a word.
	if i := slices.IndexFunc(os.Args[1:], func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		parser.Fatalf(`argument %d is not UTF-8; give such a key with --quoted, as in '"a\xff"'`, i+1)
	}
	parsed, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(cli.Tame(err))
	parser.FatalIfErrorf(cli.Tame(parsed.Run()))
}

func newParser(ctx context.Context) *kong.Kong {
	return kong.Must(&commands{},
		kong.Name("leasehold"),
		kong.Description("A private Valkey for every team, on a few shared clusters."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.KindMapper(reflect.Int, kong.MapperFunc(decodeDecimal)),
		kong.KindMapper(reflect.Int64, kong.MapperFunc(decodeDecimal)),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
}

// decodeDecimal replaces kong's reader of integers, for which 010 is eight.
func decodeDecimal(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("number", &text); err != nil {
		return err
	}
	n, err := units.ParseCount(text)
	if err != nil || target.OverflowInt(n) {
		return fmt.Errorf("%q is not a whole number that fits in %d bits", text, target.Type().Bits())
	}
	target.SetInt(n)
	return nil
}
