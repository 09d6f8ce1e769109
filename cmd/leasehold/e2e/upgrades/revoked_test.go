package upgrades

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

const demoPath = "/v1/teams/" + devstack.Demo

func (p platform) must(method, path string, body, answer any) {
	p.t.Helper()
	devtest.Check(p.t, p.API.Do(p.t.Context(), method, path, body, answer))
}

func (p platform) addCredential(tenant string) api.IssuedCredential {
	p.t.Helper()
	credential, err := p.API.CreateCredential(p.t.Context(), tenant, api.NewCredential{})
	devtest.Check(p.t, err)
	return credential
}

// loseGateways stops them, and removes their saved snapshots.
func (p platform) loseGateways() {
	p.t.Helper()
	for _, gateway := range p.Gateways {
		devtest.Check(p.t, errors.Join(gateway.Kill(), os.RemoveAll(gateway.StateDir)))
	}
}

// wantNoSnapshot polls once, as a gateway that has none.
func (p platform) wantNoSnapshot(reason string) {
	p.t.Helper()
	_, err := api.Client{URL: p.API.URL, Token: p.GatewayToken}.Text(p.t.Context(), snapshot.FeedPath+"?gateway=new&applied=0")
	if api.Status(err) != http.StatusServiceUnavailable {
		p.t.Fatalf("a new gateway got a snapshot, or another error than 503: %v", err)
	}
	mentions(p.t, err.Error(), reason)
}

func (p platform) awaitStale() {
	p.t.Helper()
	devtest.Eventually(p.t, func() error {
		if !p.health("solo").StaleRegistry {
			return errors.New("the registry is not taken as stale")
		}
		return nil
	})
}

func (p platform) wantTokenStatus(token api.IssuedToken, want int) {
	p.t.Helper()
	got := http.StatusOK
	if _, err := (api.Client{URL: p.API.URL, Token: token.Secret}).Text(p.t.Context(), "/v1/me"); err != nil {
		got = api.Status(err)
	}
	if got != want {
		p.t.Errorf("the token %s gets status %d, want %d", token.Name, got, want)
	}
}

// withdrawals is a platform on which much has been withdrawn, and a little added, since a backup.
type withdrawals struct {
	platform
	backup                  string
	cart, paused, locked    api.CreatedTenant
	idle                    api.CreatedTenant
	revoked, added          api.IssuedCredential
	keptToken, deletedToken api.IssuedToken
}

func withdraw(t *testing.T) withdrawals {
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 0)}})
	w := withdrawals{platform: p, cart: p.inhabit("cart", "solo"), paused: p.inhabit("paused", "solo"), locked: p.inhabit("locked", "solo"), idle: p.inhabit("idle", "solo")}
	w.revoked = p.addCredential("idle")
	var stays, leaves struct{ ID string }
	p.must(http.MethodPost, demoPath+"/tokens", json.RawMessage(`{"name": "kept", "role": "member"}`), &w.keptToken)
	p.must(http.MethodPost, demoPath+"/tokens", json.RawMessage(`{"name": "deleted", "role": "owner"}`), &w.deletedToken)
	p.must(http.MethodPost, demoPath+"/members", json.RawMessage(`{"email": "stays@example.com", "role": "member"}`), &stays)
	p.must(http.MethodPost, demoPath+"/members", json.RawMessage(`{"email": "leaves@example.com", "role": "owner"}`), &leaves)
	w.backup = p.backUp()

	w.added = p.addCredential("idle")
	p.must(http.MethodDelete, demoPath+"/tokens/"+w.deletedToken.ID, nil, nil)
	p.must(http.MethodDelete, demoPath+"/members/"+leaves.ID, nil, nil)
	p.must(http.MethodPatch, "/v1/tenants/cart", json.RawMessage(`{"quota": {"memory_bytes": 33554432}}`), nil)
	p.must(http.MethodPatch, "/v1/tenants/locked", json.RawMessage(`{"policy": {"scripts": false}}`), nil)
	p.cli("tenants", "suspend", "paused", "--reason", "unpaid")
	devtest.Check(t, p.API.RevokeCredential(t.Context(), "idle", w.revoked.ID))
	p.awaitReply(w.revoked, "-WRONGPASS", "PING")
	// The restored registry's version passes the gateways', as it does with its first write.
	psql(t, w.backup, "--command", "UPDATE registry SET version = next_stamp(version)")
	return w
}

