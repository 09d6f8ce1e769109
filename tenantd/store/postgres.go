package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	connectTimeout = time.Minute
	// sessionRounds is how often checkSessions repeats its test, which a busy pooler can pass by chance.
	sessionRounds = 20

	writableInterval = time.Second
	writableTimeout  = 5 * time.Second
)

var (
	// ErrReadOnly means that Postgres answers, but takes no writes.
	ErrReadOnly = errors.New("the registry's Postgres is read-only, because it is a standby or has default_transaction_read_only on; " +
		"promote it, turn that off, or give tenantd the primary's address")

	errPooler = errors.New("--postgres-url leads to a connection pooler, such as PgBouncer, in transaction or statement mode, " +
		"which breaks the LISTEN and the session locks that tenantd needs; connect to Postgres itself, or set the pooler to session mode")
)

// prepareSession turns off Postgres's JIT compiler. The planner overestimates the rows that JSON expands to, and would
// spend 200 ms compiling a statement that runs in 10 ms.
func prepareSession(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, "SET jit = off")
	return err
}

// checkSessions returns errPooler unless each connection keeps a server process to itself.
//
// It asks for the process id twice on one connection, and then once on another. A pooler that rotates its server
// connections gives the first connection two different ids. A pooler that reuses the latest gives both connections the
// same id.
func checkSessions(ctx context.Context, config *pgx.ConnConfig) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var conns [2]*pgx.Conn
	for i := range conns {
		conn, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return connectError(err)
		}
		defer func() { _ = conn.Close(ctx) }()
		// Some proxies give a connection its own process once it has changed a setting, as all of tenantd's do.
		if err := prepareSession(ctx, conn); err != nil {
			return connectError(err)
		}
		conns[i] = conn
	}
	owners := map[string]*pgx.Conn{}
	for range sessionRounds {
		for _, conn := range []*pgx.Conn{conns[0], conns[0], conns[1]} {
			var process string
			// A prepared statement would itself fail behind such a pooler, and with no word of the cause.
			if err := conn.QueryRow(ctx, `SELECT pg_backend_pid() || ' ' || pg_postmaster_start_time()`, pgx.QueryExecModeSimpleProtocol).Scan(&process); err != nil {
				return connectError(err)
			}
			owner, seen := owners[process]
			owners[process] = conn
			if seen && owner != conn || len(owners) > len(conns) {
				return errPooler
			}
		}
	}
	return nil
}

func connectError(err error) error {
	if ReadOnly(err) {
		return ErrReadOnly
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = pgErr // without the attempts that came before it
	}
	return fmt.Errorf("%w; check that it runs, and the address, user, password and database in --postgres-url", err)
}

// CheckWritable fails unless the registry can be read and written. It writes nothing.
func (s *Store) CheckWritable(ctx context.Context) error {
	// A standby has this setting on too.
	readOnly, err := one(ctx, s.Reader, "ask whether Postgres takes writes", pgx.RowTo[bool],
		`SELECT current_setting('transaction_read_only')::boolean FROM registry`)
	if readOnly {
		return ErrReadOnly
	}
	return err
}

// watchWritable logs when Postgres becomes read-only, and when it takes writes again. In between it keeps replacing the
// connections, because a session can keep the setting that it began with, and the address may by now lead to a primary.
func (s *Store) watchWritable(ctx context.Context, log *slog.Logger) {
	for wasReadOnly := false; ; {
		checkCtx, cancel := context.WithTimeout(ctx, writableTimeout)
		err := s.CheckWritable(checkCtx)
		cancel()
		switch {
		case ReadOnly(err):
			if !wasReadOnly {
				log.Error("tenantd is not ready", "error", ErrReadOnly)
			}
			wasReadOnly = true
			s.pool.Reset()
		case err == nil && wasReadOnly:
			wasReadOnly = false
			s.pool.Reset()
			log.Info("Postgres takes writes again")
		}
		select {
		case <-time.After(writableInterval):
		case <-ctx.Done():
			return
		}
	}
}

// ReadOnly reports whether err means that Postgres takes no writes.
func ReadOnly(err error) bool {
	const readOnlyTransaction, notSupported = "25006", "0A000"
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		// A standby refuses any use of an unlogged table, with a code that has other uses and a message that may be translated.
		if pgErr.Code == readOnlyTransaction || pgErr.Code == notSupported && pgErr.Routine == "get_relation_info" {
			return true
		}
	}
	// With target_session_attrs in the URL, the driver refuses such a server itself.
	return errors.Is(err, ErrReadOnly) || errors.Is(err, pgconn.ErrReadOnlyConnection) || errors.Is(err, pgconn.ErrStandbyConnection)
}

// Unreachable reports whether err means that Postgres is away or too slow,
// rather than that it refused a statement.
func Unreachable(err error) bool {
	const operatorIntervention = "57"
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return strings.HasPrefix(pgErr.Code, operatorIntervention)
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}
