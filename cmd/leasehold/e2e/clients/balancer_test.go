package clients

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// balance starts a load balancer that gives each new connection to the next gateway. It makes
// that the default pool's address, and returns it. The test fails unless it uses every gateway.
func balance(t *testing.T, stack *devstack.Stack) string {
	t.Helper()
	listener := must(t, of(net.Listen("tcp", "127.0.0.1:0")))
	// The test's own context would end before the cleanups that close its clients.
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var accepted int
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			gateway := stack.Gateways[accepted%len(stack.Gateways)]
			accepted++
			running.Go(func() { forward(ctx, client, gateway.Addr) })
		}
	})
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		running.Wait()
		if !t.Failed() && accepted < len(stack.Gateways) {
			t.Errorf("the load balancer got %d connections, too few to reach every gateway", accepted)
		}
	})
	addr := listener.Addr().String()
	devtest.Must(stack.API.UpdatePool(t.Context(), snapshot.DefaultPool, api.PoolPatch{URL: new("redis://" + addr)}))(t)
	return addr
}

// forward copies bytes both ways, until either side hangs up or ctx ends.
func forward(ctx context.Context, client net.Conn, addr string) {
	gateway, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		_ = client.Close()
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var copying sync.WaitGroup
	for _, way := range [][2]net.Conn{{client, gateway}, {gateway, client}} {
		copying.Go(func() {
			_, _ = io.Copy(way[0], way[1])
			hangUp()
		})
	}
	<-ctx.Done()
	_, _ = client.Close(), gateway.Close()
	copying.Wait()
}