// eraseNodesEvidence leaves gateways as the only witnesses.
func (p platform) eraseNodesEvidence() {
	p.t.Helper()
	devtest.Check(p.t, p.Cluster("solo").Nodes()[0].RestartEmpty(p.t.Context()))
}

// awaitJournalOnNode waits until the node has all that the gateway has seen.
func (p platform) awaitJournalOnNode() {
	p.t.Helper()
	devtest.Eventually(p.t, func() error {
		var kept snapshot.Kept
		devtest.Check(p.t, json.Unmarshal([]byte(readText(p.t, p.savedPath())), &kept))
		if !strings.Contains(strings.Join(p.users(), "\n"), fmt.Sprint("-journal-", kept.History.Mark)) {
			return errors.New("the node lacks the latest journal")
		}
		return nil
	})
}

func (p platform) savedPath() string {
	p.t.Helper()
	paths, err := filepath.Glob(filepath.Join(p.Gateways[0].StateDir, "snapshot-*.json"))
	if err != nil || len(paths) != 1 {
		p.t.Fatalf("the saved snapshots are %v: %v", paths, err)
	}
	return paths[0]
}

func (w withdrawals) tenant(name string) (t api.Tenant) {
	w.t.Helper()
	w.must(http.MethodGet, "/v1/tenants/"+name, nil, &t)
	return t
}

func (w withdrawals) members() string {
	w.t.Helper()
	text, err := w.API.Text(w.t.Context(), demoPath+"/members")
	devtest.Check(w.t, err)
	return text
}

// checkStillWithdrawn follows a recovery, and a write by which the gateway is known to follow again.
func (w withdrawals) checkStillWithdrawn() {
	w.t.Helper()
	w.create("later", "solo")
	w.awaitReply(w.revoked, "-WRONGPASS", "PING")
	w.awaitReply(w.idle.Credential, "+PONG", "PING")
	w.awaitReply(w.paused.Credential, "-NOPERM", "PING")
	w.wantTokenStatus(w.deletedToken, http.StatusUnauthorized)
	if locked := w.tenant("locked"); locked.Policy.Scripts || locked.ScriptsSuspended == "" {
		w.t.Errorf("the scripts lock is lifted: %+v", locked)
	}
	if strings.Contains(w.members(), "leaves@") {
		w.t.Error("the member is back")
	}
}

// checkAsGatewaysHadIt follows a recovery in which a gateway was a witness.
func (w withdrawals) checkAsGatewaysHadIt() {
	w.t.Helper()
	w.checkStillWithdrawn()
	w.awaitReply(w.added, "+PONG", "PING")
	w.awaitReply(w.cart.Credential, "+PONG", "PING")
	w.awaitReply(w.locked.Credential, "-NOPERM scripts are off", "EVAL", "return 1", "0")
	if quota := w.tenant("cart").Quota.MemoryBytes; quota != 32<<20 {
		w.t.Errorf("the quota that was raised is %d", quota)
	}
}

func TestGatewayRestartedFromItsSavedSnapshotExposesARestore(t *testing.T) {
	t.Parallel()
	w := withdraw(t)
	devtest.Check(t, w.Tenantd.Stop())
	w.eraseNodesEvidence()
	w.promote(w.backup)
	devtest.Check(t, errors.Join(w.Gateways[0].Restart(t.Context()), w.Tenantd.Restart(t.Context())))

	// Neither of these waits for the registry to be found stale.
	w.wantNoSnapshot("later registry")
	w.wantTokenStatus(w.deletedToken, http.StatusServiceUnavailable)
	w.awaitReply(w.revoked, "-WRONGPASS", "PING")
	w.awaitReply(w.added, "+PONG", "PING")
	w.wantConflict(w.API.RevokeCredential(t.Context(), "cart", w.cart.Credential.ID), "leasehold recover")
	devtest.Eventually(t, func() error {
		metrics, err := w.TenantdHTTP.Text(t.Context(), "/metrics")
		if !strings.Contains(metrics, "leasehold_tenantd_registry_stale 1") || !strings.Contains(readText(t, w.Gateways[0].LogPath()), "lacks writes that this gateway has seen") {
			return errors.Join(err, errors.New("tenantd's metrics or the gateway's log do not say so"))
		}
		return nil
	})

	plan := w.cli("recover")
	mentions(t, plan, "pool default", "revoke credential/"+w.revoked.ID, "restore credential/"+w.added.ID, "revoke token/"+w.deletedToken.ID,
		"leaves@example.com", "restore tenant/cart", "Nothing has been changed")
	if strings.Contains(plan, w.keptToken.ID) || strings.Contains(plan, "tenant/idle") {
		t.Errorf("the plan touches what has not changed: %s", plan)
	}
	again := w.backUp()
	w.cli("recover", "--apply")
	w.checkAsGatewaysHadIt()
	w.wantTokenStatus(w.keptToken, http.StatusOK)
	mentions(t, w.members(), "stays@")

	// What a recovery has done is no easier to lose than the rest.
	devtest.Check(t, w.API.RevokeCredential(t.Context(), "idle", w.added.ID))
	w.promote(again)
	w.awaitStaleAfterFailover()
	w.cli("recover", "--apply")
	w.checkStillWithdrawn()
	w.awaitReply(w.added, "-WRONGPASS", "PING")
}

