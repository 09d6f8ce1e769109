package devstack

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/tenantd/api"
)

// Gateway is a running gateway.
type Gateway struct {
	*Process
	// Addr is where it serves RESP.
	Addr string
	// HTTP reaches its /metrics, /healthz and /readyz.
	HTTP api.Client
	// StateDir holds its saved snapshot.
	StateDir string

	tls *Certificates
}

// Access returns how to sign in to the gateway with a tenant's credential.
func (g *Gateway) Access(credential api.IssuedCredential) engine.Access {
	access := engine.Access{User: User(credential)}
	if g.tls != nil {
		access.TLS = g.tls.ClientConfig
	}
	return access
}

// startServers starts Postgres, tenantd and the gateways. Each waits for the
// one before, so that none of them begins by backing off.
func (s *Stack) startServers(ctx context.Context) (err error) {
	layout := s.options.layout
	s.Postgres, err = s.host.startPostgres(ctx, postgresConfig{
		name: s.host.nextName("postgres"), port: layout.postgres,
		password: s.options.secrets.PostgresPassword, durable: layout.fixed(),
	})
	if err != nil {
		return err
	}
	first := layout.gateway(0) // tenantd tells people where it is
	if first.resp, err = s.host.portOrFree(first.resp); err != nil {
		return err
	}
	if s.gatewayURL = "redis://" + Addr(first.resp); s.options.GatewayTLS != nil {
		s.gatewayURL = "rediss://" + Addr(first.resp)
	}
	ports := layout.tenantd
	if ports.http, err = s.host.portOrFree(ports.http); err != nil {
		return err
	}
	s.TenantdHTTP = api.Client{URL: "http://" + Addr(ports.http)}
	if s.Tenantd, s.API, err = s.startTenantd(ctx, ports); err != nil {
		return err
	}
	if s.options.SpareTenantd {
		if s.Spare, s.SpareAPI, err = s.StartTenantd(ctx); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for i := range s.Gateways {
		name, ports := s.host.nextName("gateway"), layout.gateway(i)
		if i == 0 {
			ports = first
		}
		group.Go(func() (err error) {
			s.Gateways[i], err = s.startGateway(ctx, name, ports)
			return err
		})
	}
	return group.Wait()
}

// StartTenantd starts a further tenantd on the same registry, and returns the
// admin's client for it. The gateways stay with the first.
func (s *Stack) StartTenantd(ctx context.Context) (*Process, api.Client, error) {
	return s.startTenantd(ctx, tenantdPorts{})
}

func (s *Stack) startTenantd(ctx context.Context, ports tenantdPorts) (_ *Process, _ api.Client, err error) {
	if ports.api, err = s.host.portOrFree(ports.api); err != nil {
		return nil, api.Client{}, err
	}
	if ports.http, err = s.host.portOrFree(ports.http); err != nil {
		return nil, api.Client{}, err
	}
	admin := api.Client{URL: "http://" + Addr(ports.api), Token: s.options.secrets.AdminToken}
	process, err := s.host.Run(ctx, Program{
		Name: s.host.nextName("tenantd"),
		Args: slices.Concat([]string{cmp.Or(s.options.TenantdBinary, s.options.Binary), "tenantd", "--listen", Addr(ports.api)}, s.clusterTLSFlags(), s.options.TenantdFlags),
		Env: slices.Concat([]string{
			"LEASEHOLD_HTTP_LISTEN=" + Addr(ports.http), // not a flag, which a TenantdBinary may lack
			"LEASEHOLD_POSTGRES_URL=" + s.Postgres.URL(),
			"LEASEHOLD_GATEWAY_URL=" + s.gatewayURL,
			"LEASEHOLD_ADMIN_TOKEN=" + admin.Token,
			"LEASEHOLD_GATEWAY_TOKEN=" + s.GatewayToken,
			"LEASEHOLD_ENCRYPTION_KEY=" + s.options.secrets.EncryptionKey,
		}, s.options.Env, s.options.TenantdEnv),
		Ready: admin.Ready,
	})
	return process, admin, err
}

// StartGateway starts a further gateway, with flags added to the usual ones.
// It is not listed in Gateways.
func (s *Stack) StartGateway(ctx context.Context, flags ...string) (*Gateway, error) {
	return s.startGateway(ctx, s.host.nextName("gateway"), gatewayPorts{}, flags...)
}

func (s *Stack) startGateway(ctx context.Context, name string, ports gatewayPorts, flags ...string) (_ *Gateway, err error) {
	if ports.resp, err = s.host.portOrFree(ports.resp); err != nil {
		return nil, err
	}
	if ports.http, err = s.host.portOrFree(ports.http); err != nil {
		return nil, err
	}
	g := &Gateway{Addr: Addr(ports.resp), HTTP: api.Client{URL: "http://" + Addr(ports.http)}, tls: s.options.GatewayTLS}
	g.StateDir = filepath.Join(s.host.Dir(), name)
	args := []string{s.options.Binary, "gateway", "--listen", g.Addr, "--http-listen", Addr(ports.http), "--tenantd", s.API.URL}
	if s.Spare != nil {
		args = append(args, "--tenantd", s.SpareAPI.URL)
	}
	if g.tls != nil {
		args = append(args, "--tls-cert", g.tls.CertFile, "--tls-key", g.tls.KeyFile)
	}
	g.Process, err = s.host.Run(ctx, Program{
		Name: name,
		Args: slices.Concat(s.options.GatewayLauncher, args, s.clusterTLSFlags(), s.options.GatewayFlags, flags),
		Env: append([]string{
			"LEASEHOLD_GATEWAY_TOKEN=" + s.GatewayToken, "LEASEHOLD_STATE_DIR=" + g.StateDir, "LEASEHOLD_GRACE=200ms",
		}, s.options.Env...),
		Ready: g.HTTP.Ready,
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

func (s *Stack) clusterTLSFlags() []string {
	if s.options.ClusterTLS == nil {
		return nil
	}
	return []string{"--cluster-tls-ca", s.options.ClusterTLS.CAFile}
}
