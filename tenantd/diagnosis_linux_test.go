package tenantd_test

import (
	"io"
	"net"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

// Redis 7.0 takes any address but 127.0.0.1 for another machine's, and Linux has the others on loopback too.
func TestProtectedModeIsNamed(t *testing.T) {
	t.Parallel()
	server := stockServer(t, tools.Redis(), "redis-server")
	relay := scriptedServer(t, func(client net.Conn) {
		stranger := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
		if conn, err := stranger.Dial("tcp", server.Addrs[0]); err == nil {
			_, _ = io.Copy(client, conn) // the server speaks first, and hangs up
			_ = conn.Close()
		}
	})
	diagnosedBy(t, diagnostician(t, usualPace()), relay, "is in protected mode")
}