func TestNodesExposeARestoreThatNoGatewaySurvived(t *testing.T) {
	t.Parallel()
	w := withdraw(t)
	w.awaitJournalOnNode()
	devtest.Check(t, w.Tenantd.Stop())
	w.loseGateways()
	w.promote(w.backup)
	devtest.Check(t, w.Tenantd.Restart(t.Context()))
	w.wantTokenStatus(w.deletedToken, http.StatusServiceUnavailable)
	w.wantNoSnapshot("later registry")

	mentions(t, w.cli("recover", "--apply"), "cluster solo", "revoke credential/"+w.revoked.ID, "suspend tenant/cart")
	devtest.Check(t, w.Gateways[0].Restart(t.Context()))
	w.checkStillWithdrawn()
	w.awaitReply(w.idle.Credential, `"idle"`, "GET", "owner")
	w.wantTokenStatus(w.keptToken, http.StatusOK)
	mentions(t, w.members(), "stays@")
	// Its quota is the backup's, so it waits for an admin.
	w.awaitReply(w.cart.Credential, "-NOPERM", "PING")
	w.cli("tenants", "resume", "cart")
	w.awaitReply(w.cart.Credential, `"cart"`, "GET", "owner")
}

// justUpgraded does what the upgrade of the first release's schema does.
const justUpgraded = "UPDATE registry SET unsigned_until = now() + interval '1 hour'"

func TestGatewayTokenAloneCannotMakeTheRegistryStale(t *testing.T) {
	t.Parallel()
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 0)}})
	cart, holder := p.inhabit("cart", "solo"), api.Client{URL: p.API.URL, Token: p.GatewayToken}
	var served snapshot.Kept
	devtest.Check(t, holder.Do(t.Context(), http.MethodGet, snapshot.FeedPath+"?gateway=other&applied=0", nil, &served))
	send := func(version int64, history snapshot.History) error {
		kept := served
		kept.Version, kept.History = version, history
		return holder.Do(t.Context(), http.MethodPost, snapshot.WitnessPath+"?pool=default", kept, nil)
	}
	altered := served.History
	altered.Mark = math.MaxInt64
	mentions(t, fmt.Sprint(send(served.Version, altered)), "signature")

	// Without a history, it is believed only just after an upgrade, and only of the past.
	devtest.Check(t, send(served.Version+1, snapshot.History{}))
	psql(t, p.Postgres.URL(), "--command", justUpgraded)
	devtest.Check(t, send(math.MaxInt64, snapshot.History{}))

	// A gateway with such a snapshot, which may be another installation's, is served like a new one.
	devtest.Check(t, holder.Do(t.Context(), http.MethodGet, fmt.Sprint(snapshot.FeedPath, "?gateway=other&applied=0&seen=", int64(math.MaxInt64)), nil, &served))
	devtest.Check(t, p.API.RevokeCredential(t.Context(), "cart", cart.Credential.ID))
	p.awaitReply(cart.Credential, "-WRONGPASS", "PING")
}

func TestOneDeadNodeDoesNotKeepNewGatewaysFromServingAfterPostgresIsReplaced(t *testing.T) {
	t.Parallel()
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 1), standalone("dead", 0)}})
	cart := p.inhabit("cart", "solo")
	devtest.Check(t, errors.Join(p.Tenantd.Stop(), p.Cluster("dead").Nodes()[0].Kill()))
	p.loseGateways()
	p.promote(p.backUp())
	devtest.Check(t, p.Tenantd.Restart(t.Context()))
	devtest.Check(t, p.Gateways[0].Restart(t.Context()))
	p.awaitReply(cart.Credential, `"cart"`, "GET", "owner")
	p.create("later", "solo")
}

