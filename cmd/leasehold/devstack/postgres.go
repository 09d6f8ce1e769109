package devstack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

const postgresUser = "leasehold"

// Postgres is a running Postgres server. Pause freezes only the process that
// accepts connections, and not the sessions that are open.
type Postgres struct {
	*Process
	config postgresConfig
	home   postgresHome
}

type postgresConfig struct {
	name     string
	port     int
	password string
	// durable makes the data survive a crash of the machine.
	durable bool
}

// StartPostgres starts a new, empty server.
func (h *Host) StartPostgres(ctx context.Context) (*Postgres, error) {
	return h.startPostgres(ctx, postgresConfig{name: h.nextName("postgres"), password: rand.Text()})
}

// URL returns the address, with the password, of the server's first database.
func (p *Postgres) URL() string { return p.config.url("postgres") }

// NewDatabase creates an empty database and returns its URL.
func (p *Postgres) NewDatabase(ctx context.Context) (string, error) {
	return p.createDatabase(ctx, "template1")
}

// CopyDatabase copies the database that a URL names, to which nobody may be connected, and returns the copy's URL.
func (p *Postgres) CopyDatabase(ctx context.Context, original string) (string, error) {
	config, err := pgx.ParseConfig(original)
	if err != nil {
		return "", fmt.Errorf("copy a database: %w", err)
	}
	return p.createDatabase(ctx, config.Database)
}

// DropDatabase deletes the database that a URL names, and ends its sessions.
func (p *Postgres) DropDatabase(ctx context.Context, url string) error {
	config, err := pgx.ParseConfig(url)
	if err == nil {
		err = p.config.exec(ctx, "DROP DATABASE "+pgx.Identifier{config.Database}.Sanitize()+" WITH (FORCE)")
	}
	if err != nil {
		return fmt.Errorf("drop a database: %w", err)
	}
	return nil
}

func (p *Postgres) createDatabase(ctx context.Context, template string) (string, error) {
	name := "db_" + strings.ToLower(rand.Text())
	if err := p.config.exec(ctx, "CREATE DATABASE "+name+" TEMPLATE "+pgx.Identifier{template}.Sanitize()); err != nil {
		return "", fmt.Errorf("create a database: %w", err)
	}
	return p.config.url(name), nil
}

func (c postgresConfig) url(database string) string {
	address := url.URL{
		Scheme: "postgres", User: url.UserPassword(postgresUser, c.password),
		Host: Addr(c.port), Path: database, RawQuery: "sslmode=disable",
	}
	return address.String()
}

func (c postgresConfig) exec(ctx context.Context, statement string) error {
	conn, err := pgx.Connect(ctx, c.url("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// startPostgres starts the server with the given name, on the data that an
// earlier one of that name left.
func (h *Host) startPostgres(ctx context.Context, config postgresConfig) (*Postgres, error) {
	bin, err := tools.Postgres().Find(ctx)
	if err != nil {
		return nil, err
	}
	if config.port, err = h.portOrFree(config.port); err != nil {
		return nil, err
	}
	home, err := h.openPostgresHome(config.name)
	if err != nil {
		return nil, fmt.Errorf("prepare the folder of %s: %w", config.name, err)
	}
	if h.PostgresTemplate != nil {
		config.password, err = home.copyFrom(h.PostgresTemplate)
	} else if _, err = os.Stat(home.path("data")); errors.Is(err, fs.ErrNotExist) {
		err = h.initdb(ctx, bin, home, config)
	}
	if err != nil {
		return nil, fmt.Errorf("create the data of %s: %w", config.name, err)
	}
	program := home.program(config.name, filepath.Join(bin, "postgres"),
		"-D", home.childPath("data"), "-h", loopback, "-p", strconv.Itoa(config.port),
		"-c", "unix_socket_directories=",
		"-c", "fsync="+strconv.FormatBool(config.durable),
		"-c", "max_connections=300",
		"-c", "shared_buffers=32MB",
		// The default leaves files in /dev/shm when the server is killed.
		"-c", "dynamic_shared_memory_type=mmap")
	// Unlike SIGTERM, these do not wait for clients; unlike SIGKILL, they take
	// the server's own children along.
	program.stopSignal, program.orphanSignal = syscall.SIGINT, syscall.SIGQUIT
	program.Ready = func(ctx context.Context) error { return config.exec(ctx, "SELECT 1") }
	process, err := h.Run(ctx, program)
	if err != nil {
		return nil, err
	}
	return &Postgres{Process: process, config: config, home: home}, nil
}

// initdb works in a draft folder, so that an interrupted run is never taken
// for data.
func (h *Host) initdb(ctx context.Context, bin string, home postgresHome, config postgresConfig) error {
	if err := os.RemoveAll(home.path("draft")); err != nil {
		return err
	}
	if err := os.WriteFile(home.path("password"), []byte(config.password), 0o600); err != nil {
		return err
	}
	if err := home.handOver("password"); err != nil {
		return err
	}
	program := home.program(config.name+"-initdb", filepath.Join(bin, "initdb"),
		"--pgdata", home.childPath("draft"), "--username", postgresUser, "--pwfile", home.childPath("password"),
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync")
	program.finishes = true
	process, err := h.Run(ctx, program)
	if err != nil {
		return err
	}
	state, err := process.Wait(ctx)
	if err != nil {
		return err
	}
	if !state.Success() {
		return fmt.Errorf("initdb failed (%s):\n%s", state, process.LogTail(8))
	}
	return errors.Join(os.Remove(home.path("password")), os.Rename(home.path("draft"), home.path("data")))
}
