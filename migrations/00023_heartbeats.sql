-- +goose Up

-- A gateway's row now outlasts the gateway, so that one which has died stays listed.
ALTER TABLE gateways
    -- When it first appeared. One that is restarted under the same name keeps the time of the one before.
    ADD COLUMN joined_at timestamptz NOT NULL DEFAULT now(),
    -- Its latest heartbeat, and when that came.
    ADD COLUMN heard_at  timestamptz,
    ADD COLUMN heartbeat jsonb   NOT NULL DEFAULT '{}',
    ADD COLUMN draining  boolean NOT NULL DEFAULT false,
    -- Its last poll ended because the connection was closed.
    ADD COLUMN hung_up   boolean NOT NULL DEFAULT false;