// Such a snapshot has a version and no journal, so it vouches for tenants and for nothing else.
func TestSnapshotSavedByTheFirstReleaseExposesARestore(t *testing.T) {
	t.Parallel()
	w := withdraw(t)
	devtest.Check(t, errors.Join(w.Tenantd.Stop(), w.Gateways[0].Kill()))
	var released snapshot.Snapshot
	devtest.Check(t, json.Unmarshal([]byte(readText(t, w.savedPath())), &released))
	text, err := json.Marshal(released)
	devtest.Check(t, errors.Join(err, os.WriteFile(w.savedPath(), text, 0o600)))
	psql(t, w.backup, "--command", justUpgraded)
	w.eraseNodesEvidence()
	w.promote(w.backup)
	devtest.Check(t, errors.Join(w.Gateways[0].Restart(t.Context()), w.Tenantd.Restart(t.Context())))
	w.awaitStale()
	mentions(t, w.cli("recover", "--apply"), "may have been deleted")
	w.checkAsGatewaysHadIt()
	w.wantTokenStatus(w.keptToken, http.StatusUnauthorized)
}

func TestBackupOlderThanTheJournalLosesWhatNoGatewayVouchesFor(t *testing.T) {
	t.Parallel()
	w := withdraw(t)
	psql(t, w.Postgres.URL(), "--command", fmt.Sprintf(`UPDATE registry SET version = next_stamp(version);
		INSERT INTO journal SELECT 'credential/' || n, version FROM registry, generate_series(1, %d) n`, store.JournalLength))
	w.addCredential("cart")
	w.promote(w.backup)
	w.awaitStaleAfterFailover()
	w.cli("recover", "--apply")
	w.checkAsGatewaysHadIt()
	w.awaitReply(w.cart.Credential, `"cart"`, "GET", "owner")
	w.wantTokenStatus(w.keptToken, http.StatusUnauthorized)
}

// awaitStaleAfterFailover allows for the errors of a tenantd that is reconnecting.
func (p platform) awaitStaleAfterFailover() {
	p.t.Helper()
	devtest.Eventually(p.t, func() error { return p.API.Do(p.t.Context(), http.MethodGet, "/v1/recovery", nil, nil) })
}

func TestGatewayKeepsATenantOutOfItsSuccessorsDatabaseWhenOnlyOldUsersAnswer(t *testing.T) {
	t.Parallel()
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 0)}})
	ctx, node := t.Context(), p.Cluster("solo").Nodes()[0]
	gone := p.inhabit("gone", "solo")
	backup, aclFile, database := p.backUp(), aclFileOf(t, node), probe.Locate(t, p.Stack, "gone").Placement.Databases[0].Number
	oldUsers := readText(t, aclFile)
	p.vacate("gone", "solo")
	p.inhabit("heir", "solo")

	devtest.Check(t, errors.Join(p.Tenantd.Stop(), os.WriteFile(aclFile, []byte(oldUsers), 0o600), node.Do(ctx, "ACL", "LOAD").Error()))
	p.promote(backup)
	devtest.Check(t, p.Tenantd.Restart(ctx))
	p.awaitStale()
	p.awaitReply(gone.Credential, "-WRONGPASS", "PING")
	mentions(t, p.cli("recover", "--apply"), "displace tenant/gone", "drop tenant/heir")
	p.cli("tenants", "resume", "gone")
	p.awaitReply(p.addCredential("gone"), ":0", "DBSIZE")
	p.awaitReply(gone.Credential, "-WRONGPASS", "PING")
	if got := p.owners()[place{"solo", database}]; got != "heir" {
		t.Errorf("the successor's database holds %q", got)
	}
}

func TestRecoveryTurnsOffTheNotificationsOfAForgottenMigration(t *testing.T) {
	t.Parallel()
	from := standalone("solo", 0)
	from.Settings = devstack.Settings{"notify-keyspace-events": "xE"}
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{from, standalone("other", 0)}})
	flags := func() string {
		settings, err := p.Cluster("solo").Nodes()[0].Do(t.Context(), "CONFIG", "GET", "notify-keyspace-events").AsStrMap()
		devtest.Check(t, err)
		return settings["notify-keyspace-events"]
	}
	p.inhabit("cart", "solo")
	backup, own := p.backUp(), flags()
	p.awaitSync(p.migrate("cart", "other"))
	mentions(t, flags(), "K")

	devtest.Check(t, p.Tenantd.Stop())
	p.promote(backup)
	devtest.Check(t, p.Tenantd.Restart(t.Context()))
	p.awaitStale()
	p.cli("recover", "--apply")
	devtest.Eventually(t, func() error {
		if now := flags(); now != own || strings.Contains(strings.Join(p.users(), "\n"), "-notifying-") {
			return fmt.Errorf("the node has its note still, or notifies of %q in place of %q", now, own)
		}
		return nil
	})
}

