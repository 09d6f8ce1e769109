-- +goose Up

ALTER TABLE audit
    ADD COLUMN outcome text NOT NULL DEFAULT 'succeeded' CHECK (outcome IN ('succeeded', 'pending', 'refused', 'failed', 'unknown')),
    ADD COLUMN cause   text NOT NULL DEFAULT '',
    -- person/NAME, if the actor is a person or acts for one.
    ADD COLUMN person  text NOT NULL DEFAULT '',
    -- A name can pass to another team's tenant, so team_id still decides who reads the entry.
    -- That is 0 where only admins do, even if team is set.
    ADD COLUMN tenant  text NOT NULL DEFAULT '';
-- This is for a tenantd of the last release that is still running.
ALTER TABLE audit ALTER COLUMN outcome SET DEFAULT 'unknown';

ALTER TABLE migrations
    -- The person who turned auto on, if that is known.
    ADD COLUMN automated_by text    NOT NULL DEFAULT '',
    -- Whether its last change of sides was a rollback.
    ADD COLUMN rolled_back  boolean NOT NULL DEFAULT false;

-- Postgres reads no field of a document that has \u0000 in it, as a key's name may.
CREATE FUNCTION audit_field(state json, field text) RETURNS text LANGUAGE sql
    RETURN coalesce(replace(state::text, '\u0000', '\u0020')::json ->> field, '');

DROP INDEX audit_team_id_id_idx;

-- Stored entries get what the log and the registry still tell. A token acts as "token/ID (NAME)".
WITH RECURSIVE origins (token, person) AS (
    SELECT ('token/' || id) COLLATE "default", makers[1] FROM tokens WHERE makers[1] LIKE 'person/%'
    UNION
    SELECT subject, actor FROM audit WHERE action = 'token.create' AND actor LIKE 'person/%'
    UNION
    SELECT subject, origins.person FROM audit JOIN origins ON token = split_part(actor, ' ', 1) WHERE action = 'token.create'
), known AS (
    SELECT id, CASE WHEN actor LIKE 'person/%' THEN actor ELSE coalesce(origins.person, '') END AS person,
        CASE WHEN subject LIKE 'tenant/%' THEN split_part(subject, '/', 2)
            WHEN subject LIKE 'migration/%' OR subject LIKE 'fault/%' THEN audit_field(coalesce(after, before), 'tenant')
            ELSE '' END AS tenant
    FROM audit LEFT JOIN origins ON token = split_part(actor, ' ', 1)
)
UPDATE audit SET person = known.person, tenant = known.tenant
FROM known WHERE audit.id = known.id AND (known.person <> '' OR known.tenant <> '');

CREATE INDEX ON audit (team, id);
CREATE INDEX ON audit (tenant, id) WHERE tenant <> '';
CREATE INDEX ON audit (person, id) WHERE person <> '';
CREATE INDEX ON audit (split_part(actor, ' ', 1), id);
-- A busy actor, such as admin, may have done little in a busy team.
CREATE INDEX ON audit (team, split_part(actor, ' ', 1), id);
CREATE INDEX ON audit (outcome, id) WHERE outcome <> 'succeeded';
-- This one counts an actor's recent refusals.
CREATE INDEX ON audit (actor, at) WHERE outcome IN ('refused', 'failed');
ANALYZE audit;

-- A migration's team is its tenant's. One name is one tenant at a time, and old entries are pruned
-- first, so the last entry about that name is about the same tenant.
UPDATE audit SET team = owner.team
FROM (
    SELECT step.id, found.* FROM audit step, LATERAL (
        SELECT teams.name AS team FROM migrations m JOIN tenants t ON t.id = m.tenant_id JOIN teams ON teams.id = t.team_id
        WHERE m.id = split_part(step.subject, '/', 2) COLLATE "C"
        UNION ALL
        (SELECT team COLLATE "C" FROM audit
        WHERE tenant = step.tenant AND tenant <> '' AND id < step.id AND subject LIKE 'tenant/%' ORDER BY id DESC LIMIT 1)
        LIMIT 1) found
    WHERE step.subject LIKE 'migration/%'
) owner WHERE audit.id = owner.id;

