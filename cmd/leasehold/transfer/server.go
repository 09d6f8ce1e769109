package transfer

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/tlsfiles"
)

const (
	signInTimeout = 10 * time.Second
	// replyTimeout allows for the largest value on a slow network.
	replyTimeout = 2 * time.Minute
	allDatabases = -1

	resharding = "its cluster is moving keys between nodes, so some could be missed; import again when that is over"
)

// Role is what a server is to a job. The CLI's flags for it start with the same word.
type Role string

// The roles of a server.
const (
	AsGateway Role = "gateway"
	AsSource  Role = "source"
)

// Server is a gateway, or a Redis or Valkey to import from.
type Server struct {
	role   Role
	addr   string
	access engine.Access
	// database is the only one to read, or allDatabases.
	database int
	// reached is true once the server has answered. Until then a network error is not retried, since the address may be wrong.
	reached bool
}

// ParseServer reads a redis:// or rediss:// URL. caFile has the authorities to trust, or is
// empty for the system's. No error quotes the URL, since it can hold a password.
func ParseServer(role Role, address, caFile string) (*Server, error) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Hostname() == "" || strings.ContainsAny(address, "?#") {
		return nil, fmt.Errorf("the %s's URL must be like redis://USER:PASSWORD@HOST:PORT/DATABASE, with no query, and with any / ? # %% or space in the password percent-encoded",
			role)
	}
	s := &Server{role: role, addr: net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "6379")), database: allDatabases}
	s.access.Hostnames = engine.Hostnames([]string{s.addr})
	s.access.User.Name = parsed.User.Username()
	s.access.User.Password, _ = parsed.User.Password()
	if number := strings.Trim(parsed.Path, "/"); number != "" {
		if s.database, err = strconv.Atoi(number); err != nil || s.database < 0 {
			return nil, fmt.Errorf("the %s's URL can end only with the number of a database, such as /0", role)
		}
	}
	switch parsed.Scheme {
	case "rediss", "valkeys":
		if s.access.TLS, err = (tlsfiles.ClusterFlags{ClusterTLSCA: caFile}).Load(slog.Default()); err != nil {
			return nil, fmt.Errorf("--%s-ca: %w", role, err)
		}
	case "redis", "valkey":
		if caFile != "" {
			return nil, fmt.Errorf("--%[1]s-ca is given, but the %[1]s's URL does not start with rediss://", role)
		}
	default:
		return nil, fmt.Errorf("the %s's URL must start with redis:// or rediss://", role)
	}
	return s, nil
}

// User returns the user that signs in, for the caller to complete.
func (s *Server) User() *snapshot.User { return &s.access.User }

// URL returns the address without its user and password.
func (s *Server) URL() string {
	address := url.URL{Scheme: "redis", Host: s.addr}
	if s.access.TLS != nil {
		address.Scheme = "rediss"
	}
	if s.database != allDatabases {
		address.Path = strconv.Itoa(s.database)
	}
	return address.String()
}

// explain adds the server's role and address to an error from it, and the remedy if one is known.
func (s *Server) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	text := err.Error()
	_, unknownAuthority := errors.AsType[x509.UnknownAuthorityError](err)
	_, answered := valkey.IsValkeyErr(err)
	switch code := errorCode(err); {
	case unknownAuthority:
		text = fmt.Sprintf("its certificate is from an unknown authority; give that authority's with --%s-ca", s.role)
	case s.role == AsSource && (code == "WRONGPASS" || code == "NOAUTH"):
		text = "it refuses the user and password (" + code + "); give the user in the URL, and the password there, with --password-file or in LEASEHOLD_SOURCE_PASSWORD"
	case code == "WRONGPASS":
		text = "it refuses the transfer's credential, which has been revoked or has expired, or it is of another pool"
	case s.role == AsSource && (code == "MOVED" || code == "ASK"):
		text = resharding
	case s.role == AsGateway && strings.Contains(text, "max number of clients"):
		text += "; a transfer needs two of the tenant's connections, so close some or raise its quota with --connections"
	case errorContains(err, "unknown command"):
		text, _, _ = strings.Cut(text, ", with args") // The arguments of AUTH include the password.
	case !answered && !s.reached && s.role == AsSource:
		text += "; check the address, and that the URL starts with rediss:// if and only if the server uses TLS"
	case !answered && !s.reached:
		text += "; if the tenant's gateways have another address from here, give it with --gateway"
	}
	return fmt.Errorf("the %s at %s: %s", s.role, s.addr, text)
}

