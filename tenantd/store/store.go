package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrNotFound means that no row has the name or id asked for.
var ErrNotFound = errors.New("not found")

// ErrDryRun ends a write in a dry run, where it would otherwise have been committed.
var ErrDryRun = errors.New("a dry run is rolled back")

type dryRunKey struct{}

// DryRun returns a context in which every Write is rolled back.
func DryRun(ctx context.Context) context.Context { return context.WithValue(ctx, dryRunKey{}, true) }

// IsDryRun reports whether a context comes from DryRun.
func IsDryRun(ctx context.Context) bool { return ctx.Value(dryRunKey{}) != nil }

// Page selects up to Limit rows that sort after After.
type Page struct {
	After string
	Limit int
}

// Scope selects what some teams own. The zero value selects nothing.
type Scope struct {
	All   bool
	Teams []int64
}

// ids returns the teams as a parameter that is null for all.
func (s Scope) ids() []int64 {
	if s.All {
		return nil
	}
	return append([]int64{}, s.Teams...)
}

type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Reader runs queries, either alone or inside a Read or a Write.
type Reader struct{ db querier }

// Tx is a write in progress.
type Tx struct {
	Reader
	// Version is what the registry's version becomes on commit. It is also
	// the id of whatever the write creates.
	Version int64
}

// Store is a connection to the registry.
type Store struct {
	Reader
	pool *pgxpool.Pool
	// writing queues this process's writes, so that they do not take up the
	// whole pool while they wait for the lock.
	writing chan struct{}
	// reporting limits usage reports to half of the pool's connections, so that a backlog of them cannot delay a snapshot.
	reporting chan struct{}

	changed, progressed signal
	stopWatching        context.CancelFunc
	watchers            sync.WaitGroup
}

// Open connects to Postgres and brings the schema up to date.
func Open(ctx context.Context, url string, log *slog.Logger) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	// The parser's error quotes the URL. After an unescaped @ or /, part of the password is
	// taken for the host or the database, which other errors quote.
	if err != nil || strings.Contains(config.ConnConfig.Host+config.ConnConfig.Database, "@") {
		return nil, errors.New("the Postgres URL is not valid; its form is postgres://USER:PASSWORD@HOST:PORT/DATABASE, with punctuation in the password percent-encoded")
	}
	if err := checkSessions(ctx, config.ConnConfig); err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	config.AfterConnect = prepareSession
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	if err := upgradeSchema(ctx, pool); err != nil {
		pool.Close()
		if ReadOnly(err) {
			err = ErrReadOnly
		}
		return nil, fmt.Errorf("prepare the registry in Postgres: %w", err)
	}
	s := &Store{Reader: Reader{pool}, pool: pool, writing: make(chan struct{}, 1), reporting: make(chan struct{}, max(1, config.MaxConns/2))}
	ctx, s.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
	s.watchers.Go(func() { s.listen(ctx, log) })
	s.watchers.Go(func() { s.watchWritable(ctx, log) })
	return s, nil
}

// Close releases the connections.
func (s *Store) Close() {
	s.stopWatching()
	s.watchers.Wait()
	s.pool.Close()
}

// Identity is what sets a registry apart from every other.
type Identity struct {
	ID string
	// SealedSeed is the encrypted source of backend users' passwords.
	SealedSeed []byte
}

// Identify returns the registry's identity. A registry that has none yet takes fresh as its identity.
func (s *Store) Identify(ctx context.Context, fresh Identity) (Identity, error) {
	// A read-only server is no error here: tenantd starts, and reports that it is not ready.
	if err := s.exec(ctx, "create the registry",
		`INSERT INTO registry (id, sealed_seed) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
		fresh.ID, fresh.SealedSeed); err != nil && !ReadOnly(err) {
		return Identity{}, err
	}
	return one(ctx, s.Reader, "read the registry's identity", pgx.RowToStructByPos[Identity],
		`SELECT id, sealed_seed FROM registry`)
}

// Version returns the registry's version.
func (r Reader) Version(ctx context.Context) (int64, error) {
	return one(ctx, r, "read the registry's version", pgx.RowTo[int64], `SELECT version FROM registry`)
}

// Write runs change under the registry's lock and returns the new version.
// change must talk to nothing but Postgres.
func (s *Store) Write(ctx context.Context, change func(Tx) error) (version int64, err error) {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	// The timeout takes the lock away from a process that is paused.
	begin := pgx.TxOptions{BeginQuery: `BEGIN ISOLATION LEVEL READ COMMITTED;
		SET LOCAL idle_in_transaction_session_timeout = '3s'; NOTIFY ` + changedChannel}
	err = pgx.BeginTxFunc(ctx, s.pool, begin, func(tx pgx.Tx) error {
		version, err = one(ctx, Reader{tx}, "lock the registry", pgx.RowTo[int64],
			`UPDATE registry SET version = next_stamp(version) RETURNING version`)
		if err != nil {
			return err
		}
		if err = change(Tx{Reader{tx}, version}); err == nil && IsDryRun(ctx) {
			return ErrDryRun
		}
		return err
	})
	return version, err
}

// Read runs queries that all see one version of the registry, and returns it.
func (s *Store) Read(ctx context.Context, read func(Reader) error) (version int64, err error) {
	options := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	err = pgx.BeginTxFunc(ctx, s.pool, options, func(tx pgx.Tx) error {
		if version, err = (Reader{tx}).Version(ctx); err != nil {
			return err
		}
		return read(Reader{tx})
	})
	return version, err
}

func (r Reader) exec(ctx context.Context, action, sql string, args ...any) error {
	_, err := r.db.Exec(ctx, sql, args...)
	return wrap(action, err)
}

// execOne is exec for a statement that must find a row.
func (r Reader) execOne(ctx context.Context, action, sql string, args ...any) error {
	tag, err := r.db.Exec(ctx, sql, args...)
	if err == nil && tag.RowsAffected() == 0 {
		err = ErrNotFound
	}
	return wrap(action, err)
}

// one runs a query and returns its first row, or ErrNotFound. action describes the query in errors.
func one[T any](ctx context.Context, r Reader, action string, scan pgx.RowToFunc[T], sql string, args ...any) (T, error) {
	rows, _ := r.db.Query(ctx, sql, args...) // rows returns the error again.
	value, err := pgx.CollectOneRow(rows, scan)
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNotFound
	}
	return value, wrap(action, err)
}

// many runs a query and returns all its rows.
func many[T any](ctx context.Context, r Reader, action string, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, _ := r.db.Query(ctx, sql, args...) // rows returns the error again.
	values, err := pgx.CollectRows(rows, scan)
	return values, wrap(action, err)
}

func wrap(action string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

// Storable returns text in a form that Postgres can store: without NUL bytes, and with "?" for invalid UTF-8.
func Storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "?")
}
