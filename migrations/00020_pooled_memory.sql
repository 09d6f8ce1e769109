-- +goose Up
ALTER TABLE usage_history
    ADD COLUMN peak_borrowed_bytes    bigint NOT NULL DEFAULT 0,
    ADD COLUMN peak_needed_bytes      bigint NOT NULL DEFAULT 0,
    ADD COLUMN peak_unevictable_bytes bigint NOT NULL DEFAULT 0,
    ADD COLUMN peak_ops_per_second    bigint NOT NULL DEFAULT 0,
    ADD COLUMN peak_connections       bigint NOT NULL DEFAULT 0;

ALTER TABLE usage_months
    ADD COLUMN peak_borrowed_bytes bigint NOT NULL DEFAULT 0,
    ADD COLUMN borrowed_byte_hours float8 NOT NULL DEFAULT 0;

-- What one gateway last said of a tenant, and until when each figure counts. The gateway is a hash of its id.
CREATE TYPE gateway_load AS (gateway bigint, ops_per_second bigint, ops_until timestamptz, connections bigint, connections_until timestamptz);

ALTER TABLE usage_totals
    -- A report adds these up, for the peaks over all gateways.
    ADD COLUMN loads gateway_load[] NOT NULL DEFAULT '{}',
    -- What was borrowed between the last two reports. The statement that sets it adds it to usage_months.
    ADD COLUMN last_borrowed_byte_hours float8 NOT NULL DEFAULT 0,
    -- When usage_peaks began to follow the tenant.
    ADD COLUMN peaks_since timestamptz NOT NULL DEFAULT now();

-- The peaks of history again, by the day of UTC and for a week, so that advice for
-- every tenant at once reads eight rows for each instead of thousands.
CREATE TABLE usage_peaks (
    tenant_id              bigint      NOT NULL,
    day                    timestamptz NOT NULL,
    peak_memory_bytes      bigint      NOT NULL,
    peak_needed_bytes      bigint      NOT NULL,
    peak_unevictable_bytes bigint      NOT NULL,
    peak_ops_per_second    bigint      NOT NULL,
    peak_connections       bigint      NOT NULL,
    -- Whether each quota refused anything, in which case the peak is less than was wanted.
    refused_memory         boolean     NOT NULL,
    refused_ops            boolean     NOT NULL,
    refused_connections    boolean     NOT NULL,
    PRIMARY KEY (tenant_id, day)
) WITH (fillfactor = 80);

-- Each tenant's latest hit-rate curve.
CREATE TABLE usage_curves (
    tenant_id    bigint PRIMARY KEY,
    measured_at  timestamptz NOT NULL,
    curve        jsonb       NOT NULL,
    -- The memory that was needed by the latest curve that had points, and when that was measured.
    needed_bytes bigint,
    needed_at    timestamptz
) WITH (fillfactor = 50);
