package tools

// Valkey is the engine, with its command-line client and load generator.
func Valkey() Tool {
	return Tool{
		name:     "Valkey",
		programs: []string{"valkey-server", "valkey-cli", "valkey-benchmark"},
		oldest:   version{9, 1},
		usual: []string{
			"/usr/bin", "/usr/local/bin", "/opt/homebrew/opt/valkey/bin",
			"/usr/local/opt/valkey/bin", "/home/linuxbrew/.linuxbrew/opt/valkey/bin",
		},
		conda:  "valkey-server=9.1.0",
		advice: "`brew install valkey`, or a release from valkey.io",
	}
}

// Redis is the oldest server that a tenant can adopt. Only tests need it.
func Redis() Tool {
	return Tool{
		name:     "Redis",
		programs: []string{"redis-server"},
		oldest:   version{7, 0},
		newest:   version{7, 0},
		usual:    []string{"/usr/bin", "/usr/local/bin"},
		conda:    "redis-server=7.0.11",
		advice:   "`apt-get install redis-server` on Debian 12 or Ubuntu 24.04",
	}
}

// OldRedis is a server that is too old to adopt, whose data can still be imported. Only tests need it.
func OldRedis() Tool {
	return Tool{
		name:     "Old-Redis",
		programs: []string{"redis-server"},
		oldest:   version{6, 2},
		newest:   version{6, 2},
		usual:    []string{"/opt/homebrew/opt/redis@6.2/bin", "/usr/local/opt/redis@6.2/bin"},
		conda:    "redis-server=6.2.6",
		advice:   "a release of Redis 6.2 from redis.io",
	}
}

// Postgres is the registry's server.
func Postgres() Tool {
	return Tool{
		name:     "Postgres",
		programs: []string{"postgres", "initdb"},
		oldest:   version{14, 0},
		usual: []string{
			"/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin",
			"/usr/local/opt/postgresql*/bin", "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
		},
		conda:       "postgresql=18.6",
		advice:      "`apt-get install postgresql` or `brew install postgresql@18`",
		refusesRoot: true,
	}
}

// Promtool checks Prometheus's files, and has the server beside it. Only tests need it.
func Promtool() Tool {
	return Tool{
		name:     "Prometheus",
		programs: []string{"promtool", "prometheus"},
		oldest:   version{2, 34},
		// conda-forge's package has no promtool. Debian 13 gives it a package of its own.
		debian: []string{"prometheus", "promtool"},
		advice: "`apt-get install prometheus` or `brew install prometheus`",
	}
}

// Helm renders the chart. Only tests need it.
func Helm() Tool {
	return Tool{
		name:            "Helm",
		programs:        []string{"helm"},
		versionArgument: "version",
		oldest:          version{4, 0},
		conda:           "kubernetes-helm=4.2.0",
		advice:          "`brew install helm`, or a release from helm.sh",
	}
}

// Compose reads the Compose file, for which it needs no container engine. Only tests need it.
func Compose() Tool {
	return Tool{
		name:            "Compose",
		programs:        []string{"docker-compose"},
		versionArgument: "version",
		oldest:          version{5, 0},
		usual:           []string{"/usr/libexec/docker/cli-plugins"},
		unstamped:       "version dev", // conda-forge's build
		conda:           "docker-compose=5.5.1",
		advice:          "`brew install docker-compose`, or Docker's package docker-compose-plugin",
	}
}
