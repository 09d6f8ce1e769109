-- +goose Up

ALTER TABLE databases
    -- An external cluster's database 0 can be adopted.
    DROP CONSTRAINT databases_number_check,
    ADD CHECK (number >= 0),
    -- During a migration, the users of the next epoch and of the last.
    ADD COLUMN next_user_tag   text    NOT NULL DEFAULT '',
    ADD COLUMN fenced_user_tag text    NOT NULL DEFAULT '',
    -- Set for one that a migration has left behind, until it is wiped.
    ADD COLUMN leaving         boolean NOT NULL DEFAULT false,
    -- Nodes must reach this version before it is ready, or wiped.
    ADD COLUMN state_version   bigint  NOT NULL DEFAULT 0;

-- The nodes' own notify-keyspace-events, for as long as a migration has changed it.
ALTER TABLE clusters ADD COLUMN own_notifications text;

CREATE TABLE migrations (
    id               text COLLATE "C" PRIMARY KEY,
    tenant_id        bigint  NOT NULL REFERENCES tenants ON DELETE CASCADE,
    strategy         text    NOT NULL,
    source           jsonb   NOT NULL,
    target           jsonb   NOT NULL,
    settings         jsonb   NOT NULL,
    phase            text    NOT NULL CHECK (phase IN ('dual_write', 'ready', 'switched', 'done', 'cancelled')),
    -- Set until a migration that has ended needs no mover any more.
    active           boolean NOT NULL DEFAULT true,
    -- A switch or a rollback that the mover has yet to answer, and why it refused the last.
    request          text    NOT NULL DEFAULT '',
    refusal          text    NOT NULL DEFAULT '',
    -- Set from before the first user is fenced until a new epoch is committed.
    fencing          boolean NOT NULL DEFAULT false,
    mover_tag        text    NOT NULL DEFAULT '',
    progress         jsonb   NOT NULL DEFAULT '{}',
    created_at       timestamptz NOT NULL DEFAULT now(),
    switched_at      timestamptz,
    ended_at         timestamptz,
    lease_holder     text    NOT NULL DEFAULT '',
    lease_term       bigint  NOT NULL DEFAULT 0,
    lease_expires_at timestamptz NOT NULL DEFAULT '-infinity'
);
CREATE UNIQUE INDEX ON migrations (tenant_id) WHERE active;
CREATE INDEX ON migrations (tenant_id, id);

-- The tenantds that can take a migration. Each renews its row.
CREATE UNLOGGED TABLE movers (
    holder     text PRIMARY KEY,
    expires_at timestamptz NOT NULL
);
