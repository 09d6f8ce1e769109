package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	_ "net/http/pprof" // it adds its routes to http.DefaultServeMux, which only --pprof-listen serves
	"runtime"
	"time"
)

// profilingFlags are on both servers.
type profilingFlags struct {
	PprofListen string `env:"LEASEHOLD_PPROF_LISTEN" placeholder:"ADDR" help:"Serve Go's profiles here, under /debug/pprof/ and with no token. Off by default."`
}

// profile serves profiles until the process ends, if that was asked for.
func (f profilingFlags) profile(ctx context.Context) error {
	if f.PprofListen == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.PprofListen)
	if err != nil {
		return fmt.Errorf("--pprof-listen: %w", err)
	}
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(int(100 * time.Microsecond))
	go func() { _ = (&http.Server{ReadHeaderTimeout: 10 * time.Second}).Serve(listener) }()
	return nil
}
