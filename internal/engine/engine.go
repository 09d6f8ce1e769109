// Package engine holds what tenantd and the gateways both know about Valkey itself: how to connect to a node,
// and how to read its topology, its INFO and its notification settings. Its valkey-go clients are for
// management only. Gateways send tenants' commands, and use the ledger, through connections of their own.
package engine

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/snapshot"
)

// DialTimeout bounds connecting to a node and signing in.
const DialTimeout = 2 * time.Second

// Access is how to sign in to a cluster's nodes.
type Access struct {
	User     snapshot.User
	Database int
	// NoTouch keeps reads from resetting keys' idle times. It needs Valkey, or Redis 7.2.
	NoTouch bool
	// PingEvery is how often a client checks a connection that is idle. Zero means every second.
	PingEvery time.Duration
	// TLS returns the settings for a new connection. It is nil for plain TCP.
	TLS func() *tls.Config
	// Hostnames are the names by which the cluster was registered, if any. They decide
	// the nodes' addresses, and which certificates are theirs.
	Hostnames []string
}

// As returns the way to sign in to a database of the same nodes as another user.
func (a Access) As(user snapshot.User, database int) Access {
	a.User, a.Database = user, database
	return a
}

// Connect opens a connection to the node at addr, without signing in.
func (a Access) Connect(ctx context.Context, addr string) (net.Conn, error) {
	return a.ConnectThrough(ctx, addr, func(tcp *net.TCPConn) net.Conn { return tcp })
}

// ConnectThrough is Connect with a layer of the caller's between TCP and any TLS.
func (a Access) ConnectThrough(ctx context.Context, addr string, layer func(*net.TCPConn) net.Conn) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, DialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil || a.TLS == nil {
		return conn, err
	}
	config := a.tlsConfig(addr).Clone()
	config.ServerName, _, _ = net.SplitHostPort(addr) // It has been dialled, so it is well formed.
	tcp, _ := conn.(*net.TCPConn)
	secure := tls.Client(layer(tcp), config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close() // The handshake's error says more.
		return nil, err
	}
	return secure, nil
}

// Dial returns a client for the one node at addr. It follows no redirect and
// retries nothing, and connects again on the next command after a failure.
func (a Access) Dial(addr string) (valkey.Client, error) {
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress:   []string{addr},
		Username:      a.User.Name,
		Password:      a.User.Password,
		SelectDB:      a.Database,
		ClientNoTouch: a.NoTouch,
		Dialer:        net.Dialer{Timeout: DialTimeout, KeepAlive: a.PingEvery},
		DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return a.Connect(ctx, addr)
		},
		ForceSingleClient: true,
		DisableRetry:      true,
		DisableCache:      true,
		ClientSetInfo:     valkey.DisableClientSetInfo,
		// The defaults cost about a megabyte for each node.
		PipelineMultiplex:   -1,
		RingScaleEachConn:   6,
		ReadBufferEachConn:  16 << 10,
		WriteBufferEachConn: 16 << 10,
	})
	if err != nil {
		if client != nil {
			client.Close()
		}
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	return client, nil
}

// Commands returns the names of a node's commands, and of its subcommands as "parent|name".
func Commands(ctx context.Context, client valkey.Client) (map[string]bool, error) {
	names, err := client.Do(ctx, client.B().CommandList().Build()).AsStrSlice()
	if err != nil {
		return nil, fmt.Errorf("COMMAND LIST: %w", err)
	}
	known := make(map[string]bool, len(names))
	for _, name := range names {
		known[name] = true
	}
	return known, nil
}
