-- +goose Up

-- A tenant in the ledger's database could read its neighbours' scripts.
-- +goose StatementBegin
DO $$
DECLARE
    names text := (
        SELECT string_agg(DISTINCT t.name, ', ') FROM databases d
            JOIN tenants t ON t.id = d.tenant_id JOIN clusters c ON c.id = d.cluster_id
        WHERE d.number < 2 AND c.kind <> 'external');
BEGIN
    IF names IS NOT NULL THEN
        RAISE 'database 1 is for the ledger, and these tenants have it: %; delete them with the build that made them, or start with an empty registry', names;
    END IF;
END $$;
-- +goose StatementEnd
