package devtest

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/store"
)

// Postgres starts an empty server for this test alone. Database is cheaper.
func Postgres(t testing.TB) *devstack.Postgres {
	t.Helper()
	postgres, err := Host(t).StartPostgres(t.Context())
	Check(t, err)
	return postgres
}

// Database returns the URL of a new, empty database on a shared Postgres.
func Database(t testing.TB) string {
	t.Helper()
	postgres, err := inCommon(t).postgres()
	Check(t, err)
	url, err := postgres.NewDatabase(t.Context())
	Check(t, err)
	return url
}

// Registry is Database with tenantd's schema in it already, which saves tenantd most of its start.
// It is dropped when the test ends, since a hundred of them would take a gigabyte.
func Registry(t testing.TB) string {
	t.Helper()
	postgres, err := inCommon(t).postgres()
	Check(t, err)
	original, err := shared.registry()
	Check(t, err)
	url, err := postgres.CopyDatabase(t.Context(), original)
	Check(t, err)
	t.Cleanup(func() { Check(t, postgres.DropDatabase(context.Background(), url)) })
	return url
}

// makeTemplate starts a server, prepares its first database, and stops it so that it can be copied.
func makeTemplate(host *devstack.Host, prepare func(ctx context.Context, url string) error) (*devstack.Postgres, error) {
	ctx := context.Background()
	postgres, err := host.StartPostgres(ctx)
	if err != nil {
		return nil, err
	}
	return postgres, errors.Join(prepare(ctx, postgres.URL()), postgres.Stop())
}

func createSchema(ctx context.Context, url string) error {
	registry, err := store.Open(ctx, url, slog.New(slog.DiscardHandler))
	if err == nil {
		registry.Close()
	}
	return err
}

// makeCheap takes from a server what costs time and is of no use in one that lasts for minutes.
func makeCheap(ctx context.Context, url string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	verifier, err := quickVerifier(conn.Config().Password)
	if err != nil {
		return err
	}
	for _, statement := range []string{
		"ALTER ROLE CURRENT_USER PASSWORD '" + verifier + "'",
		// It is a third of the files to copy.
		"ALTER DATABASE template0 IS_TEMPLATE false",
		"DROP DATABASE template0",
		"ALTER SYSTEM SET autovacuum = off",
		// A session would plan each statement five times before it kept a plan.
		"ALTER SYSTEM SET plan_cache_mode = force_generic_plan",
		"ALTER SYSTEM SET max_wal_size = '128MB'",
		"ALTER SYSTEM SET full_page_writes = off",
	} {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// quickVerifier returns a password as Postgres stores it for SCRAM, but hashed once. The usual
// 4,096 rounds are repeated by the client for each connection, and are slow under the race detector.
func quickVerifier(password string) (string, error) {
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, password, salt, 1, sha256.Size)
	if err != nil {
		return "", err
	}
	derive := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored, encode := sha256.Sum256(derive("Client Key")), base64.StdEncoding.EncodeToString
	return "SCRAM-SHA-256$1:" + encode(salt) + "$" + encode(stored[:]) + ":" + encode(derive("Server Key")), nil
}