// errorCode returns the first word of a server's error reply, and "" for any other error. The client library strips the
// word ERR, so any word that is not in the list below is returned as "ERR".
func errorCode(err error) string {
	reply, ok := valkey.IsValkeyErr(err)
	if !ok {
		return ""
	}
	const known = " ASK BUSY BUSYKEY CLUSTERDOWN CROSSSLOT EXECABORT LOADING MASTERDOWN MOVED NOAUTH NOPERM OOM READONLY THROTTLED TIMEOUT TRYAGAIN UNAVAILABLE WRONGPASS "
	if word, _, _ := strings.Cut(reply.Error(), " "); strings.Contains(known, " "+word+" ") {
		return word
	}
	return "ERR"
}

// errorContains reports whether a server has answered with an error that has one of the phrases.
func errorContains(err error, phrases ...string) bool {
	return errorCode(err) != "" && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// refusesValue reports whether an error is about one key's value, so that a retry would get it again.
func refusesValue(err error) bool {
	return errorContains(err, "Bad data format", "DUMP payload", "max_command_ms", "proto-max-bulk-len", "its reply is larger")
}

// conn is a client of one database. It connects again by itself after a failure.
type conn struct {
	valkey.Client
	server   *Server
	database int
	// dials counts the connections that the client has made. Without failures there are two: one for commands, and one for
	// streamed replies.
	dials atomic.Int64
}

// connect returns a client whose connections are cut when lifetime ends.
func (j *Job) connect(ctx, lifetime context.Context, server *Server, database int) (*conn, error) {
	c := &conn{server: server, database: database}
	options := valkey.ClientOption{
		InitAddress: []string{server.addr}, Username: server.access.User.Name, Password: server.access.User.Password, SelectDB: database,
		Dialer: net.Dialer{Timeout: signInTimeout}, ConnWriteTimeout: replyTimeout,
		DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			socket, err := server.access.Connect(ctx, addr)
			if err == nil {
				c.dials.Add(1)
				context.AfterFunc(lifetime, func() { _ = socket.Close() }) // The command that is using it then fails.
			}
			return socket, err
		},
		ForceSingleClient: true, DisableRetry: true, DisableCache: true, ClientSetInfo: valkey.DisableClientSetInfo,
		PipelineMultiplex: -1, RingScaleEachConn: 4, ReadBufferEachConn: 32 << 10, WriteBufferEachConn: 32 << 10,
	}
	if server.role == AsGateway {
		options.ClientName = "leasehold-data"
	}
	err := j.retry(ctx, server, func() (err error) {
		if c.Client, err = valkey.NewClient(options); err != nil && c.Client != nil {
			c.Close()
		}
		return err
	})
	if err != nil {
		return nil, server.explain(err)
	}
	server.reached = true
	return c, nil
}

func (c *conn) command(words ...string) valkey.Completed {
	return c.B().Arbitrary(words[0]).Args(words[1:]...).Build()
}

// ask runs a command that is safe to repeat.
func (j *Job) ask(ctx context.Context, c *conn, words ...string) (result valkey.ValkeyResult) {
	if err := j.retry(ctx, c.server, func() error {
		result = c.Do(ctx, c.command(words...))
		return result.Error()
	}); err != nil {
		return valkey.NewErrorResult(err)
	}
	return result
}

// transaction runs commands as one, and returns their replies or the first error among them.
func (c *conn) transaction(ctx context.Context, commands ...[]string) ([]valkey.ValkeyMessage, error) {
	all := valkey.Commands{c.command("MULTI")}
	for _, words := range commands {
		all = append(all, c.command(words...))
	}
	results := c.DoMulti(ctx, append(all, c.command("EXEC"))...)
	for _, result := range results {
		if err := result.Error(); err != nil {
			return nil, err
		}
	}
	replies, err := results[len(results)-1].ToArray()
	for _, reply := range replies {
		if !reply.IsNil() {
			err = cmp.Or(err, reply.Error())
		}
	}
	return replies, err
}

// info returns the fields of some sections of INFO.
func (j *Job) info(ctx context.Context, c *conn, sections ...string) (map[string]string, error) {
	text, err := j.ask(ctx, c, append([]string{"INFO"}, sections...)...).ToString()
	return maps.Collect(engine.InfoFields(text)), err
}
