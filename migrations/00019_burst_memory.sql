-- +goose Up
-- The most that a tenant may hold by borrowing. It is 0 where that is the memory quota, so that it
-- follows the quota. An older tenantd can raise memory_bytes past it, which means the same.
ALTER TABLE tenants ADD COLUMN burst_memory_bytes bigint NOT NULL DEFAULT 0;

CREATE TRIGGER journal_burst_memory AFTER UPDATE ON tenants FOR EACH ROW
    WHEN (OLD.burst_memory_bytes <> NEW.burst_memory_bytes) EXECUTE FUNCTION record_change('settings', 'id');
