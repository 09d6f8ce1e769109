package tenantd_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

// secret is long enough for a server to cut it short when it quotes a command.
var secret = strings.Repeat("hunter2-", 20)

// stockServer starts a server on loopback with its own defaults, but for options.
func stockServer(t *testing.T, tool tools.Tool, program string, options ...string) api.NewCluster {
	t.Helper()
	return api.NewCluster{Addrs: []string{devtest.StockServer(t, tool, program, options...).Addr}, Username: "default", Password: secret}
}

// scriptedServer has talk serve each connection.
func scriptedServer(t *testing.T, talk func(net.Conn)) api.NewCluster {
	t.Helper()
	listener := listen(t)
	t.Cleanup(func() { devtest.Check(t, listener.Close()) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				talk(conn)
				_ = conn.Close() // the client may have gone first
			}()
		}
	}()
	return api.NewCluster{Addrs: []string{listener.Addr().String()}, Username: "default", Password: secret}
}

// redis5 refuses a sign-in as Redis 5 does, of which there is no package to test with.
func redis5(conn net.Conn) {
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		count, _ := strconv.Atoi(strings.TrimPrefix(lines.Text(), "*"))
		var words []string
		for len(words) < count && lines.Scan() && lines.Scan() {
			words = append(words, lines.Text())
		}
		if len(words) > 0 && words[0] == "AUTH" {
			_, _ = io.WriteString(conn, "-ERR wrong number of arguments for 'auth' command\r\n")
		} else if len(words) > 0 {
			_, _ = fmt.Fprintf(conn, "-ERR unknown command `%s`, with args beginning with: %.128s\r\n", words[0], strings.Join(words[1:], ", "))
		}
	}
}

// diagnosedBy checks what is said of a server when it is registered as any kind, and when the cluster solo is pointed at it.
func diagnosedBy(t *testing.T, d *daemon, c api.NewCluster, words ...string) {
	t.Helper()
	errs := []error{d.Do(t.Context(), http.MethodPatch, "/v1/clusters/solo",
		api.ClusterPatch{Addrs: c.Addrs, Username: &c.Username, Password: &c.Password, TLS: &c.TLS}, nil)}
	for _, kind := range []snapshot.Kind{snapshot.KindCluster, snapshot.KindStandalone, snapshot.KindExternal} {
		c.Name, c.Kind = "other", kind
		errs = append(errs, d.Do(t.Context(), http.MethodPost, "/v1/clusters", c, nil))
	}
	for _, err := range errs {
		if api.Status(err) != unfit || strings.Contains(err.Error(), "cannot be reached") || strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("got %v", err)
		}
		mentions(t, err.Error(), words...)
	}
}

func diagnostician(t *testing.T, config tenantd.Config) *daemon {
	t.Helper()
	return start(t, config, devtest.Cluster(t, devstack.ClusterOptions{Name: "solo", Kind: snapshot.KindStandalone}))
}

