package main

import (
	"context"
	"fmt"
	"net"
)

func listen(ctx context.Context, flag, addr string) (*net.TCPListener, error) {
	// An empty address would mean any port, on every interface.
	_, _, err := net.SplitHostPort(addr)
	var listener net.Listener
	if err == nil {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", addr)
	}
	tcp, ok := listener.(*net.TCPListener)
	if !ok {
		return nil, fmt.Errorf("%w; give %s a free HOST:PORT of this machine", err, flag)
	}
	return tcp, nil
}
