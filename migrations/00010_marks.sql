-- +goose Up

-- The versions at which a cluster's databases changed hands or users. Nodes bear the
-- latest, so a registry that lacks a node's mark has lost part of its past. Rows outlast
-- their cluster, whose nodes may join another.
CREATE TABLE marks (
    version    bigint NOT NULL,
    cluster_id bigint NOT NULL,
    PRIMARY KEY (cluster_id, version)
);
CREATE INDEX ON marks (version);

ALTER TABLE clusters
    -- Set from when a node is found with an unknown mark until an admin has recovered the cluster.
    ADD COLUMN stale          boolean NOT NULL DEFAULT false,
    -- Recovery has accounted for the marks up to this one.
    ADD COLUMN recovered_mark bigint  NOT NULL DEFAULT 0;

-- +goose StatementBegin
CREATE FUNCTION mark_cluster() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO marks SELECT version, NEW.cluster_id FROM registry ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

-- Its argument names the column that has the tenant's id.
CREATE FUNCTION mark_clusters_of_tenant() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO marks SELECT version, cluster_id FROM registry, databases
        WHERE tenant_id = (to_jsonb(NEW) ->> TG_ARGV[0])::bigint ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- Finding a database empty and freeing it need no mark, since a registry that repeats either harms no key.
CREATE TRIGGER mark AFTER INSERT OR UPDATE OF number, user_tag, leaving ON databases FOR EACH ROW EXECUTE FUNCTION mark_cluster();
CREATE TRIGGER mark AFTER UPDATE OF state ON tenants FOR EACH ROW
    WHEN (NEW.state = 'deleting') EXECUTE FUNCTION mark_clusters_of_tenant('id');
CREATE TRIGGER mark AFTER UPDATE OF fencing ON migrations FOR EACH ROW
    WHEN (NEW.fencing) EXECUTE FUNCTION mark_clusters_of_tenant('tenant_id');
