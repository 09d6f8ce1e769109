// Command leasehold is the gateway, tenantd, the local stack and the CLI.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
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
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(slog.New(slog.NewTextHandler(os.Stderr, nil))),
	)
	parsed.FatalIfErrorf(parsed.Run())
}
