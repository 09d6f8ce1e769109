-- +goose Up

CREATE TABLE tokens (
    id          text COLLATE "C" PRIMARY KEY,
    team_id     bigint NOT NULL REFERENCES teams ON DELETE CASCADE,
    name        text   NOT NULL,
    role        text   NOT NULL CHECK (role IN ('owner', 'member', 'viewer')),
    secret_hash text   NOT NULL UNIQUE,
    created_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON tokens (team_id, id);

-- A rule goes with its tenant or cluster. Left without it, it would cover more.
CREATE TABLE faults (
    id         text COLLATE "C" PRIMARY KEY,
    kind       text             NOT NULL,
    percent    double precision NOT NULL,
    latency_ms bigint           NOT NULL,
    tenant_id  bigint REFERENCES tenants ON DELETE CASCADE,
    cluster_id bigint REFERENCES clusters ON DELETE CASCADE,
    node       text NOT NULL,
    zone       text NOT NULL,
    rack       text NOT NULL,
    command    text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL
);

-- An entry outlasts whatever it names, so it refers to no other table.
CREATE TABLE audit (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at      timestamptz NOT NULL DEFAULT now(),
    actor   text NOT NULL,
    action  text NOT NULL,
    subject text NOT NULL,
    -- The team that may read it, or 0. Unlike its name, the id is never reused.
    team_id bigint NOT NULL,
    team    text   NOT NULL,
    before  jsonb,
    after   jsonb
);
CREATE INDEX ON audit (team_id, id);
CREATE INDEX ON audit (at);