-- A switch or a rollback was recorded when it was asked for. What came of it shows in the migration's next
-- known state: that before its next entry, or else the present one. A deleted tenant's migration has neither.
WITH steps AS (
    SELECT id, actor, action, subject, after,
        lead(before) OVER (PARTITION BY subject ORDER BY id) AS next_before,
        lead(action) OVER (PARTITION BY tenant ORDER BY id) AS next_action
    FROM audit WHERE subject LIKE 'migration/%' OR action = 'tenant.move'
), judged AS (
    SELECT steps.id, CASE
            WHEN audit_field(after, 'refusal') <> '' THEN 'refused'
            WHEN next IS NULL THEN CASE next_action WHEN 'tenant.move' THEN 'succeeded' ELSE 'unknown' END
            WHEN audit_field(next, 'pending') <> '' THEN CASE WHEN next_before IS NULL THEN 'pending' ELSE 'unknown' END
            WHEN (audit_field(next, 'phase') IN ('switched', 'done')) = (action = 'migration.switch') THEN 'succeeded'
            ELSE 'refused' END AS outcome,
        -- With auto on, a later refusal may be that of tenantd's own attempt.
        coalesce(nullif(audit_field(after, 'refusal'), ''), CASE audit_field(after, 'auto') WHEN 'false' THEN audit_field(next, 'refusal') END, '') AS cause
    FROM steps, LATERAL (SELECT coalesce(next_before, (
        SELECT json_build_object('phase', phase, 'pending', request, 'refusal', refusal)
        FROM migrations m WHERE m.id = split_part(subject, '/', 2) COLLATE "C")) AS next) state
    WHERE action IN ('migration.switch', 'migration.rollback') AND actor <> 'auto'
)
UPDATE audit SET outcome = judged.outcome, cause = CASE judged.outcome WHEN 'refused' THEN judged.cause ELSE '' END
FROM judged WHERE audit.id = judged.id;

UPDATE audit SET outcome = 'failed', cause = 'its clusters did not get ready in time'
WHERE id IN (
    SELECT (SELECT max(id) FROM audit WHERE tenant = gone.tenant AND tenant <> '' AND id < gone.id AND action = 'tenant.create')
    FROM audit gone WHERE action = 'tenant.abandon');

DROP FUNCTION audit_field;

-- A refusal that changed nothing is no loss to a registry that is restored without it.
DROP TRIGGER mark_registry ON audit;
CREATE TRIGGER mark_registry AFTER INSERT ON audit FOR EACH ROW
    WHEN (NEW.action <> 'link.create' AND (NEW.outcome NOT IN ('refused', 'failed') OR NEW.after IS NOT NULL)) EXECUTE FUNCTION mark_registry();

-- +goose StatementBegin
-- However a switch or a rollback that was asked for comes to an end, its entry gets the outcome in the same transaction.
CREATE FUNCTION settle_request() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    result text := 'failed';
    why    text := '';
BEGIN
    IF TG_OP = 'DELETE' THEN
        why := 'the migration was given up first, since its tenant was deleted or displaced';
    ELSIF NEW.phase IN ('done', 'cancelled') THEN
        why := 'the migration was ended first';
    ELSIF (NEW.phase = 'switched') <> (OLD.phase = 'switched') THEN
        result := 'succeeded';
    ELSIF NEW.request <> '' THEN
        why := 'a later request replaced it';
    ELSE
        result := CASE WHEN OLD.fencing THEN 'failed' ELSE 'refused' END;
        why := NEW.refusal;
    END IF;
    UPDATE audit SET outcome = result, cause = why WHERE outcome = 'pending' AND subject = ('migration/' || OLD.id) COLLATE "default";
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER settle_request AFTER UPDATE OF request, accepted_loss ON migrations FOR EACH ROW
    WHEN (OLD.request <> '' AND (NEW.request, NEW.accepted_loss) <> (OLD.request, OLD.accepted_loss)) EXECUTE FUNCTION settle_request();
CREATE TRIGGER settle_abandoned_request AFTER DELETE ON migrations FOR EACH ROW
    WHEN (OLD.request <> '') EXECUTE FUNCTION settle_request();
