-- A registry at schema 10, from pg_dump. Its secrets open nothing.


SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.add_each(a bigint[], b bigint[]) RETURNS bigint[]
    LANGUAGE sql IMMUTABLE STRICT
    RETURN ARRAY(SELECT (COALESCE(pair.x, (0)::bigint) + COALESCE(pair.y, (0)::bigint)) FROM UNNEST(add_each.a, add_each.b) WITH ORDINALITY pair(x, y, i) ORDER BY pair.i);

CREATE FUNCTION public.mark_cluster() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO marks SELECT version, NEW.cluster_id FROM registry ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE FUNCTION public.mark_clusters_of_tenant() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO marks SELECT version, cluster_id FROM registry, databases
        WHERE tenant_id = (to_jsonb(NEW) ->> TG_ARGV[0])::bigint ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE FUNCTION public.next_stamp(previous bigint) RETURNS bigint
    LANGUAGE sql
    RETURN GREATEST((previous + 1), ((EXTRACT(epoch FROM clock_timestamp()) * (1000)::numeric))::bigint);

CREATE FUNCTION public.restamp() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    NEW.stamp := next_stamp(OLD.stamp);
    RETURN NEW;
END $$;

CREATE FUNCTION public.restamp_owner() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE tenants SET stamp = stamp WHERE id = coalesce(NEW.tenant_id, OLD.tenant_id);
    RETURN NULL;
END $$;

CREATE AGGREGATE public.sum_each(bigint[]) (
    SFUNC = public.add_each,
    STYPE = bigint[]
);

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.audit (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    team_id bigint NOT NULL,
    team text NOT NULL,
    before json,
    after json
);

ALTER TABLE public.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE public.budget_requests (
    id text NOT NULL COLLATE pg_catalog."C",
    team_id bigint NOT NULL,
    memory_bytes bigint,
    ops_per_second bigint,
    reason text NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    requested_by text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    decided_by text DEFAULT ''::text NOT NULL,
    note text DEFAULT ''::text NOT NULL,
    decided_at timestamp with time zone,
    CONSTRAINT budget_requests_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'approved'::text, 'declined'::text, 'withdrawn'::text])))
);

CREATE TABLE public.clusters (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    addrs text[] NOT NULL,
    username text NOT NULL,
    sealed_password bytea NOT NULL,
    tls boolean NOT NULL,
    max_tenants integer NOT NULL,
    labels jsonb NOT NULL,
    user_tag text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    observed jsonb NOT NULL,
    ready boolean DEFAULT false NOT NULL,
    applied_version bigint DEFAULT 0 NOT NULL,
    lease_holder text DEFAULT ''::text NOT NULL,
    lease_term bigint DEFAULT 0 NOT NULL,
    lease_expires_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    sentinel jsonb,
    own_notifications text,
    stale boolean DEFAULT false NOT NULL,
    recovered_mark bigint DEFAULT 0 NOT NULL
);

CREATE TABLE public.credential_uses (
    credential_id text NOT NULL COLLATE pg_catalog."C",
    used_at timestamp with time zone NOT NULL
);

CREATE TABLE public.credentials (
    id text NOT NULL COLLATE pg_catalog."C",
    tenant_id bigint NOT NULL,
    secret_hash text NOT NULL,
    read_only boolean NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    description text DEFAULT ''::text NOT NULL,
    expires_at timestamp with time zone
);

CREATE TABLE public.databases (
    tenant_id bigint NOT NULL,
    cluster_id bigint NOT NULL,
    number integer NOT NULL,
    partitions integer NOT NULL,
    user_tag text NOT NULL,
    ready boolean DEFAULT false NOT NULL,
    next_user_tag text DEFAULT ''::text NOT NULL,
    fenced_user_tag text DEFAULT ''::text NOT NULL,
    leaving boolean DEFAULT false NOT NULL,
    state_version bigint DEFAULT 0 NOT NULL,
    CONSTRAINT databases_number_check CHECK ((number >= 0))
);

CREATE TABLE public.faults (
    id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    percent double precision NOT NULL,
    latency_ms bigint NOT NULL,
    tenant_id bigint,
    cluster_id bigint,
    node text NOT NULL,
    zone text NOT NULL,
    rack text NOT NULL,
    command text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL
);

CREATE UNLOGGED TABLE public.gateways (
    id text NOT NULL,
    poll text NOT NULL,
    applied bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    name text DEFAULT ''::text NOT NULL,
    polled_at timestamp with time zone DEFAULT now() NOT NULL,
    pool text DEFAULT 'default'::text NOT NULL
);

CREATE TABLE public.goose_db_version (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);

ALTER TABLE public.goose_db_version ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.goose_db_version_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE public.key_limits (
    tenant_id bigint NOT NULL,
    key bytea NOT NULL,
    ops_per_second bigint NOT NULL
);

CREATE TABLE public.marks (
    version bigint NOT NULL,
    cluster_id bigint NOT NULL
);

CREATE TABLE public.members (
    id text NOT NULL COLLATE pg_catalog."C",
    team_id bigint NOT NULL,
    email text NOT NULL,
    group_name text NOT NULL,
    role text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT members_check CHECK (((email = ''::text) <> (group_name = ''::text))),
    CONSTRAINT members_role_check CHECK ((role = ANY (ARRAY['owner'::text, 'member'::text, 'viewer'::text])))
);

CREATE TABLE public.migrations (
    id text NOT NULL COLLATE pg_catalog."C",
    tenant_id bigint NOT NULL,
    strategy text NOT NULL,
    source jsonb NOT NULL,
    target jsonb NOT NULL,
    settings jsonb NOT NULL,
    phase text NOT NULL,
    active boolean DEFAULT true NOT NULL,
    request text DEFAULT ''::text NOT NULL,
    refusal text DEFAULT ''::text NOT NULL,
    fencing boolean DEFAULT false NOT NULL,
    mover_tag text DEFAULT ''::text NOT NULL,
    progress jsonb DEFAULT '{}'::jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    switched_at timestamp with time zone,
    ended_at timestamp with time zone,
    lease_holder text DEFAULT ''::text NOT NULL,
    lease_term bigint DEFAULT 0 NOT NULL,
    lease_expires_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT migrations_phase_check CHECK ((phase = ANY (ARRAY['dual_write'::text, 'ready'::text, 'switched'::text, 'done'::text, 'cancelled'::text])))
);

