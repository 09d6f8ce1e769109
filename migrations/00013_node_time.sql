-- +goose Up

ALTER TABLE usage_totals ADD COLUMN node_micros bigint NOT NULL DEFAULT 0;
ALTER TABLE usage_history ADD COLUMN node_micros bigint NOT NULL DEFAULT 0;
ALTER TABLE usage_months ADD COLUMN node_micros bigint NOT NULL DEFAULT 0;

-- Each tenant's node time on each node, by the minute. A report adds to it only when
-- it leaves usage_recent, so that one write here stands for many reports.
CREATE UNLOGGED TABLE node_time (
    cluster   text        NOT NULL,
    node      text        NOT NULL,
    start     timestamptz NOT NULL,
    tenant_id bigint      NOT NULL,
    micros    bigint      NOT NULL,
    PRIMARY KEY (cluster, node, start, tenant_id)
);

-- The name of the command that ran away. It is empty for a script.
ALTER TABLE runaway_scripts ADD COLUMN command text NOT NULL DEFAULT '';
