-- +goose Up

-- A report of a team's month reads one row for each tenant here. The history has
-- thousands for each.
CREATE TABLE usage_months (
    month          timestamptz NOT NULL,
    tenant_id      bigint   NOT NULL,

    operations     bigint   NOT NULL,
    received_bytes bigint   NOT NULL,
    sent_bytes     bigint   NOT NULL,
    hits           bigint   NOT NULL,
    misses         bigint   NOT NULL,
    evictions      bigint   NOT NULL,
    refusals       bigint[] NOT NULL,
    client         bigint[] NOT NULL,

    peak_memory_bytes bigint NOT NULL,
    peak_keys         bigint NOT NULL,
    PRIMARY KEY (month, tenant_id)
) WITH (fillfactor = 50);

INSERT INTO usage_months
SELECT date_trunc('month', start, 'UTC'), tenant_id, sum(operations), sum(received_bytes), sum(sent_bytes), sum(hits), sum(misses),
    sum(evictions), sum_each(refusals), sum_each(client), max(peak_memory_bytes), max(peak_keys)
FROM usage_history GROUP BY 1, 2;
