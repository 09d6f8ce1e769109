package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// startup times `leasehold dev` from a new folder until it has written dev.json, which it does once
// every server is ready.
func startup(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	base, err := host.ReservePorts(devstack.PortSpan)
	if err != nil {
		return nil, err
	}
	var seconds []float64
	for round := range s.Rounds {
		name := fmt.Sprintf("dev-%d", round+1)
		dir := filepath.Join(host.Dir(), name)
		began := time.Now()
		dev, err := host.Run(ctx, devstack.Program{
			Name: name,
			Args: []string{s.Binary, "dev", "--dir", dir, "--port-base", strconv.Itoa(base)},
			Ready: func(context.Context) error {
				_, err := os.Stat(filepath.Join(dir, devstack.ManifestFile))
				return err
			},
		})
		if err != nil {
			return nil, err
		}
		seconds = append(seconds, time.Since(began).Seconds())
		fmt.Printf("round %d ready in %.2f s\n", round+1, seconds[round])
		if err := dev.Stop(); err != nil {
			return nil, err
		}
	}
	return []verdict{{what: "time until `leasehold dev` is ready", value: median(seconds), limit: 10, unit: " s"}}, nil
}
