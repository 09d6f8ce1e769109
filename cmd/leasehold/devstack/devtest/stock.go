package devtest

import (
	"context"
	"net"
	"path/filepath"
	"strconv"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

// Stock is a Redis or a Valkey that Leasehold has no part in.
type Stock struct {
	*devstack.Process
	Addr string
	// Dir is where it saves dump.rdb.
	Dir string
}

// StockServer starts a tool's server on loopback with its own defaults, but for
// options. It may still be loading its file when this returns.
func StockServer(t testing.TB, tool tools.Tool, program string, options ...string) Stock {
	t.Helper()
	folder, err := tool.Find(t.Context())
	Check(t, err)
	host := Host(t)
	port, err := host.ReservePorts(1)
	Check(t, err)
	server := Stock{Addr: devstack.Addr(port), Dir: host.Dir()}
	server.Process, err = host.Run(t.Context(), devstack.Program{
		Name: program,
		Args: append([]string{filepath.Join(folder, program), "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "", "--dir", server.Dir}, options...),
		Ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", server.Addr)
			if err != nil {
				return err
			}
			return conn.Close()
		},
	})
	Check(t, err)
	return server
}
