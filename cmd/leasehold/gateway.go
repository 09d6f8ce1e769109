package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/gateway"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/secretfile"
	"example.com/leasehold/internal/tlsfiles"
)

type gatewayCommand struct {
	Listen           string        `env:"LEASEHOLD_LISTEN" default:"127.0.0.1:6380" help:"Address for clients."`
	HTTPListen       string        `env:"LEASEHOLD_HTTP_LISTEN" name:"http-listen" default:"127.0.0.1:9380" help:"Address for /metrics, /healthz and /readyz."`
	Tenantd          []string      `env:"LEASEHOLD_TENANTD" default:"http://127.0.0.1:8080" placeholder:"URL" help:"Where to get snapshots (default: ${default}). Several URLs, separated by commas, are tried in turn."`
	GatewayToken     string        `env:"LEASEHOLD_GATEWAY_TOKEN" placeholder:"TOKEN" help:"The token that tenantd asks of gateways. Required."`
	GatewayTokenFile string        `env:"LEASEHOLD_GATEWAY_TOKEN_FILE" placeholder:"FILE" help:"File that holds the gateway token."`
	TenantdCA        string        `env:"LEASEHOLD_TENANTD_CA" name:"tenantd-ca" placeholder:"FILE" help:"Authorities that sign tenantd's certificate. The default is the system's."`
	PlainTenantd     bool          `env:"LEASEHOLD_PLAIN_TENANTD" help:"Allow http:// for a tenantd that is not on loopback. Snapshots hold the nodes' passwords, which then travel unencrypted."`
	TLSCert          string        `env:"LEASEHOLD_TLS_CERT" name:"tls-cert" and:"tls" placeholder:"FILE" help:"Certificate to present to clients, who must then use TLS."`
	TLSKey           string        `env:"LEASEHOLD_TLS_KEY" name:"tls-key" and:"tls" placeholder:"FILE" help:"Private key of --tls-cert."`
	Pool             string        `env:"LEASEHOLD_POOL" default:"default" help:"The pool whose tenants this gateway serves."`
	Zone             string        `env:"LEASEHOLD_ZONE" help:"The zone that this gateway runs in, as in nodes' labels. Tenants that read from replicas prefer those in it."`
	StateDir         string        `env:"LEASEHOLD_STATE_DIR" default:"~/.local/state/leasehold" type:"path" placeholder:"DIR" help:"Where to keep the last snapshot, to start from while tenantd is away (default: ${default})."`
	Grace            time.Duration `env:"LEASEHOLD_GRACE" default:"20s" help:"How long the gateway takes to stop after SIGTERM, at most. It closes connections over the first three quarters."`

	tlsfiles.ClusterFlags
	watchingFlags
	Limits gatewayLimits `embed:"" group:"Limits"`
}

