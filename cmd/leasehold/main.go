// Command leasehold is the gateway, tenantd, the local stack and the CLI.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"strconv"
	"syscall"

	"github.com/alecthomas/kong"

	"example.com/leasehold/cmd/leasehold/cli"
)

type commands struct {
	Dev     devCommand     `cmd:"" group:"Servers" help:"Run the whole platform on this machine."`
	Gateway gatewayCommand `cmd:"" group:"Servers" help:"Serve tenants over RESP."`
	Tenantd tenantdCommand `cmd:"" group:"Servers" help:"Keep the registry and serve the REST API."`

	cli.Commands
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parsed := kong.Parse(&commands{},
		kong.Name("leasehold"),
		kong.Description("A private Valkey for every team, on a few shared clusters."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.KindMapper(reflect.Int, kong.MapperFunc(decodeDecimal)),
		kong.KindMapper(reflect.Int64, kong.MapperFunc(decodeDecimal)),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(slog.New(slog.NewTextHandler(os.Stderr, nil))),
	)
	parsed.FatalIfErrorf(parsed.Run())
}

// decodeDecimal replaces kong's reader of integers, for which 010 is eight.
func decodeDecimal(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("number", &text); err != nil {
		return err
	}
	n, err := strconv.ParseInt(text, 10, target.Type().Bits())
	if err != nil {
		return fmt.Errorf("%q is not a whole number that fits in %d bits", text, target.Type().Bits())
	}
	target.SetInt(n)
	return nil
}
