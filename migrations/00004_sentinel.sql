-- +goose Up

-- How to ask the Sentinels, with their password sealed. Where it is set, addrs are Sentinels.
ALTER TABLE clusters ADD COLUMN sentinel jsonb;
