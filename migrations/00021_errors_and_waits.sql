-- +goose Up

-- The column refusals now has the errors of every usage.Reason. Its first nine are the refusals that it had.
ALTER TABLE usage_totals
    ADD commands    bigint   NOT NULL DEFAULT 0,
    ADD waits       bigint[] NOT NULL DEFAULT '{}',
    ADD wait_micros bigint[] NOT NULL DEFAULT '{}';
ALTER TABLE usage_history
    ADD commands    bigint   NOT NULL DEFAULT 0,
    ADD waits       bigint[] NOT NULL DEFAULT '{}',
    ADD wait_micros bigint[] NOT NULL DEFAULT '{}';
ALTER TABLE usage_months
    ADD commands    bigint   NOT NULL DEFAULT 0,
    ADD waits       bigint[] NOT NULL DEFAULT '{}',
    ADD wait_micros bigint[] NOT NULL DEFAULT '{}';
