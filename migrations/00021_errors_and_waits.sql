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

-- The times that a command failed for one reason. It replaces refused_commands, to which a tenantd of an
-- earlier release goes on writing until it is replaced.
CREATE TABLE command_errors (
    tenant_id bigint NOT NULL,
    command   text   NOT NULL,
    reason    text   NOT NULL,
    count     bigint NOT NULL,
    -- These are of the latest.
    at        timestamptz NOT NULL,
    code      text NOT NULL,
    message   text NOT NULL,
    client    text NOT NULL,
    -- senders has the latest, and one more than are shown if there is one. more_senders says that a gateway left some out.
    senders      jsonb   NOT NULL DEFAULT '[]',
    more_senders boolean NOT NULL DEFAULT false,
    PRIMARY KEY (tenant_id, command, reason)
);

-- Earlier releases gave an error no reason but its text.
CREATE FUNCTION reason_in_text(code text, message text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE
        WHEN message LIKE '%fault rule%' THEN 'fault_rule'
        WHEN code = 'THROTTLED' AND message LIKE 'hot key%' THEN 'hot_key'
        WHEN code = 'THROTTLED' AND message LIKE '%ops_per_second%' THEN 'ops_quota'
        WHEN code = 'THROTTLED' AND message LIKE '%bytes_per_second%' THEN 'bytes_quota'
        WHEN code = 'THROTTLED' THEN 'node_share'
        WHEN code = 'OOM' THEN 'memory_quota'
        WHEN code = 'CROSSSLOT' THEN 'cross_slot'
        WHEN code = 'UNAVAILABLE' THEN 'node_down'
        WHEN code = 'TIMEOUT' THEN 'timeout'
        WHEN message ~ 'script.* (stopped|stalled)' THEN 'runaway_script'
        WHEN message ~ '\mstall' THEN 'would_stall'
        WHEN code = 'NOPERM' THEN 'not_allowed'
        ELSE 'command_error'
    END;

WITH moved AS (DELETE FROM refused_commands RETURNING *, reason_in_text(code, message) AS reason)
INSERT INTO command_errors (tenant_id, command, reason, count, at, code, message, client)
SELECT DISTINCT ON (tenant_id, command, reason)
    tenant_id, command, reason, sum(count) OVER (PARTITION BY tenant_id, command, reason), at, code, message, client
FROM moved ORDER BY tenant_id, command, reason, at DESC;

DROP FUNCTION reason_in_text;

-- Adds the time, and the description of its credential, to a usage.Sender. A credential can be revoked later.
CREATE FUNCTION describe_sender(tenant bigint, sender jsonb, at timestamptz) RETURNS jsonb LANGUAGE sql STABLE
    RETURN sender || jsonb_build_object('at', at, 'description',
        coalesce((SELECT description FROM credentials WHERE id = sender->>'credential' AND tenant_id = tenant), ''));

-- Returns the latest of some senders first. Of those that differ only in their ports, it keeps one.
CREATE FUNCTION latest_senders(senders jsonb, most int) RETURNS jsonb LANGUAGE sql STABLE
    RETURN (SELECT coalesce(jsonb_agg(sender ORDER BY at DESC), '[]') FROM (
        SELECT * FROM (
            SELECT DISTINCT ON (host, name, credential) sender, at
            FROM jsonb_array_elements(senders) AS sender,
                jsonb_to_record(sender) AS s (address text, name text, credential text, at timestamptz),
                regexp_replace(address, ':\d+$', '') AS host
            ORDER BY host, name, credential, at DESC) different
        ORDER BY at DESC LIMIT most) latest);

-- Slow commands as gateways saw them, by which those in slow_commands get their senders.
CREATE TABLE slow_senders (
    tenant_id    bigint NOT NULL,
    at           timestamptz NOT NULL,
    command      text   NOT NULL,
    key          bytea,
    microseconds bigint NOT NULL,
    sender       jsonb  NOT NULL
);
CREATE INDEX ON slow_senders (tenant_id, at);

CREATE TABLE flushes (
    tenant_id bigint  NOT NULL,
    at        timestamptz NOT NULL,
    command   text    NOT NULL,
    database  int     NOT NULL,
    failed    boolean NOT NULL,
    count     bigint  NOT NULL,
    sender    jsonb   NOT NULL
);
CREATE INDEX ON flushes (tenant_id, at);

-- All of a tenant's flushes, including those that have no row in flushes.
CREATE TABLE flush_totals (
    tenant_id bigint PRIMARY KEY,
    count     bigint NOT NULL
);
