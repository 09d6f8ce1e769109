-- +goose Up

-- What the tenant's applications counted for themselves, as usage.ClientCounts.
ALTER TABLE usage_totals ADD COLUMN client bigint[] NOT NULL DEFAULT '{}';
ALTER TABLE usage_history ADD COLUMN client bigint[] NOT NULL DEFAULT '{}';
