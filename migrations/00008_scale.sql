-- +goose Up

CREATE TABLE pools (
    name       text COLLATE "C" PRIMARY KEY,
    -- Empty for the default pool while it is at tenantd's --gateway-url.
    url        text    NOT NULL,
    -- Whether placement puts new tenants in it.
    open       boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO pools (name, url, open) VALUES ('default', '', true);

ALTER TABLE gateways ADD COLUMN pool text NOT NULL DEFAULT 'default';

ALTER TABLE tenants
    ADD COLUMN pools text[] NOT NULL DEFAULT '{default}',
    -- Changes with the row and with its parts, so that the feed reads only those that have.
    ADD COLUMN stamp bigint NOT NULL DEFAULT next_stamp(0);

-- +goose StatementBegin
CREATE FUNCTION restamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.stamp := next_stamp(OLD.stamp);
    RETURN NEW;
END $$;

CREATE FUNCTION restamp_owner() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tenants SET stamp = stamp WHERE id = coalesce(NEW.tenant_id, OLD.tenant_id);
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER restamp BEFORE UPDATE ON tenants FOR EACH ROW EXECUTE FUNCTION restamp();
CREATE TRIGGER restamp AFTER INSERT OR UPDATE OR DELETE ON databases FOR EACH ROW EXECUTE FUNCTION restamp_owner();
CREATE TRIGGER restamp AFTER INSERT OR UPDATE OR DELETE ON credentials FOR EACH ROW EXECUTE FUNCTION restamp_owner();
CREATE TRIGGER restamp AFTER INSERT OR UPDATE OR DELETE ON key_limits FOR EACH ROW EXECUTE FUNCTION restamp_owner();
CREATE TRIGGER restamp AFTER INSERT OR DELETE ON migrations FOR EACH ROW EXECUTE FUNCTION restamp_owner();
-- Progress and leases are written outside the registry's lock, and gateways see neither.
CREATE TRIGGER restamp_step AFTER UPDATE ON migrations FOR EACH ROW
    WHEN ((OLD.active, OLD.fencing, OLD.switched_at, OLD.ended_at) IS DISTINCT FROM (NEW.active, NEW.fencing, NEW.switched_at, NEW.ended_at))
    EXECUTE FUNCTION restamp_owner();

CREATE INDEX ON reservations (tenant_id, until);
