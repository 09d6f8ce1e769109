-- +goose Up

ALTER TABLE teams ADD COLUMN description text NOT NULL DEFAULT '';

ALTER TABLE tenants
    ADD COLUMN description text NOT NULL DEFAULT '',
    -- Why an admin has suspended it. Empty if none has.
    ADD COLUMN suspended   text NOT NULL DEFAULT '';

ALTER TABLE credentials
    ADD COLUMN description text NOT NULL DEFAULT '',
    ADD COLUMN expires_at  timestamptz;

-- An admin's token has no team.
ALTER TABLE tokens
    ALTER COLUMN team_id DROP NOT NULL,
    DROP CONSTRAINT tokens_role_check,
    ADD CHECK (CASE WHEN team_id IS NULL THEN role = 'admin' ELSE role IN ('owner', 'member', 'viewer') END),
    ADD COLUMN expires_at   timestamptz,
    ADD COLUMN last_used_at timestamptz;

-- An entry can name a key, and jsonb cannot hold a zero byte.
ALTER TABLE audit ALTER COLUMN before TYPE json, ALTER COLUMN after TYPE json;

-- A person, by email, or everybody in one of the identity provider's groups.
CREATE TABLE members (
    id         text COLLATE "C" PRIMARY KEY,
    team_id    bigint NOT NULL REFERENCES teams ON DELETE CASCADE,
    email      text   NOT NULL,
    group_name text   NOT NULL,
    role       text   NOT NULL CHECK (role IN ('owner', 'member', 'viewer')),
    created_at timestamptz NOT NULL DEFAULT now(),
    CHECK ((email = '') <> (group_name = '')),
    UNIQUE (team_id, email, group_name)
);
CREATE INDEX ON members (email);
CREATE INDEX ON members (group_name);

CREATE TABLE budget_requests (
    id             text COLLATE "C" PRIMARY KEY,
    team_id        bigint NOT NULL REFERENCES teams ON DELETE CASCADE,
    memory_bytes   bigint,
    ops_per_second bigint,
    reason         text NOT NULL,
    state          text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'approved', 'declined', 'withdrawn')),
    requested_by   text NOT NULL,
    created_at     timestamptz NOT NULL DEFAULT now(),
    decided_by     text NOT NULL DEFAULT '',
    note           text NOT NULL DEFAULT '',
    decided_at     timestamptz
);
CREATE INDEX ON budget_requests (team_id, id);

-- Each memory quota that a tenant has had. It outlasts the tenant, for the monthly report.
CREATE TABLE reservations (
    tenant_id    bigint NOT NULL,
    tenant       text COLLATE "C" NOT NULL,
    team_id      bigint NOT NULL,
    memory_bytes bigint NOT NULL,
    since        timestamptz NOT NULL,
    until        timestamptz NOT NULL DEFAULT 'infinity'
);
CREATE INDEX ON reservations (team_id, until);
CREATE UNIQUE INDEX ON reservations (tenant_id) WHERE until = 'infinity';
INSERT INTO reservations (tenant_id, tenant, team_id, memory_bytes, since)
    SELECT id, name, team_id, memory_bytes, created_at FROM tenants WHERE state = 'active';

-- What a create answered, under a key that only its caller can make again.
CREATE TABLE receipts (
    id         text PRIMARY KEY,
    sealed     bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON receipts (created_at);

-- The tables below are written outside the registry's lock.

-- A browser that is signed in, or a link that signs one in. With neither a token nor
-- a person, it is for tenantd's own admin token.
CREATE TABLE sessions (
    secret_hash text PRIMARY KEY,
    is_link     boolean NOT NULL,
    token_id    text COLLATE "C" REFERENCES tokens ON DELETE CASCADE,
    person      jsonb,
    expires_at  timestamptz NOT NULL
);
CREATE INDEX ON sessions (token_id);

CREATE TABLE credential_uses (
    credential_id text COLLATE "C" PRIMARY KEY,
    used_at       timestamptz NOT NULL
);

CREATE TABLE refused_commands (
    tenant_id bigint NOT NULL,
    command   text   NOT NULL,
    code      text   NOT NULL,
    count     bigint NOT NULL,
    -- The rest is of the latest.
    at        timestamptz NOT NULL,
    message   text NOT NULL,
    client    text NOT NULL,
    PRIMARY KEY (tenant_id, command, code)
);

ALTER TABLE gateways
    ADD COLUMN name      text NOT NULL DEFAULT '',
    ADD COLUMN polled_at timestamptz NOT NULL DEFAULT now();