CREATE UNLOGGED TABLE public.movers (
    holder text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);

CREATE TABLE public.pools (
    name text NOT NULL COLLATE pg_catalog."C",
    url text NOT NULL,
    open boolean NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE public.receipts (
    id text NOT NULL,
    sealed bytea NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE public.refused_commands (
    tenant_id bigint NOT NULL,
    command text NOT NULL,
    code text NOT NULL,
    count bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    message text NOT NULL,
    client text NOT NULL
);

CREATE TABLE public.registry (
    singleton boolean DEFAULT true NOT NULL,
    id text NOT NULL,
    sealed_seed bytea NOT NULL,
    version bigint DEFAULT public.next_stamp((0)::bigint) NOT NULL,
    CONSTRAINT registry_singleton_check CHECK (singleton)
);

CREATE TABLE public.reservations (
    tenant_id bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    team_id bigint NOT NULL,
    memory_bytes bigint NOT NULL,
    since timestamp with time zone NOT NULL,
    until timestamp with time zone DEFAULT 'infinity'::timestamp with time zone NOT NULL
);

CREATE TABLE public.runaway_scripts (
    tenant_id bigint NOT NULL,
    cluster text NOT NULL,
    node text NOT NULL,
    sha text NOT NULL,
    killed boolean NOT NULL,
    at timestamp with time zone NOT NULL,
    reported_at timestamp with time zone NOT NULL,
    outcome text NOT NULL
);

CREATE TABLE public.sessions (
    secret_hash text NOT NULL,
    is_link boolean NOT NULL,
    token_id text COLLATE pg_catalog."C",
    person jsonb,
    expires_at timestamp with time zone NOT NULL
);

CREATE TABLE public.slow_commands (
    run_id text NOT NULL,
    entry bigint NOT NULL,
    tenant_id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    microseconds bigint NOT NULL,
    command text NOT NULL,
    key bytea,
    key_cut boolean NOT NULL
);

CREATE TABLE public.teams (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    budget_memory_bytes bigint,
    budget_ops_per_second bigint,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    description text DEFAULT ''::text NOT NULL
);

CREATE TABLE public.tenants (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    team_id bigint NOT NULL,
    mode text NOT NULL,
    state text NOT NULL,
    state_version bigint NOT NULL,
    memory_bytes bigint NOT NULL,
    ops_per_second bigint NOT NULL,
    bytes_per_second bigint NOT NULL,
    connections bigint NOT NULL,
    policy jsonb NOT NULL,
    epoch bigint NOT NULL,
    home text NOT NULL,
    partitions jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    scripts_suspended text DEFAULT ''::text NOT NULL,
    description text DEFAULT ''::text NOT NULL,
    suspended text DEFAULT ''::text NOT NULL,
    pools text[] DEFAULT '{default}'::text[] NOT NULL,
    stamp bigint DEFAULT public.next_stamp((0)::bigint) NOT NULL,
    CONSTRAINT tenants_state_check CHECK ((state = ANY (ARRAY['creating'::text, 'active'::text, 'deleting'::text])))
);

CREATE TABLE public.tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    team_id bigint,
    name text NOT NULL,
    role text NOT NULL,
    secret_hash text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    last_used_at timestamp with time zone,
    CONSTRAINT tokens_check CHECK (
CASE
    WHEN (team_id IS NULL) THEN (role = 'admin'::text)
    ELSE (role = ANY (ARRAY['owner'::text, 'member'::text, 'viewer'::text]))
END)
);

CREATE TABLE public.usage_history (
    tenant_id bigint NOT NULL,
    start timestamp with time zone NOT NULL,
    width interval NOT NULL,
    operations bigint NOT NULL,
    received_bytes bigint NOT NULL,
    sent_bytes bigint NOT NULL,
    hits bigint NOT NULL,
    misses bigint NOT NULL,
    evictions bigint NOT NULL,
    refusals bigint[] NOT NULL,
    latency bigint[] NOT NULL,
    peak_memory_bytes bigint NOT NULL,
    peak_keys bigint NOT NULL,
    client bigint[] DEFAULT '{}'::bigint[] NOT NULL
);

CREATE TABLE public.usage_months (
    month timestamp with time zone NOT NULL,
    tenant_id bigint NOT NULL,
    operations bigint NOT NULL,
    received_bytes bigint NOT NULL,
    sent_bytes bigint NOT NULL,
    hits bigint NOT NULL,
    misses bigint NOT NULL,
    evictions bigint NOT NULL,
    refusals bigint[] NOT NULL,
    client bigint[] NOT NULL,
    peak_memory_bytes bigint NOT NULL,
    peak_keys bigint NOT NULL
)
WITH (fillfactor='50');

CREATE UNLOGGED TABLE public.usage_recent (
    tenant_id bigint NOT NULL,
    gateway text NOT NULL,
    serial bigint NOT NULL,
    reported_at timestamp with time zone NOT NULL,
    report jsonb NOT NULL
);

CREATE TABLE public.usage_reporters (
    gateway text NOT NULL,
    serial bigint NOT NULL,
    reported_at timestamp with time zone NOT NULL
);

CREATE TABLE public.usage_totals (
    tenant_id bigint NOT NULL,
    tenant text NOT NULL,
    team_id bigint NOT NULL,
    team text NOT NULL,
    reported_at timestamp with time zone NOT NULL,
    operations bigint NOT NULL,
    received_bytes bigint NOT NULL,
    sent_bytes bigint NOT NULL,
    hits bigint NOT NULL,
    misses bigint NOT NULL,
    evictions bigint NOT NULL,
    refusals bigint[] NOT NULL,
    latency bigint[] NOT NULL,
    measured_at timestamp with time zone,
    memory jsonb,
    client bigint[] DEFAULT '{}'::bigint[] NOT NULL
)
WITH (fillfactor='50');

COPY public.audit (id, at, actor, action, subject, team_id, team, before, after) FROM stdin;
1	2026-12-27 13:23:11.591087+00	admin	cluster.create	cluster/solo	0		\N	{"kind":"standalone","addrs":["solo.invalid:6379"],"username":"admin","tls":false,"max_tenants":256,"revision":"e73d13f0a6740fbc"}
2	2026-12-27 13:23:11.667937+00	admin	cluster.create	cluster/alpha	0		\N	{"kind":"cluster","addrs":["alpha.invalid:6379"],"username":"admin","tls":false,"max_tenants":256,"revision":"9fffb4dea8564108"}
3	2026-12-27 13:23:11.706438+00	admin	cluster.create	cluster/beta	0		\N	{"kind":"cluster","addrs":["beta.invalid:6379"],"username":"admin","tls":false,"max_tenants":256,"revision":"37f4501923111286"}
4	2026-12-27 13:23:11.753526+00	admin	team.create	team/demo	1798377791754	demo	\N	{"name":"demo","budget":{},"reserved":{"memory_bytes":0,"ops_per_second":0},"tenants":0,"created_at":"2026-12-27T13:23:11.753526Z","revision":"1f589da40c7ebfe6"}
5	2026-12-27 13:23:11.77302+00	admin	cluster.update	cluster/solo	0		{"kind":"standalone","addrs":["solo.invalid:6379"],"username":"admin","tls":false,"max_tenants":256,"revision":"e73d13f0a6740fbc"}	{"kind":"standalone","addrs":["solo.invalid:6379"],"username":"operator","tls":false,"nodes":[{"addr":"solo.invalid:6379","zone":"a","rack":"r1"}],"max_tenants":100,"revision":"ff49ec3db343ae92"}
6	2026-12-27 13:23:11.862324+00	admin	cluster.update	cluster/alpha	0		{"kind":"cluster","addrs":["alpha.invalid:6379"],"username":"admin","tls":false,"max_tenants":256,"revision":"9fffb4dea8564108"}	{"kind":"cluster","addrs":["alpha.invalid:6379"],"username":"operator","tls":false,"nodes":[{"addr":"alpha.invalid:6379","zone":"a","rack":"r1"}],"max_tenants":100,"revision":"9d2573d5f9722f42"}
7	2026-12-27 13:23:11.899902+00	admin	cluster.update	cluster/beta	0		{"kind":"cluster","addrs":["beta.invalid:6379"],"username":"admin","tls":false,"max_tenants":256,"revision":"37f4501923111286"}	{"kind":"cluster","addrs":["beta.invalid:6379"],"username":"operator","tls":false,"nodes":[{"addr":"beta.invalid:6379","zone":"a","rack":"r1"}],"max_tenants":100,"revision":"e0d3cf852f1ff27f"}
8	2026-12-27 13:23:11.924476+00	admin	team.create	team/shop	1798377791925	shop	\N	{"name":"shop","budget":{"memory_bytes":1073741824,"ops_per_second":1000000},"reserved":{"memory_bytes":0,"ops_per_second":0},"tenants":0,"created_at":"2026-12-27T13:23:11.924476Z","revision":"e87ef7e8e1dfff2d"}
9	2026-12-27 13:23:11.953594+00	admin	member.create	team/shop	1798377791925	shop	\N	{"id":"ed00c7b5d74d","group":"shop-devs","role":"member","created_at":"2026-12-27T13:23:11.953594Z","revision":"a97b23c97419843b"}
10	2026-12-27 13:23:11.975106+00	admin	token.create	token/c64571382285	1798377791925	shop	\N	{"id":"c64571382285","team":"shop","name":"ci","role":"viewer","created_at":"2026-12-27T13:23:11.975106Z"}
11	2026-12-27 13:23:12.010307+00	admin	pool.create	pool/batch	0		\N	{"name":"batch","url":"redis://batch.invalid:6380","open":false,"gateways":0,"tenants":0,"ops_per_second":0,"created_at":"2026-12-27T13:23:12.010307Z","revision":"f5e63c96d41b07b8"}
12	2026-12-27 13:23:12.025928+00	admin	budget_request.create	budget_request/my5vpd7f-e39e20	1798377791925	shop	\N	{"id":"my5vpd7f-e39e20","team":"shop","budget":{"ops_per_second":2000000},"reason":"growth","team_budget":{"memory_bytes":1073741824,"ops_per_second":1000000},"state":"pending","requested_by":"admin","created_at":"2026-12-27T13:23:12.025928Z"}
13	2026-12-27 13:23:12.057609+00	admin	tenant.create	tenant/cart	1798377791925	shop	\N	{"name":"cart","team":"shop","mode":"sharded","state":"creating","clusters":["alpha","beta"],"pools":["default"],"quota":{"memory_bytes":67108864,"ops_per_second":50000,"bytes_per_second":104857600,"connections":1000},"policy":{"eviction":"volatile-lru","timeout_ms":500,"partial_reads":"nil","split_transactions":false,"scripts":true,"hot_key_cache":false,"hot_key_ops_per_second":0,"read_from":"primary"},"created_at":"2026-12-27T13:23:12.057609Z","revision":"02a363dd85fdb435"}
14	2026-12-27 13:23:12.057609+00	admin	credential.create	tenant/cart	1798377791925	shop	\N	{"id":"8d6881d2584a","username":"cart","read_only":false,"created_at":"2026-12-27T13:23:12.057609Z"}
15	2026-12-27 13:23:12.147886+00	admin	tenant.create	tenant/jobs	1798377791925	shop	\N	{"name":"jobs","team":"shop","mode":"single","state":"creating","clusters":["solo"],"pools":["default"],"quota":{"memory_bytes":67108864,"ops_per_second":50000,"bytes_per_second":104857600,"connections":1000},"policy":{"eviction":"lru","timeout_ms":1000,"partial_reads":"nil","split_transactions":false,"scripts":true,"hot_key_cache":false,"hot_key_ops_per_second":0,"read_from":"primary"},"created_at":"2026-12-27T13:23:12.147886Z","revision":"a20ba4e2d1f0e380"}
16	2026-12-27 13:23:12.147886+00	admin	credential.create	tenant/jobs	1798377791925	shop	\N	{"id":"0871b717e676","username":"jobs","read_only":false,"created_at":"2026-12-27T13:23:12.147886Z"}
17	2026-12-27 13:23:12.210777+00	admin	tenant.create	tenant/idle	1798377791925	shop	\N	{"name":"idle","team":"shop","mode":"single","state":"creating","clusters":["solo"],"pools":["default"],"quota":{"memory_bytes":67108864,"ops_per_second":50000,"bytes_per_second":104857600,"connections":1000},"policy":{"eviction":"lru","timeout_ms":1000,"partial_reads":"nil","split_transactions":false,"scripts":true,"hot_key_cache":false,"hot_key_ops_per_second":0,"read_from":"primary"},"created_at":"2026-12-27T13:23:12.210777Z","revision":"7e0daa02075e7ed2"}
18	2026-12-27 13:23:12.210777+00	admin	credential.create	tenant/idle	1798377791925	shop	\N	{"id":"9479039e4f06","username":"idle","read_only":false,"created_at":"2026-12-27T13:23:12.210777Z"}
19	2026-12-27 13:23:12.268112+00	admin	tenant.suspend	tenant/idle	1798377791925	shop	{"name":"idle","team":"shop","mode":"single","state":"active","clusters":["solo"],"pools":["default"],"quota":{"memory_bytes":67108864,"ops_per_second":50000,"bytes_per_second":104857600,"connections":1000},"policy":{"eviction":"lru","timeout_ms":1000,"partial_reads":"nil","split_transactions":false,"scripts":true,"hot_key_cache":false,"hot_key_ops_per_second":0,"read_from":"primary"},"created_at":"2026-12-27T13:23:12.210777Z","revision":"7e0daa02075e7ed2"}	{"name":"idle","team":"shop","mode":"single","state":"active","clusters":["solo"],"pools":["default"],"quota":{"memory_bytes":67108864,"ops_per_second":50000,"bytes_per_second":104857600,"connections":1000},"policy":{"eviction":"lru","timeout_ms":1000,"partial_reads":"nil","split_transactions":false,"scripts":true,"hot_key_cache":false,"hot_key_ops_per_second":0,"read_from":"primary"},"suspended":"unused","created_at":"2026-12-27T13:23:12.210777Z","revision":"702180879a91026e"}
20	2026-12-27 13:23:12.291235+00	admin	tenant.update	tenant/cart	1798377791925	shop	{"name":"cart","team":"shop","mode":"sharded","state":"active","clusters":["alpha","beta"],"pools":["default"],"quota":{"memory_bytes":67108864,"ops_per_second":50000,"bytes_per_second":104857600,"connections":1000},"policy":{"eviction":"volatile-lru","timeout_ms":500,"partial_reads":"nil","split_transactions":false,"scripts":true,"hot_key_cache":false,"hot_key_ops_per_second":0,"read_from":"primary"},"created_at":"2026-12-27T13:23:12.057609Z","revision":"02a363dd85fdb435"}	{"name":"cart","team":"shop","description":"Shopping carts","mode":"sharded","state":"active","clusters":["alpha","beta"],"pools":["default"],"quota":{"memory_bytes":67108864,"ops_per_second":50000,"bytes_per_second":104857600,"connections":1000},"policy":{"eviction":"volatile-lru","timeout_ms":500,"partial_reads":"nil","split_transactions":false,"scripts":true,"hot_key_cache":false,"hot_key_ops_per_second":0,"read_from":"primary"},"created_at":"2026-12-27T13:23:12.057609Z","revision":"544b96da6c9954d6"}
21	2026-12-27 13:23:12.323207+00	admin	credential.create	tenant/cart	1798377791925	shop	\N	{"id":"cee9ef8e9ad0","username":"cart","read_only":true,"created_at":"2026-12-27T13:23:12.323207Z"}
26	2026-12-27 13:23:12.994037+00	auto	tenant.move	tenant/jobs	1798377791925	shop	{"mode":"single","clusters":["solo"]}	{"mode":"sharded","clusters":["alpha"]}
22	2026-12-27 13:23:12.359352+00	admin	key_limit.set	tenant/cart	1798377791925	shop	\N	{"key":"hot","ops_per_second":10}
23	2026-12-27 13:23:12.389901+00	admin	tenant.assign	tenant/cart	1798377791925	shop	{"name":"cart","team":"shop","description":"Shopping carts","mode":"sharded","state":"active","clusters":["alpha","beta"],"pools":["default"],"quota":{"memory_bytes":67108864,"ops_per_second":50000,"bytes_per_second":104857600,"connections":1000},"policy":{"eviction":"volatile-lru","timeout_ms":500,"partial_reads":"nil","split_transactions":false,"scripts":true,"hot_key_cache":false,"hot_key_ops_per_second":0,"read_from":"primary"},"created_at":"2026-12-27T13:23:12.057609Z","revision":"544b96da6c9954d6"}	{"name":"cart","team":"shop","description":"Shopping carts","mode":"sharded","state":"active","clusters":["alpha","beta"],"pools":["default","batch"],"quota":{"memory_bytes":67108864,"ops_per_second":50000,"bytes_per_second":104857600,"connections":1000},"policy":{"eviction":"volatile-lru","timeout_ms":500,"partial_reads":"nil","split_transactions":false,"scripts":true,"hot_key_cache":false,"hot_key_ops_per_second":0,"read_from":"primary"},"created_at":"2026-12-27T13:23:12.057609Z","revision":"fd7a39764e743e05"}
25	2026-12-27 13:23:12.865152+00	admin	migration.switch	migration/my5vpdiu-42c62c	0		{"id":"my5vpdiu-42c62c","tenant":"jobs","phase":"ready","strategy":"copy","from":["solo"],"to":["alpha"],"mode":"sharded","partitions":4096,"auto":false,"soak_seconds":600,"pause_limit_ms":15000,"keys_per_second":5000,"bytes_per_second":33554432,"progress":{"in_sync":true,"percent":100,"seconds_left":0,"keys":0,"keys_copied":0,"changes_copied":0,"bytes_copied":0,"lag_keys":0,"lag_ms":0,"rate_factor":1,"parity":{"passed":true,"checked_at":"2026-12-27T13:23:12.601917067Z","compared":0,"differing":0,"repaired":0,"keys":[]}},"created_at":"2026-12-27T13:23:12.432437Z","revision":"be383c613016c7bb"}	{"id":"my5vpdiu-42c62c","tenant":"jobs","phase":"ready","strategy":"copy","from":["solo"],"to":["alpha"],"mode":"sharded","partitions":4096,"auto":false,"soak_seconds":600,"pause_limit_ms":15000,"keys_per_second":5000,"bytes_per_second":33554432,"pending":"switch","progress":{"in_sync":true,"percent":100,"seconds_left":0,"keys":0,"keys_copied":0,"changes_copied":0,"bytes_copied":0,"lag_keys":0,"lag_ms":0,"rate_factor":1,"parity":{"passed":true,"checked_at":"2026-12-27T13:23:12.601917067Z","compared":0,"differing":0,"repaired":0,"keys":[]}},"created_at":"2026-12-27T13:23:12.432437Z","revision":"be383c613016c7bb"}
24	2026-12-27 13:23:12.432437+00	admin	migration.create	migration/my5vpdiu-42c62c	0		\N	{"id":"my5vpdiu-42c62c","tenant":"jobs","phase":"dual_write","strategy":"copy","from":["solo"],"to":["alpha"],"mode":"sharded","partitions":4096,"auto":false,"soak_seconds":600,"pause_limit_ms":15000,"keys_per_second":5000,"bytes_per_second":33554432,"progress":{"in_sync":false,"percent":0,"keys":0,"keys_copied":0,"changes_copied":0,"bytes_copied":0,"lag_keys":0,"lag_ms":0,"rate_factor":0,"parity":{"passed":false,"compared":0,"differing":0,"repaired":0,"keys":[]}},"created_at":"2026-12-27T13:23:12.432437Z","revision":"be383c613016c7bb"}
\.

COPY public.budget_requests (id, team_id, memory_bytes, ops_per_second, reason, state, requested_by, created_at, decided_by, note, decided_at) FROM stdin;
my5vpd7f-e39e20	1798377791925	\N	2000000	growth	pending	admin	2026-12-27 13:23:12.025928+00			\N
\.

COPY public.clusters (id, name, kind, addrs, username, sealed_password, tls, max_tenants, labels, user_tag, created_at, observed, ready, applied_version, lease_holder, lease_term, lease_expires_at, sentinel, own_notifications, stale, recovered_mark) FROM stdin;
1798377791592	solo	standalone	{solo.invalid:6379}	operator	\\xa50a16b65d5b0e039105a2e51a1a4ebbe702f5cb5fee57669a2758d8c74cb27a59224f	f	100	[{"addr": "solo.invalid:6379", "rack": "r1", "zone": "a"}]	73af7181f760	2026-12-27 13:23:11.591087+00	{"nodes": [{"id": "fbf0f6850a2f1a502666142f28501a219edaeb2c", "addr": "solo.invalid:6379", "primary": true, "problem": "", "max_bytes": 536870912, "used_bytes": 1594296, "resident_bytes": 12435456}], "foreign": null, "warnings": null, "databases": 1024, "node_memory": 536870912}	t	1798377792995	e7cc34702497	1798377791781	-infinity	\N		f	0
1798377791668	alpha	cluster	{alpha.invalid:6379}	operator	\\x6d962bed8d178b3321cf17563d172b0724be62ece80287807c52f171ec7913cb1edd18	f	100	[{"addr": "alpha.invalid:6379", "rack": "r1", "zone": "a"}]	baf136669065	2026-12-27 13:23:11.667937+00	{"nodes": [{"id": "4adc3f2a6f40a8c2a265b67d07173095ba422dea", "addr": "alpha.invalid:6379", "primary": true, "problem": "", "max_bytes": 536870912, "used_bytes": 5805864, "resident_bytes": 13520896}], "foreign": null, "warnings": null, "databases": 1024, "node_memory": 536870912}	t	1798377792995	e7cc34702497	1798377791867	-infinity	\N		f	0
1798377791707	beta	cluster	{beta.invalid:6379}	operator	\\x8769ba4e9860baf29d312ea617d29aae4f553cca9ce4360a9f8221d7c9c08b7318f0d1	f	100	[{"addr": "beta.invalid:6379", "rack": "r1", "zone": "a"}]	f48849a08fe7	2026-12-27 13:23:11.706438+00	{"nodes": [{"id": "48449040454e8098fc7961403c34b51f77937135", "addr": "beta.invalid:6379", "primary": true, "problem": "", "max_bytes": 536870912, "used_bytes": 4315328, "resident_bytes": 13103104}], "foreign": null, "warnings": null, "databases": 1024, "node_memory": 536870912}	t	1798377792995	e7cc34702497	1798377791902	-infinity	\N	\N	f	0
\.

COPY public.credential_uses (credential_id, used_at) FROM stdin;
8d6881d2584a	2026-12-27 13:23:12.96619+00
\.

COPY public.credentials (id, tenant_id, secret_hash, read_only, created_at, description, expires_at) FROM stdin;
8d6881d2584a	1798377792058	5b7685a5c7f60f6955686aac4758017c7fe95654bce59824bd8c32bd705bd5e6	f	2026-12-27 13:23:12.057609+00		\N
0871b717e676	1798377792148	3cb0005f35c776f764d452f61fa71f83e9fc107c9fc78f9c615cf023dbe634b7	f	2026-12-27 13:23:12.147886+00		\N
9479039e4f06	1798377792211	01c7c7a26c8fa5259238efdfb4d6c6eccc7c601a5ded7e6ad5a878e3e8480eb6	f	2026-12-27 13:23:12.210777+00		\N
cee9ef8e9ad0	1798377792058	6d6470bffca6f6797165a3eda45c078539a0a80058bc4bfd8f0b84f0d5b63cfe	t	2026-12-27 13:23:12.323207+00		\N
\.

COPY public.databases (tenant_id, cluster_id, number, partitions, user_tag, ready, next_user_tag, fenced_user_tag, leaving, state_version) FROM stdin;
1798377792058	1798377791707	2	2048	1214e6d1beac	t			f	0
1798377792058	1798377791668	2	2048	e1ede67eceb4	t			f	0
1798377792211	1798377791592	3	4096	edf23db47680	t			f	0
1798377792148	1798377791592	2	4096	f88c9c12bdbe	t	b713b2d2d1e3	d8e390bac12c	f	0
1798377792148	1798377791668	3	4096	56aa1016867f	t	2c84da82ba78	934c58ef49e0	f	1798377792438
\.

COPY public.faults (id, kind, percent, latency_ms, tenant_id, cluster_id, node, zone, rack, command, created_at, expires_at) FROM stdin;
\.

COPY public.goose_db_version (id, version_id, is_applied, tstamp) FROM stdin;
1	0	t	2026-12-27 13:23:10.792377
2	1	t	2026-12-27 13:23:10.798159
3	2	t	2026-12-27 13:23:10.813192
4	3	t	2026-12-27 13:23:10.823073
5	4	t	2026-12-27 13:23:10.828739
6	5	t	2026-12-27 13:23:10.829357
7	6	t	2026-12-27 13:23:10.830391
8	7	t	2026-12-27 13:23:10.835474
9	8	t	2026-12-27 13:23:10.850782
10	9	t	2026-12-27 13:23:10.858348
11	10	t	2026-12-27 13:23:10.860575
\.

COPY public.key_limits (tenant_id, key, ops_per_second) FROM stdin;
1798377792058	\\x686f74	10
\.

COPY public.marks (version, cluster_id) FROM stdin;
1798377792058	1798377791668
1798377792058	1798377791707
1798377792148	1798377791592
1798377792211	1798377791592
1798377792438	1798377791668
1798377792887	1798377791592
1798377792887	1798377791668
1798377792995	1798377791592
1798377792995	1798377791668
\.

COPY public.members (id, team_id, email, group_name, role, created_at) FROM stdin;
ed00c7b5d74d	1798377791925		shop-devs	member	2026-12-27 13:23:11.953594+00
\.

COPY public.migrations (id, tenant_id, strategy, source, target, settings, phase, active, request, refusal, fencing, mover_tag, progress, created_at, switched_at, ended_at, lease_holder, lease_term, lease_expires_at) FROM stdin;
my5vpdiu-42c62c	1798377792148	copy	{"home": "solo", "mode": "single", "partitions": [{"count": 4096, "cluster": "solo"}]}	{"home": "alpha", "mode": "sharded", "partitions": [{"count": 4096, "cluster": "alpha"}]}	{"auto": false, "soak_seconds": 600, "pause_limit_ms": 15000, "keys_per_second": 5000, "bytes_per_second": 33554432}	switched	t			f	69fce5b0f3b6	{"keys": 0, "lag_ms": 0, "parity": {"passed": true, "compared": 0, "repaired": 0, "differing": 0, "checked_at": "2026-12-27T13:23:15.012665591Z"}, "in_sync": true, "percent": 100, "lag_keys": 0, "pause_ms": 4.31, "keys_copied": 0, "rate_factor": 1, "bytes_copied": 0, "seconds_left": 0, "changes_copied": 0}	2026-12-27 13:23:12.432437+00	2026-12-27 13:23:12.994037+00	\N	a02fee7899f6	1798377792448	-infinity
\.

COPY public.pools (name, url, open, created_at) FROM stdin;
default		t	2026-12-27 13:23:10.850782+00
batch	redis://batch.invalid:6380	f	2026-12-27 13:23:12.010307+00
\.

COPY public.receipts (id, sealed, created_at) FROM stdin;
\.

COPY public.refused_commands (tenant_id, command, code, count, at, message, client) FROM stdin;
\.

COPY public.registry (singleton, id, sealed_seed, version) FROM stdin;
t	feae3dce3117	\\x66316c84e93a8e4205f9f6169226547899829ff09009e7bf85d4e7a44322edf0c19e3f8b3ec4759df56793a280524589dce89bea38215afa21e143fafc6a736cffca33bb97dde332e94e426f4de89ad5	1798377792995
\.

COPY public.reservations (tenant_id, tenant, team_id, memory_bytes, since, until) FROM stdin;
1798377792058	cart	1798377791925	67108864	2026-12-27 13:23:12.121822+00	infinity
1798377792148	jobs	1798377791925	67108864	2026-12-27 13:23:12.190149+00	infinity
1798377792211	idle	1798377791925	67108864	2026-12-27 13:23:12.249017+00	infinity
\.

COPY public.runaway_scripts (tenant_id, cluster, node, sha, killed, at, reported_at, outcome) FROM stdin;
\.

COPY public.sessions (secret_hash, is_link, token_id, person, expires_at) FROM stdin;
\.

COPY public.slow_commands (run_id, entry, tenant_id, at, microseconds, command, key, key_cut) FROM stdin;
\.

COPY public.teams (id, name, budget_memory_bytes, budget_ops_per_second, created_at, description) FROM stdin;
1798377791754	demo	\N	\N	2026-12-27 13:23:11.753526+00	
1798377791925	shop	1073741824	1000000	2026-12-27 13:23:11.924476+00	
\.

COPY public.tenants (id, name, team_id, mode, state, state_version, memory_bytes, ops_per_second, bytes_per_second, connections, policy, epoch, home, partitions, created_at, scripts_suspended, description, suspended, pools, stamp) FROM stdin;
1798377792211	idle	1798377791925	single	active	1798377792244	67108864	50000	104857600	1000	{"scripts": true, "eviction": "lru", "read_from": "primary", "timeout_ms": 1000, "hot_key_cache": false, "partial_reads": "nil", "split_transactions": false, "hot_key_ops_per_second": 0}	1	solo	[{"count": 4096, "cluster": "solo"}]	2026-12-27 13:23:12.210777+00			unused	{default}	1798377792271
1798377792148	jobs	1798377791925	sharded	active	1798377792188	67108864	50000	104857600	1000	{"scripts": true, "eviction": "lru", "read_from": "primary", "timeout_ms": 1000, "hot_key_cache": false, "partial_reads": "nil", "split_transactions": false, "hot_key_ops_per_second": 0}	2	alpha	[{"count": 4096, "cluster": "alpha"}]	2026-12-27 13:23:12.147886+00				{default}	1798377793005
1798377792058	cart	1798377791925	sharded	active	1798377792107	67108864	50000	104857600	1000	{"scripts": true, "eviction": "volatile-lru", "read_from": "primary", "timeout_ms": 500, "hot_key_cache": false, "partial_reads": "nil", "split_transactions": false, "hot_key_ops_per_second": 0}	1	alpha	[{"count": 2048, "cluster": "alpha"}, {"count": 2048, "cluster": "beta"}]	2026-12-27 13:23:12.057609+00		Shopping carts		{default,batch}	1798377792393
\.

COPY public.tokens (id, team_id, name, role, secret_hash, created_at, expires_at, last_used_at) FROM stdin;
c64571382285	1798377791925	ci	viewer	3d60c1504e915df41e7ae13c9aea2e297180d45e79080e185a470d5a71f027e5	2026-12-27 13:23:11.975106+00	\N	2026-12-27 13:23:16.257839+00
\.

COPY public.usage_history (tenant_id, start, width, operations, received_bytes, sent_bytes, hits, misses, evictions, refusals, latency, peak_memory_bytes, peak_keys, client) FROM stdin;
1798377792058	2026-12-27 13:23:00+00	00:01:00	3	171	177	1	1	0	{}	{0,0,1,0,1,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0}	56	1	{}
\.

COPY public.usage_months (month, tenant_id, operations, received_bytes, sent_bytes, hits, misses, evictions, refusals, client, peak_memory_bytes, peak_keys) FROM stdin;
2026-12-01 00:00:00+00	1798377792058	3	171	177	1	1	0	{}	{}	56	1
\.

COPY public.usage_reporters (gateway, serial, reported_at) FROM stdin;
4RSPU5QCXVYR4VBDY2WNET4656	2	2026-12-27 13:23:13.96202+00
\.

COPY public.usage_totals (tenant_id, tenant, team_id, team, reported_at, operations, received_bytes, sent_bytes, hits, misses, evictions, refusals, latency, measured_at, memory, client) FROM stdin;
1798377792058	cart	1798377791925	shop	2026-12-27 13:23:13.96202+00	3	171	177	1	1	0	{}	{0,0,1,0,1,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0}	2026-12-27 13:23:13.432031+00	{"keys": 1, "bytes": 56, "fullest": [{"bytes": 0, "cluster": "alpha"}, {"bytes": 56, "cluster": "beta"}], "measured_at": "2026-12-27T13:23:13.432030623Z"}	{}
\.

SELECT pg_catalog.setval('public.audit_id_seq', 26, true);

SELECT pg_catalog.setval('public.goose_db_version_id_seq', 11, true);

ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.budget_requests
    ADD CONSTRAINT budget_requests_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.clusters
    ADD CONSTRAINT clusters_name_key UNIQUE (name);

ALTER TABLE ONLY public.clusters
    ADD CONSTRAINT clusters_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.credential_uses
    ADD CONSTRAINT credential_uses_pkey PRIMARY KEY (credential_id);

ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_secret_hash_key UNIQUE (secret_hash);

ALTER TABLE ONLY public.databases
    ADD CONSTRAINT databases_cluster_id_number_key UNIQUE (cluster_id, number);

ALTER TABLE ONLY public.databases
    ADD CONSTRAINT databases_pkey PRIMARY KEY (tenant_id, cluster_id);

ALTER TABLE ONLY public.faults
    ADD CONSTRAINT faults_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.gateways
    ADD CONSTRAINT gateways_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.goose_db_version
    ADD CONSTRAINT goose_db_version_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.key_limits
    ADD CONSTRAINT key_limits_pkey PRIMARY KEY (tenant_id, key);

ALTER TABLE ONLY public.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (cluster_id, version);

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_team_id_email_group_name_key UNIQUE (team_id, email, group_name);

ALTER TABLE ONLY public.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.movers
    ADD CONSTRAINT movers_pkey PRIMARY KEY (holder);

ALTER TABLE ONLY public.pools
    ADD CONSTRAINT pools_pkey PRIMARY KEY (name);

ALTER TABLE ONLY public.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.refused_commands
    ADD CONSTRAINT refused_commands_pkey PRIMARY KEY (tenant_id, command, code);

ALTER TABLE ONLY public.registry
    ADD CONSTRAINT registry_pkey PRIMARY KEY (singleton);

ALTER TABLE ONLY public.runaway_scripts
    ADD CONSTRAINT runaway_scripts_pkey PRIMARY KEY (tenant_id, cluster, node, sha, killed);

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (secret_hash);

ALTER TABLE ONLY public.slow_commands
    ADD CONSTRAINT slow_commands_pkey PRIMARY KEY (run_id, entry);

ALTER TABLE ONLY public.teams
    ADD CONSTRAINT teams_name_key UNIQUE (name);

ALTER TABLE ONLY public.teams
    ADD CONSTRAINT teams_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_name_key UNIQUE (name);

ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_secret_hash_key UNIQUE (secret_hash);

ALTER TABLE ONLY public.usage_history
    ADD CONSTRAINT usage_history_pkey PRIMARY KEY (tenant_id, start, width);

ALTER TABLE ONLY public.usage_months
    ADD CONSTRAINT usage_months_pkey PRIMARY KEY (month, tenant_id);

ALTER TABLE ONLY public.usage_reporters
    ADD CONSTRAINT usage_reporters_pkey PRIMARY KEY (gateway);

ALTER TABLE ONLY public.usage_totals
    ADD CONSTRAINT usage_totals_pkey PRIMARY KEY (tenant_id);

CREATE INDEX audit_at_idx ON public.audit USING btree (at);

CREATE INDEX audit_team_id_id_idx ON public.audit USING btree (team_id, id);

CREATE INDEX budget_requests_team_id_id_idx ON public.budget_requests USING btree (team_id, id);

CREATE INDEX credentials_tenant_id_id_idx ON public.credentials USING btree (tenant_id, id);

CREATE INDEX marks_version_idx ON public.marks USING btree (version);

CREATE INDEX members_email_idx ON public.members USING btree (email);

CREATE INDEX members_group_name_idx ON public.members USING btree (group_name);

CREATE INDEX migrations_tenant_id_id_idx ON public.migrations USING btree (tenant_id, id);

CREATE UNIQUE INDEX migrations_tenant_id_idx ON public.migrations USING btree (tenant_id) WHERE active;

CREATE INDEX receipts_created_at_idx ON public.receipts USING btree (created_at);

CREATE INDEX reservations_team_id_until_idx ON public.reservations USING btree (team_id, until);

CREATE UNIQUE INDEX reservations_tenant_id_idx ON public.reservations USING btree (tenant_id) WHERE (until = 'infinity'::timestamp with time zone);

CREATE INDEX reservations_tenant_id_until_idx ON public.reservations USING btree (tenant_id, until);

CREATE INDEX runaway_scripts_cluster_idx ON public.runaway_scripts USING btree (cluster) WHERE (outcome = 'pending'::text);

CREATE INDEX sessions_token_id_idx ON public.sessions USING btree (token_id);

CREATE INDEX slow_commands_tenant_id_at_entry_idx ON public.slow_commands USING btree (tenant_id, at, entry);

CREATE INDEX tenants_team_id_name_idx ON public.tenants USING btree (team_id, name);

CREATE INDEX tokens_team_id_id_idx ON public.tokens USING btree (team_id, id);

CREATE INDEX usage_history_width_start_idx ON public.usage_history USING btree (width, start);

CREATE INDEX usage_recent_tenant_id_idx ON public.usage_recent USING btree (tenant_id);

CREATE TRIGGER mark AFTER INSERT OR UPDATE OF number, user_tag, leaving ON public.databases FOR EACH ROW EXECUTE FUNCTION public.mark_cluster();

CREATE TRIGGER mark AFTER UPDATE OF fencing ON public.migrations FOR EACH ROW WHEN (new.fencing) EXECUTE FUNCTION public.mark_clusters_of_tenant('tenant_id');

CREATE TRIGGER mark AFTER UPDATE OF state ON public.tenants FOR EACH ROW WHEN ((new.state = 'deleting'::text)) EXECUTE FUNCTION public.mark_clusters_of_tenant('id');

CREATE TRIGGER restamp AFTER INSERT OR DELETE OR UPDATE ON public.credentials FOR EACH ROW EXECUTE FUNCTION public.restamp_owner();

CREATE TRIGGER restamp AFTER INSERT OR DELETE OR UPDATE ON public.databases FOR EACH ROW EXECUTE FUNCTION public.restamp_owner();

CREATE TRIGGER restamp AFTER INSERT OR DELETE OR UPDATE ON public.key_limits FOR EACH ROW EXECUTE FUNCTION public.restamp_owner();

CREATE TRIGGER restamp AFTER INSERT OR DELETE ON public.migrations FOR EACH ROW EXECUTE FUNCTION public.restamp_owner();

CREATE TRIGGER restamp BEFORE UPDATE ON public.tenants FOR EACH ROW EXECUTE FUNCTION public.restamp();

CREATE TRIGGER restamp_step AFTER UPDATE ON public.migrations FOR EACH ROW WHEN (((((old.active IS DISTINCT FROM new.active) OR (old.fencing IS DISTINCT FROM new.fencing)) OR (old.switched_at IS DISTINCT FROM new.switched_at)) OR (old.ended_at IS DISTINCT FROM new.ended_at))) EXECUTE FUNCTION public.restamp_owner();

ALTER TABLE ONLY public.budget_requests
    ADD CONSTRAINT budget_requests_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.databases
    ADD CONSTRAINT databases_cluster_id_fkey FOREIGN KEY (cluster_id) REFERENCES public.clusters(id);

ALTER TABLE ONLY public.databases
    ADD CONSTRAINT databases_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.faults
    ADD CONSTRAINT faults_cluster_id_fkey FOREIGN KEY (cluster_id) REFERENCES public.clusters(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.faults
    ADD CONSTRAINT faults_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.key_limits
    ADD CONSTRAINT key_limits_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.migrations
    ADD CONSTRAINT migrations_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_token_id_fkey FOREIGN KEY (token_id) REFERENCES public.tokens(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id);

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id) ON DELETE CASCADE;