func TestAServerThatAnswersGetsItsTrueDiagnosis(t *testing.T) {
	t.Parallel()
	files, err := devtest.Host(t).NewHostnameCertificates()
	devtest.Check(t, err)
	d := diagnostician(t, tenantd.Config{Interval: time.Second, ClusterTLS: files.ClientConfig})
	valkey := func(options ...string) func(*testing.T) api.NewCluster {
		return func(t *testing.T) api.NewCluster { return stockServer(t, tools.Valkey(), "valkey-server", options...) }
	}
	secured := func(files *devstack.Certificates, settings devstack.Settings, change func(*api.NewCluster)) func(*testing.T) api.NewCluster {
		return func(t *testing.T) api.NewCluster {
			c := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, TLS: files, Hostnames: true})
			for name, value := range settings {
				devtest.Check(t, c.Nodes()[0].Do(t.Context(), "CONFIG", "SET", name, value).Error())
			}
			registration := c.Registration()
			change(&registration)
			return registration
		}
	}
	same := func(*api.NewCluster) {}
	for name, c := range map[string]struct {
		server func(*testing.T) api.NewCluster
		want   []string
	}{
		"Redis 6.2": {func(t *testing.T) api.NewCluster {
			return stockServer(t, tools.OldRedis(), "redis-server", "--requirepass", secret)
		}, []string{"the server is Redis 6.2.", "Valkey 9.1 or later", "Redis 7.0 or later"}},
		"Redis 5":             {func(t *testing.T) api.NewCluster { return scriptedServer(t, redis5) }, []string{"Redis 5 or older", "upgrade it"}},
		"CONFIG is off":       {valkey("--rename-command", "CONFIG", ""), []string{"disabled or renamed", "CONFIG", "managed service"}},
		"ACL is renamed":      {valkey("--rename-command", "ACL", "ACL2"), []string{"disabled or renamed", "ACL", "managed service"}},
		"CLIENT is off":       {valkey("--rename-command", "CLIENT", ""), []string{"disabled or renamed", "CLIENT"}},
		"no sign-in":          {valkey("--rename-command", "HELLO", "", "--rename-command", "AUTH", ""), []string{"disabled or renamed", "AUTH"}},
		"CONFIG denied":       {valkey("--user", "default", "on", "nopass", "+@all", "-config"), []string{"config|get", "+@all", "managed service"}},
		"ACL denied":          {valkey("--user", "default", "on", "nopass", "+@all", "-acl"), []string{"acl|users", "+@all", "managed service"}},
		"wrong password":      {valkey("--requirepass", "another"), []string{"refuses the username and password"}},
		"TLS to a plain port": {secured(nil, nil, func(c *api.NewCluster) { c.TLS = true }), []string{"does not speak TLS", "turn tls off"}},
		"plain to a TLS port": {secured(files, nil, func(c *api.NewCluster) { c.TLS = false }), []string{"speaks TLS", "turn tls on"}},
		"unknown authority":   {secured(devtest.Certificates(t), nil, same), []string{"unknown authority", "--cluster-tls-ca"}},
		"another name": {secured(files, nil, func(c *api.NewCluster) {
			c.Addrs[0] = strings.Replace(c.Addrs[0], "localhost", "127.0.0.1", 1)
		}), []string{"certificate is for", "localhost", "not for 127.0.0.1"}},
		"client certificate": {secured(files, devstack.Settings{"tls-auth-clients": "yes", "tls-ca-cert-file": devtest.Certificates(t).CAFile}, same),
			[]string{"ends the TLS handshake", "--cluster-tls-cert"}},
		"HTTP": {func(t *testing.T) api.NewCluster {
			web := httptest.NewServer(http.NotFoundHandler())
			t.Cleanup(web.Close)
			return api.NewCluster{Addrs: []string{web.Listener.Addr().String()}}
		}, []string{"does not speak RESP", "HTTP/1.1 400"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			diagnosedBy(t, d, c.server(t), c.want...)
		})
	}
}

func TestAStalledServerIsNotCalledUnreachable(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	devtest.Check(t, c.Nodes()[0].Pause())
	start(t, usualPace()).refuses(http.MethodPost, "/v1/clusters", c.Registration(), unfit, "takes connections but does not answer")
}

func TestRegistrationNamesAVersionWithKnownFaultsAndRaisesNoAlert(t *testing.T) {
	t.Parallel()
	c, d := solo(t, devstack.ClusterOptions{}), start(t, usualPace())
	var registered api.Cluster
	d.must(http.MethodPost, "/v1/clusters", c.Registration(), &registered)
	devtest.Equal(t, "the version is named", strings.Contains(fmt.Sprint(registered.Warnings), "known memory-safety faults"), devtest.Unpatched(t, c.Nodes()[0]))
	devtest.Equal(t, "lasting warnings", len(d.cluster(c.Name).Warnings), 0)
}
