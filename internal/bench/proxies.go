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

	"example.com/leasehold/internal/devstack"
	"example.com/leasehold/internal/devstack/rest"
)

const nodesPerProxy = 3

// proxy is something to put under load, with the nodes behind it.
type proxy struct {
	name string
	addr string
	pid  int
	// secret is empty where there is no sign-in.
	secret string
	nodes  []*devstack.Node
}

// startGateway serves one tenant, whose quotas are counted but never reached.
func startGateway(ctx context.Context, host *devstack.Host, cpus cores, s settings) (proxy, error) {
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{Primaries: nodesPerProxy}, cpus.launcher()...)
	if err != nil {
		return proxy{}, err
	}
	tenant, err := p.addTenant(ctx, rest.Tenant{Name: "bench", Quota: rest.Quota{MemoryBytes: 512 << 20}})
	if err != nil {
		return proxy{}, err
	}
	return proxy{name: "gateway", addr: tenant.addr, pid: p.Gateways[0].PID(), secret: tenant.secret, nodes: tenant.nodes}, nil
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

const twemproxyPool = `bench:
  listen: %s
  redis: true
  hash: fnv1a_64
  distribution: ketama
  preconnect: true
  servers:
`

func startTwemproxy(ctx context.Context, host *devstack.Host, cpus cores) (proxy, error) {
	binary, err := findTwemproxy()
	if err != nil {
		return proxy{}, err
	}
	port, err := host.ReservePorts(2)
	if err != nil {
		return proxy{}, err
	}
	p := proxy{name: "twemproxy", addr: devstack.Addr(port)}
	config := fmt.Appendf(nil, twemproxyPool, p.addr)
	for i := range nodesPerProxy {
		node, err := host.StartPlainValkey(ctx)
		if err != nil {
			return proxy{}, err
		}
		p.nodes = append(p.nodes, node)
		// Hashing the name, not the port, spreads keys alike in every run.
		config = fmt.Appendf(config, "    - %s:1 node-%d\n", node.Addr, i)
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
			"--stats-addr", "127.0.0.1", "--stats-port", strconv.Itoa(port+1)),
		Ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.addr)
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
