package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

// StartPgBouncer puts a pooler in front of a server, with further settings such as
// "pool_mode = session". It returns the URL that leads through it to the first database.
func (h *Host) StartPgBouncer(ctx context.Context, server *Postgres, settings ...string) (string, error) {
	bin, err := tools.PgBouncer().Find(ctx)
	if err != nil {
		return "", err
	}
	config := postgresConfig{name: h.nextName("pgbouncer"), password: server.config.password}
	if config.port, err = h.portOrFree(0); err != nil {
		return "", err
	}
	home, err := h.openPostgresHome(config.name) // it refuses root, as Postgres does
	if err != nil {
		return "", fmt.Errorf("prepare the folder of %s: %w", config.name, err)
	}
	for name, text := range map[string]string{
		"users": fmt.Sprintf("%q %q\n", postgresUser, config.password),
		"pgbouncer.ini": fmt.Sprintf(`[databases]
* = host=%[1]s port=%[2]d
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %[4]s
%[5]s
`, loopback, server.config.port, config.port, home.childPath("users"), strings.Join(settings, "\n")),
	} {
		if err := errors.Join(os.WriteFile(home.path(name), []byte(text), 0o600), home.handOver(name)); err != nil {
			return "", err
		}
	}
	program := home.program(config.name, filepath.Join(bin, "pgbouncer"), home.childPath("pgbouncer.ini"))
	program.Ready = func(ctx context.Context) error { return config.exec(ctx, "SELECT 1") }
	_, err = h.Run(ctx, program)
	return config.url("postgres"), err
}