type gatewayLimits struct {
	MaxArgumentBytes             sizeLimit     `env:"LEASEHOLD_MAX_ARGUMENT_BYTES" default:"32MiB" help:"The size of one argument. Beyond it the client gets a protocol error, and is disconnected."`
	MaxRequestBytes              sizeLimit     `env:"LEASEHOLD_MAX_REQUEST_BYTES" default:"64MiB" help:"The size of one request. Beyond it the client gets a protocol error, and is disconnected. It also bounds a queued transaction, and one client's watched keys."`
	MaxArguments                 int           `env:"LEASEHOLD_MAX_ARGUMENTS" default:"1048576" help:"The number of arguments in a request. Beyond it the client gets a protocol error, and is disconnected."`
	MaxSignInBytes               sizeLimit     `env:"LEASEHOLD_MAX_SIGN_IN_BYTES" default:"16KiB" help:"The size of a request before sign-in. Beyond it the client gets a protocol error, and is disconnected."`
	SignInTimeout                time.Duration `env:"LEASEHOLD_SIGN_IN_TIMEOUT" default:"10s" help:"The time that a new connection has to sign in."`
	MaxReplyBytes                sizeLimit     `env:"LEASEHOLD_MAX_REPLY_BYTES" default:"64MiB" help:"The replies that wait for one client. At three quarters the gateway stops reading from it, and disconnects it if it then reads nothing for 30 s."`
	MaxHeldBytes                 totalLimit    `env:"LEASEHOLD_MAX_HELD_BYTES" default:"512MiB" help:"The memory that a tenant's clients make the gateway hold, in requests, transactions, subscriptions, replies and caches."`
	MaxTotalHeldBytes            totalLimit    `env:"LEASEHOLD_MAX_TOTAL_HELD_BYTES" default:"2GiB" help:"The memory that the clients of all tenants make the gateway hold."`
	MaxDedicatedConnections      int           `env:"LEASEHOLD_MAX_DEDICATED_CONNECTIONS" default:"2048" help:"A tenant's backend connections for blocked, watching and subscribed clients. Beyond it a command gets UNAVAILABLE."`
	MaxTotalDedicatedConnections int           `env:"LEASEHOLD_MAX_TOTAL_DEDICATED_CONNECTIONS" default:"16384" help:"Those connections, for all tenants together. The last quarter is kept for tenants that have under 16."`
	MaxSubscriptionBytes         sizeLimit     `env:"LEASEHOLD_MAX_SUBSCRIPTION_BYTES" default:"16MiB" help:"The size of all names that a tenant's clients are subscribed to. Beyond it the command gets an error."`
	MaxPatterns                  int           `env:"LEASEHOLD_MAX_PATTERNS" default:"1024" help:"The different patterns that a tenant's clients are subscribed to, on all gateways. A pattern counts once more for every 8 bytes after its first star, since a node matches every message against it. Beyond it the command gets an error."`
	MaxChannelBytes              sizeLimit     `env:"LEASEHOLD_MAX_CHANNEL_BYTES" default:"2KiB" help:"The size of a pattern, or of the channel name in a PUBLISH. Beyond it the command gets an error."`
	MaxBlockedKeys               int           `env:"LEASEHOLD_MAX_BLOCKED_KEYS" default:"65536" help:"The keys that a tenant's clients are blocked on or watch, all together. Beyond it the command gets an error."`
	MaxTrackingBytes             sizeLimit     `env:"LEASEHOLD_MAX_TRACKING_BYTES" default:"32MiB" help:"The size of a tenant's table of keys that clients may have cached. Beyond it keys are invalidated early."`
	MaxScripts                   int           `env:"LEASEHOLD_MAX_SCRIPTS" default:"1000" help:"The number of a tenant's scripts. Beyond it the oldest that only EVAL added are dropped, and SCRIPT LOAD gets an error."`
	MaxScriptBytes               sizeLimit     `env:"LEASEHOLD_MAX_SCRIPT_BYTES" default:"512KiB" help:"The size of one script. Beyond it the command gets an error."`
	MaxTotalScriptBytes          sizeLimit     `env:"LEASEHOLD_MAX_TOTAL_SCRIPT_BYTES" default:"4MiB" help:"The size of all of a tenant's scripts, with the same effect as --max-scripts."`
}

// sizeLimit is a number of bytes, as people type it.
type sizeLimit int

func (s *sizeLimit) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n < humanize.KiByte || n > math.MaxInt32 {
		return fmt.Errorf("%q is not a size from 1KiB to below 2GiB", text)
	}
	*s = sizeLimit(n)
	return nil
}

// totalLimit is a sizeLimit for many things together, which can be far larger.
type totalLimit int64

func (t *totalLimit) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n < humanize.MiByte || n > humanize.PiByte {
		return fmt.Errorf("%q is not a size of 1MiB or more", text)
	}
	*t = totalLimit(n)
	return nil
}

