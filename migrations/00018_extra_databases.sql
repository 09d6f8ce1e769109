-- +goose Up
ALTER TABLE tenants ADD COLUMN database_quota integer NOT NULL DEFAULT 16;

-- Set where a tenant has adopted every database of an external cluster, each under its own number.
ALTER TABLE databases ADD COLUMN whole boolean NOT NULL DEFAULT false;

-- A tenant's databases other than its database 0. They have that one's users.
CREATE TABLE extra_databases (
    tenant_id     bigint  NOT NULL,
    cluster_id    bigint  NOT NULL,
    -- What the tenant gives to SELECT, and the engine's database that it stands for.
    index         integer NOT NULL CHECK (index > 0),
    number        integer NOT NULL CHECK (number > 0),
    stage         text    NOT NULL DEFAULT 'reserved' CHECK (stage IN ('reserved', 'empty', 'ready')),
    -- Nodes must reach this version before it goes to the next stage.
    state_version bigint  NOT NULL,
    PRIMARY KEY (tenant_id, cluster_id, index),
    UNIQUE (cluster_id, number),
    FOREIGN KEY (tenant_id, cluster_id) REFERENCES databases ON DELETE CASCADE
);

-- An older tenantd does not know of the table, and must not give its numbers out during an upgrade.
-- +goose StatementBegin
CREATE FUNCTION refuse_extra_number() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM extra_databases WHERE cluster_id = NEW.cluster_id AND number = NEW.number) THEN
        RAISE unique_violation USING MESSAGE = 'another tenant has database ' || NEW.number;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER distinct_number AFTER INSERT OR UPDATE OF number ON databases FOR EACH ROW EXECUTE FUNCTION refuse_extra_number();
CREATE TRIGGER restamp AFTER INSERT OR UPDATE OR DELETE ON extra_databases FOR EACH ROW EXECUTE FUNCTION restamp_owner();
-- Each stage has a mark, since a registry that had lost the last would take the tenant's keys for another's.
CREATE TRIGGER mark AFTER INSERT OR UPDATE ON extra_databases FOR EACH ROW EXECUTE FUNCTION mark_cluster();
CREATE TRIGGER journal_database_quota AFTER UPDATE ON tenants FOR EACH ROW
    WHEN (OLD.database_quota <> NEW.database_quota) EXECUTE FUNCTION record_change('settings', 'id');
