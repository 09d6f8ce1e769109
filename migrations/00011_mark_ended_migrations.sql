-- +goose Up

-- The side that a migration leaves may be deleted from the registry, and lose its mark. The
-- side that stays must then show that the migration is over, or it would copy there again.
CREATE TRIGGER mark_ended AFTER UPDATE OF ended_at ON migrations FOR EACH ROW
    WHEN (NEW.ended_at IS NOT NULL) EXECUTE FUNCTION mark_clusters_of_tenant('tenant_id');