// browser is signed in to the console, or was.
type browser struct {
	platform
	client *http.Client
}

func (p platform) browse() browser {
	p.t.Helper()
	jar, err := cookiejar.New(nil)
	devtest.Check(p.t, err)
	b := browser{p, &http.Client{Jar: jar}}
	b.post("/sign-in", url.Values{"token": {p.API.Token}})
	return b
}

func (b browser) read(response *http.Response, err error) string {
	b.t.Helper()
	devtest.Check(b.t, err)
	text, err := io.ReadAll(response.Body)
	devtest.Check(b.t, errors.Join(err, response.Body.Close()))
	return string(text)
}

func (b browser) get(path string) string { return b.read(b.client.Get(b.API.URL + path)) }

func (b browser) post(path string, form url.Values) string {
	return b.read(b.client.PostForm(b.API.URL+path, form))
}

func TestSessionThatEndedStaysSoAndTheConsoleRecovers(t *testing.T) {
	t.Parallel()
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 0)}})
	b := p.browse()
	mentions(t, b.get("/recovery"), "nothing to recover")
	console, err := url.Parse(p.API.URL)
	devtest.Check(t, err)
	cookies, backup, before := b.client.Jar.Cookies(console), p.backUp(), readText(t, p.savedPath())
	b.post("/sign-out", nil)
	devtest.Eventually(t, func() error {
		if readText(t, p.savedPath()) == before {
			return errors.New("the gateway has not heard of it")
		}
		return nil
	})

	devtest.Check(t, p.Tenantd.Stop())
	p.promote(backup)
	devtest.Check(t, p.Tenantd.Restart(t.Context()))
	b.client.Jar.SetCookies(console, cookies)
	if page := b.get("/clusters"); strings.Contains(page, "Sign out") {
		t.Fatal("the session works again")
	}

	b = p.browse()
	mentions(t, b.get("/clusters"), `href="/recovery"`)
	mentions(t, b.get("/recovery"), "pool default", "Recover the registry")
	mentions(t, b.post("/recovery", nil), "Recover the registry?")
	mentions(t, b.post("/recovery", url.Values{"confirm": {"yes"}}), "registry.recover")
	p.create("later", "solo")
}

func TestRestoreEmptiesNothingOnAClusterThatHasBeenPutToAnotherUse(t *testing.T) {
	t.Parallel()
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 0)}})
	ctx, node := t.Context(), p.Cluster("solo").Nodes()[0]
	p.inhabit("gone", "solo")
	backup, former := p.backUp(), p.placeOf("gone")
	p.vacate("gone", "solo")
	p.must(http.MethodDelete, "/v1/clusters/solo", nil, nil)
	devtest.Check(t, errors.Join(node.DoIn(ctx, former.database, "SET", "owner", "somebody else").Error(), node.Do(ctx, "SAVE").Error(), node.Restart(ctx)))

	// The gateway is the only witness, and is late.
	devtest.Check(t, errors.Join(p.Tenantd.Stop(), p.Gateways[0].Kill()))
	p.promote(backup)
	psql(t, p.Postgres.URL(), "--command", `UPDATE clusters SET lease_expires_at = '-infinity';
		UPDATE registry SET instance = postgres_instance(), arrival_version = version, arrived_at = now() + interval '1 hour'`)
	devtest.Check(t, p.Tenantd.Restart(ctx))
	devtest.Eventually(t, func() error {
		if !strings.Contains(readText(t, p.Tenantd.LogPath()), "once the registry has been checked") {
			return errors.New("tenantd has not looked at the node")
		}
		return nil
	})
	devtest.Check(t, p.Gateways[0].Restart(ctx))
	p.awaitStale()
	mentions(t, p.cli("recover", "--apply"), "review cluster/solo", "displace tenant/gone")
	p.create("later", "solo")
	if got := p.owners()[former]; got != "somebody else" {
		t.Errorf("the database holds %q", got)
	}
}
