package devstack_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func execSQL(t *testing.T, url, statement string) error {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	devtest.Check(t, err)
	_, err = conn.Exec(t.Context(), statement)
	return errors.Join(err, conn.Close(t.Context()))
}

func TestDatabasesAreSeparateAndSurviveARestart(t *testing.T) {
	t.Parallel()
	postgres := devtest.Postgres(t)
	used, err := postgres.NewDatabase(t.Context())
	devtest.Check(t, err)
	devtest.Check(t, execSQL(t, used, "CREATE TABLE marker ()"))
	devtest.Check(t, postgres.Restart(t.Context()))
	devtest.Check(t, execSQL(t, used, "SELECT FROM marker"))

	fresh, err := postgres.NewDatabase(t.Context())
	devtest.Check(t, err)
	if execSQL(t, fresh, "SELECT FROM marker") == nil {
		t.Error("a new database has another's table")
	}
}
