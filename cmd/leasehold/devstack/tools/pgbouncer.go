package tools

// PgBouncer is a connection pooler for Postgres. Only tests need it.
func PgBouncer() Tool {
	return Tool{
		name:        "PgBouncer",
		programs:    []string{"pgbouncer"},
		oldest:      version{1, 16},
		usual:       []string{"/usr/sbin", "/opt/homebrew/bin", "/usr/local/bin"},
		debian:      []string{"pgbouncer"},
		libraries:   `lib(event|c-?ares)[\w.-]*`,
		advice:      "`apt-get install pgbouncer` or `brew install pgbouncer`",
		refusesRoot: true,
	}
}
