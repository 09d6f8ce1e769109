-- +goose Up

-- Counters follow the clock, so that a registry restored from a backup does
-- not repeat a value that it gave out after the backup was taken.
CREATE FUNCTION next_stamp(previous bigint) RETURNS bigint LANGUAGE sql
    RETURN greatest(previous + 1, (extract(epoch FROM clock_timestamp()) * 1000)::bigint);

-- One row. Every write locks it and raises its version.
CREATE TABLE registry (
    singleton   boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    id          text   NOT NULL,
    sealed_seed bytea  NOT NULL,
    version     bigint NOT NULL DEFAULT next_stamp(0)
);

CREATE TABLE clusters (
    id              bigint PRIMARY KEY,
    name            text COLLATE "C" NOT NULL UNIQUE,
    kind            text    NOT NULL,
    addrs           text[]  NOT NULL,
    username        text    NOT NULL,
    sealed_password bytea   NOT NULL,
    tls             boolean NOT NULL,
    max_tenants     integer NOT NULL,
    labels          jsonb   NOT NULL,
    user_tag        text    NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT now(),

    -- Written by the holder of the lease.
    observed         jsonb   NOT NULL,
    ready            boolean NOT NULL DEFAULT false,
    applied_version  bigint  NOT NULL DEFAULT 0,
    lease_holder     text    NOT NULL DEFAULT '',
    lease_term       bigint  NOT NULL DEFAULT 0,
    lease_expires_at timestamptz NOT NULL DEFAULT '-infinity'
);

CREATE TABLE teams (
    id                    bigint PRIMARY KEY,
    name                  text COLLATE "C" NOT NULL UNIQUE,
    budget_memory_bytes   bigint,
    budget_ops_per_second bigint,
    created_at            timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE tenants (
    id               bigint PRIMARY KEY,
    name             text COLLATE "C" NOT NULL UNIQUE,
    team_id          bigint NOT NULL REFERENCES teams,
    mode             text   NOT NULL,
    state            text   NOT NULL CHECK (state IN ('creating', 'active', 'deleting')),
    -- Nodes must reach this version before the tenant leaves its state.
    state_version    bigint NOT NULL,
    memory_bytes     bigint NOT NULL,
    ops_per_second   bigint NOT NULL,
    bytes_per_second bigint NOT NULL,
    connections      bigint NOT NULL,
    policy           jsonb  NOT NULL,
    epoch            bigint NOT NULL,
    home             text   NOT NULL,
    partitions       jsonb  NOT NULL,
    created_at       timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON tenants (team_id, name);

CREATE TABLE databases (
    tenant_id  bigint  NOT NULL REFERENCES tenants ON DELETE CASCADE,
    cluster_id bigint  NOT NULL REFERENCES clusters,
    number     integer NOT NULL CHECK (number > 0),
    -- How many of the tenant's 4,096 partitions memory is reserved for.
    partitions integer NOT NULL,
    user_tag   text    NOT NULL,
    -- Set once the database was found empty and its users exist.
    ready      boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant_id, cluster_id),
    UNIQUE (cluster_id, number)
);

CREATE TABLE credentials (
    id          text COLLATE "C" PRIMARY KEY,
    tenant_id   bigint  NOT NULL REFERENCES tenants ON DELETE CASCADE,
    secret_hash text    NOT NULL UNIQUE,
    read_only   boolean NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON credentials (tenant_id, id);

-- The gateways that a write waits for. Each poll renews its row.
CREATE UNLOGGED TABLE gateways (
    id         text PRIMARY KEY,
    poll       text   NOT NULL,
    applied    bigint NOT NULL,
    expires_at timestamptz NOT NULL
);
