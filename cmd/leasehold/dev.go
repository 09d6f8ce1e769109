package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"example.com/leasehold/cmd/leasehold/devstack"
)

type devCommand struct {
	Dir      string `default:".leasehold" placeholder:"DIR" help:"Folder for the registry, the logs and dev.json (default: ${default})."`
	PortBase int    `placeholder:"N" help:"Use only ports N to N+199, in place of 8080, 6380 and the other customary ones."`
	Gateways int    `default:"1" placeholder:"N" help:"Number of gateways, from 1 to 20 (default: ${default})."`
	Replicas int    `default:"0" placeholder:"N" help:"Replicas for each primary of alpha and beta, from 0 to 5 (default: ${default})."`
}

func (c *devCommand) Run(ctx context.Context) error {
	binary, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program, to start the servers: %w", err)
	}
	// The children do not hear the terminal close. Under nohup, nor do we.
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	return devstack.RunDev(ctx, devstack.DevOptions{
		Binary: binary, Dir: c.Dir, PortBase: c.PortBase, Gateways: c.Gateways, Replicas: c.Replicas,
	}, os.Stdout, slog.New(slog.NewTextHandler(os.Stderr, nil)))
}