func (c *gatewayCommand) Validate() error {
	if l := c.Limits; l.MaxArguments < 1 || l.MaxDedicatedConnections < 1 || l.MaxTotalDedicatedConnections < 1 || l.MaxPatterns < 1 || l.MaxBlockedKeys < 1 || l.MaxScripts < 1 || l.SignInTimeout <= 0 {
		return errors.New("--max-arguments, --max-dedicated-connections, --max-total-dedicated-connections, --max-patterns, --max-blocked-keys, --max-scripts and --sign-in-timeout must be above 0")
	}
	if strings.TrimSpace(c.Pool) == "" {
		return errors.New("--pool is empty; name a pool, or leave it out for the pool default")
	}
	if c.Grace < 0 {
		return errors.New("--grace must not be below 0")
	}
	return nil
}

func (c *gatewayCommand) Run(ctx context.Context) (err error) {
	if err := c.profile(ctx); err != nil {
		return err
	}
	log := c.logger()
	config := gateway.Config{Pool: strings.ToLower(strings.TrimSpace(c.Pool)), Zone: c.Zone, StateDir: c.StateDir, Grace: c.Grace, Metrics: processMetrics(), Log: log}
	token := secretfile.Setting{Flag: "gateway-token", Value: c.GatewayToken, File: c.GatewayTokenFile}
	if config.Token, err = token.Required("it is the one that tenantd was given"); err != nil {
		return err
	}
	if config.Transport, err = tlsfiles.Transport(c.TenantdCA, log); err != nil {
		return fmt.Errorf("--tenantd-ca: %w", err)
	}
	config.SessionLimits, config.TenantLimits = c.Limits.split()
	if config.Tenantds, err = c.tenantds(); err != nil {
		return err
	}
	if config.ClusterTLS, err = c.Load(log); err != nil {
		return err
	}
	if c.TLSCert != "" {
		if config.TLS, err = tlsfiles.Server(c.TLSCert, c.TLSKey, log); err != nil {
			return err
		}
	}
	if config.Clients, err = listen(ctx, "--listen", c.Listen); err != nil {
		return err
	}
	if config.HTTP, err = listen(ctx, "--http-listen", c.HTTPListen); err != nil {
		return err
	}
	return gateway.Run(ctx, config)
}

func (c *gatewayCommand) tenantds() ([]*url.URL, error) {
	if len(c.Tenantd) == 0 {
		return nil, errors.New("--tenantd needs at least one URL")
	}
	var urls []*url.URL
	for _, text := range c.Tenantd {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, errors.New("--tenantd must be a URL such as https://tenantd.internal:8080")
		}
		ip, _ := netip.ParseAddr(u.Hostname())
		if u.Scheme == "http" && !c.PlainTenantd && !ip.IsLoopback() && u.Hostname() != "localhost" {
			return nil, fmt.Errorf("--tenantd: snapshots hold passwords, so %s needs https://, or --plain-tenantd on a network that you trust", u.Host)
		}
		urls = append(urls, u)
	}
	return urls, nil
}

func (l gatewayLimits) split() (session.Limits, tenant.Limits) {
	perSession := session.Limits{
		Request:     resp.Limits{ArgumentBytes: int(l.MaxArgumentBytes), RequestBytes: int(l.MaxRequestBytes), Arguments: l.MaxArguments},
		SignInBytes: int(l.MaxSignInBytes), SignInTimeout: l.SignInTimeout, ReplyBytes: int(l.MaxReplyBytes),
	}
	return perSession, tenant.Limits{
		ReplyBytes: int(l.MaxReplyBytes), HeldBytes: int64(l.MaxHeldBytes), TotalHeldBytes: int64(l.MaxTotalHeldBytes),
		DedicatedConnections: l.MaxDedicatedConnections, TotalDedicatedConnections: l.MaxTotalDedicatedConnections,
		Channels:    pubsub.Limits{SubscriptionBytes: int(l.MaxSubscriptionBytes), Patterns: l.MaxPatterns, ChannelBytes: int(l.MaxChannelBytes)},
		BlockedKeys: l.MaxBlockedKeys, TrackingBytes: int(l.MaxTrackingBytes),
		Scripts: script.Limits{
			ScriptLimits: ledger.ScriptLimits{Count: l.MaxScripts, Bytes: int(l.MaxTotalScriptBytes)},
			ScriptBytes:  int(l.MaxScriptBytes),
		},
	}
}
