-- +goose Up

-- Why tenantd turned the tenant's scripts off. Empty if it did not.
ALTER TABLE tenants ADD COLUMN scripts_suspended text NOT NULL DEFAULT '';

CREATE TABLE key_limits (
    tenant_id      bigint NOT NULL REFERENCES tenants ON DELETE CASCADE,
    key            bytea  NOT NULL,
    ops_per_second bigint NOT NULL,
    PRIMARY KEY (tenant_id, key)
);

-- The tables below are written outside the registry's lock. They have no
-- foreign keys, so that a report never waits for a write, and so that history
-- outlasts its tenant.

-- Adds two arrays element by element. The shorter counts as padded with zeros.
CREATE FUNCTION add_each(a bigint[], b bigint[]) RETURNS bigint[] LANGUAGE sql IMMUTABLE STRICT
    RETURN ARRAY(SELECT coalesce(x, 0) + coalesce(y, 0) FROM unnest(a, b) WITH ORDINALITY AS pair (x, y, i) ORDER BY i);
CREATE AGGREGATE sum_each(bigint[]) (SFUNC = add_each, STYPE = bigint[]);

-- The last report that was counted from each gateway.
CREATE TABLE usage_reporters (
    gateway     text PRIMARY KEY,
    serial      bigint NOT NULL,
    reported_at timestamptz NOT NULL
);

-- A tenant's counts since it was created, and its latest memory reading. The
-- names say whose history it is once the tenant, or the team, is gone.
CREATE TABLE usage_totals (
    tenant_id      bigint PRIMARY KEY,
    tenant         text   NOT NULL,
    team_id        bigint NOT NULL,
    team           text   NOT NULL,
    reported_at    timestamptz NOT NULL,

    operations     bigint   NOT NULL,
    received_bytes bigint   NOT NULL,
    sent_bytes     bigint   NOT NULL,
    hits           bigint   NOT NULL,
    misses         bigint   NOT NULL,
    evictions      bigint   NOT NULL,
    refusals       bigint[] NOT NULL,
    latency        bigint[] NOT NULL,

    -- Both are null until the first reading.
    measured_at    timestamptz,
    memory         jsonb
) WITH (fillfactor = 50);

-- Each count is in exactly one row: rolling up moves it to a wider one.
CREATE TABLE usage_history (
    tenant_id      bigint      NOT NULL,
    start          timestamptz NOT NULL,
    width          interval    NOT NULL,

    operations     bigint   NOT NULL,
    received_bytes bigint   NOT NULL,
    sent_bytes     bigint   NOT NULL,
    hits           bigint   NOT NULL,
    misses         bigint   NOT NULL,
    evictions      bigint   NOT NULL,
    refusals       bigint[] NOT NULL,
    latency        bigint[] NOT NULL,

    peak_memory_bytes bigint NOT NULL,
    peak_keys         bigint NOT NULL,
    PRIMARY KEY (tenant_id, start, width)
);
CREATE INDEX ON usage_history (width, start);

-- The last minute's reports, from which present rates are worked out.
CREATE UNLOGGED TABLE usage_recent (
    tenant_id   bigint NOT NULL,
    gateway     text   NOT NULL,
    serial      bigint NOT NULL,
    reported_at timestamptz NOT NULL,
    report      jsonb  NOT NULL
);
CREATE INDEX ON usage_recent (tenant_id);

CREATE TABLE slow_commands (
    -- A node numbers its entries from 0 at each start, and has a new run id.
    run_id       text   NOT NULL,
    entry        bigint NOT NULL,
    tenant_id    bigint NOT NULL,
    at           timestamptz NOT NULL,
    microseconds bigint NOT NULL,
    command      text   NOT NULL,
    key          bytea,
    key_cut      boolean NOT NULL,
    PRIMARY KEY (run_id, entry)
);
CREATE INDEX ON slow_commands (tenant_id, at, entry);

-- The last time that a script ran away on a node.
CREATE TABLE runaway_scripts (
    tenant_id   bigint  NOT NULL,
    cluster     text    NOT NULL,
    node        text    NOT NULL,
    sha         text    NOT NULL,
    -- Whether a gateway killed it.
    killed      boolean NOT NULL,
    at          timestamptz NOT NULL,
    reported_at timestamptz NOT NULL,
    outcome     text    NOT NULL,
    PRIMARY KEY (tenant_id, cluster, node, sha, killed)
);
CREATE INDEX ON runaway_scripts (cluster) WHERE outcome = 'pending';
