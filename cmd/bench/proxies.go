package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const nodesPerProxy = 3

// proxy is something to put under load, with the nodes behind it.
type proxy struct {
	name string
	pid  int
	// places has one for each tenant.
	places []endpoint
	nodes  []*devstack.Node
}

// gatewaySetup describes a gateway whose tenants have quotas that are counted but never reached.
type gatewaySetup struct {
	launcher []string
	tenants  int
	policy   api.PolicyPatch
}

// usualGateway describes a gateway on the proxy's CPU. Its tenants have a deadline that no load reaches,
// since twemproxy has no deadline.
func usualGateway(cpus cores, tenants int) gatewaySetup {
	return gatewaySetup{launcher: cpus.launcher(), tenants: tenants, policy: api.PolicyPatch{TimeoutMS: new(int64(30_000))}}
}

func (g gatewaySetup) start(ctx context.Context, host *devstack.Host, s settings) (proxy, error) {
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{Primaries: nodesPerProxy, MaxMemory: 8 << 30}, g.launcher...)
	if err != nil {
		return proxy{}, err
	}
	first, err := p.addTenant(ctx, api.NewTenant{Name: "bench", Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 30))}, Policy: g.policy})
	if err != nil {
		return proxy{}, err
	}
	others, err := p.addTenants(ctx, g.tenants-1, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(8 << 20))}, Policy: g.policy})
	return proxy{name: "gateway", pid: p.Gateways[0].PID(), places: append([]endpoint{first}, others...), nodes: first.nodes}, err
}

func findTwemproxy() (string, error) {
	// Debian's folder for it is not on an ordinary user's PATH.
	for _, name := range []string{"nutcracker", "/usr/sbin/nutcracker"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("twemproxy was not found; install it with `apt-get install nutcracker`")
}

const twemproxyPool = `pool-%d:
  listen: %s
  redis: true
  hash: fnv1a_64
  distribution: ketama
  preconnect: true
  servers:
`

// startTwemproxy has a pool for each tenant.
func startTwemproxy(ctx context.Context, host *devstack.Host, cpus cores, tenants int) (proxy, error) {
	binary, err := findTwemproxy()
	if err != nil {
		return proxy{}, err
	}
	port, err := host.ReservePorts(tenants + 1)
	if err != nil {
		return proxy{}, err
	}
	p := proxy{name: "twemproxy"}
	var servers, config []byte
	for i := range nodesPerProxy {
		node, err := host.StartPlainValkey(ctx)
		if err != nil {
			return proxy{}, err
		}
		p.nodes = append(p.nodes, node)
		// Hashing the name, not the port, spreads keys alike in every run.
		servers = fmt.Appendf(servers, "    - %s:1 node-%d\n", node.Addr, i)
	}
	for i := range tenants {
		p.places = append(p.places, endpoint{addr: devstack.Addr(port + i)})
		config = append(fmt.Appendf(config, twemproxyPool, i, p.places[i].addr), servers...)
	}
	configPath := filepath.Join(host.Dir(), "twemproxy.yml")
	if err := os.WriteFile(configPath, config, 0o600); err != nil {
		return proxy{}, err
	}
	process, err := host.Run(ctx, devstack.Program{
		Name: p.name,
		Args: append(cpus.launcher(), binary, "--conf-file", configPath,
			// Debian's build defaults to the system service's files, and to every interface.
			"--output", "/dev/stderr", "--pid-file", filepath.Join(host.Dir(), "twemproxy.pid"),
			"--stats-addr", "127.0.0.1", "--stats-port", strconv.Itoa(port+tenants)),
		Ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.places[tenants-1].addr)
			if err != nil {
				return err
			}
			return conn.Close()
		},
	})
	if err != nil {
		return proxy{}, err
	}
	p.pid = process.PID()
	return p, nil
}
